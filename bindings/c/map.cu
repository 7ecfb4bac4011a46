#include <cubby/hash/map.cuh>

#include "boundary.cuh"

using namespace c_api;

struct cubby_map {
  virtual ~cubby_map() = default;
  virtual size_t insert(const void* keys, const void* values, size_t count, bool assign,
                        void* stream) = 0;
  virtual size_t erase(const void* keys, size_t count, void* stream) = 0;
  virtual void lookup(const void* keys, size_t count, void* values, uint8_t* found,
                      const void* missing, void* stream) const = 0;
  virtual size_t size(void* stream) const = 0;
  virtual void clear(void* stream) = 0;
};

namespace {

template <class K, class V, class Space>
class typed_map final : public cubby_map {
 public:
  explicit typed_map(const cubby_map_config& config)
      : map_(config.expected_entries, typename decltype(map_)::options{config.max_load}) {}

  size_t insert(const void* keys, const void* values, size_t count, bool assign,
                void* stream) override {
    const auto k = array_of<const K>(keys, count, "keys");
    const auto v = array_of<const V>(values, count, "values");
    return assign ? map_.insert_or_assign(k, v, cubby::last_wins, stream_of(stream))
                  : map_.insert(k, v, stream_of(stream));
  }

  size_t erase(const void* keys, size_t count, void* stream) override {
    return map_.erase(array_of<const K>(keys, count, "keys"), stream_of(stream));
  }

  void lookup(const void* keys, size_t count, void* values, uint8_t* found, const void* missing,
              void* stream) const override {
    const auto k = array_of<const K>(keys, count, "keys");
    const auto out = array_of<V>(values, count, "values");
    const V fill = array_of<const V>(missing, 1, "missing")[0];
    found == nullptr
        ? map_.lookup(k, out, fill, stream_of(stream))
        : map_.lookup(k, out, array_of<uint8_t>(found, count, "found"), fill, stream_of(stream));
  }

  size_t size(void* stream) const override { return map_.size(stream_of(stream)); }
  void clear(void* stream) override { map_.clear(stream_of(stream)); }

 private:
  cubby::hash_map<K, V, Space> map_;
};

template <class Use>
cubby_map* with_word(size_t bytes, const char* name, const Use& use) {
  if (bytes != 4 && bytes != 8) refuse(name + (" must be 4 or 8, not " + std::to_string(bytes)));
  return bytes == 4 ? use(uint32_t{}) : use(uint64_t{});
}

}  // namespace

void cubby_map_config_defaults(cubby_map_config* config) {
  set_if_wanted(config, {sizeof *config, CUBBY_DEVICE, 8, 8, 0, 0.5});
}

cubby_status cubby_map_create(const cubby_map_config* config, cubby_map** map) {
  return guarded([&] {
    required(map, "map") = nullptr;
    const cubby_map_config& given = checked_config(config);
    *map = in_space(given.space, [&](auto space) {
      return with_word(given.key_bytes, "key_bytes", [&](auto key) {
        return with_word(given.value_bytes, "value_bytes", [&](auto value) -> cubby_map* {
          return new typed_map<decltype(key), decltype(value), decltype(space)>(given);
        });
      });
    });
  });
}

void cubby_map_destroy(cubby_map* map) { delete map; }

cubby_status cubby_map_insert(cubby_map* map, const void* keys, const void* values, size_t count,
                              size_t* added, void* stream) {
  return guarded([&] {
    set_if_wanted(added, required(map, "map").insert(keys, values, count, false, stream));
  });
}

cubby_status cubby_map_insert_or_assign(cubby_map* map, const void* keys, const void* values,
                                        size_t count, size_t* added, void* stream) {
  return guarded([&] {
    set_if_wanted(added, required(map, "map").insert(keys, values, count, true, stream));
  });
}

cubby_status cubby_map_erase(cubby_map* map, const void* keys, size_t count, size_t* removed,
                             void* stream) {
  return guarded([&] { set_if_wanted(removed, required(map, "map").erase(keys, count, stream)); });
}

cubby_status cubby_map_lookup(const cubby_map* map, const void* keys, size_t count, void* values,
                              uint8_t* found, const void* missing, void* stream) {
  return guarded([&] { required(map, "map").lookup(keys, count, values, found, missing, stream); });
}

cubby_status cubby_map_size(const cubby_map* map, size_t* size, void* stream) {
  return guarded([&] { required(size, "size") = required(map, "map").size(stream); });
}

cubby_status cubby_map_clear(cubby_map* map, void* stream) {
  return guarded([&] { required(map, "map").clear(stream); });
}
