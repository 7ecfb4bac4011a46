#include <shared_mutex>

#include <cubby/relational/key_index.cuh>

#include "dispatch.cuh"

namespace binding {
namespace {

/// Calls `use(K{})` for the key type of `prototype`.
template <class Use>
auto with_key_type(const key_column& prototype, const Use& use) {
  if (prototype.offsets) return use(cubby::string_key{});
  return with_width<std::uint32_t, std::uint64_t>(prototype.data.dtype, use);
}

template <class K>
auto keys_in(const key_column& given) {
  if constexpr (std::is_same_v<K, cubby::string_key>) {
    if (!given.offsets) throw cubby::invalid_argument("cubby: the keys must be strings");
    return cubby::nullable(
        cubby::strings(flat<const std::int64_t>(*given.offsets), flat<const char>(given.data)),
        flat<const std::uint8_t>(given.valid));
  } else {
    return cubby::nullable(flat<const K>(given.data), flat<const std::uint8_t>(given.valid));
  }
}

/// Python threads can call in at once, since calls release the GIL.
template <class K, class Space>
class typed_index final : public key_index {
 public:
  typed_index(std::string dtype, std::size_t expected_keys)
      : dtype_(std::move(dtype)), index_(expected_keys) {}

  void insert(const key_column& keys, const array& ids, bool in_order,
              const context& ctx) override {
    const std::unique_lock lock(mutex_);
    if (in_order) {
      index_.insert(keys_in<K>(keys), flat<std::int32_t>(ids), cubby::first_appearance,
                    stream_of(ctx));
    } else {
      index_.insert(keys_in<K>(keys), flat<std::int32_t>(ids), stream_of(ctx));
    }
  }

  void lookup(const key_column& keys, const array& ids, const context& ctx) const override {
    const std::shared_lock lock(mutex_);
    index_.lookup(keys_in<K>(keys), flat<std::int32_t>(ids), stream_of(ctx));
  }

  [[nodiscard]] key_column keys(const context& ctx) const override {
    const std::shared_lock lock(mutex_);
    const auto by_id = index_.keys(stream_of(ctx));
    const array no_nulls = empty({0}, {1}, "uint8", ctx);
    if constexpr (std::is_same_v<K, cubby::string_key>) {
      return {copy_of(by_id.keys().bytes, dtype_, ctx), copy_of(by_id.keys().offsets, "int64", ctx),
              no_nulls};
    } else {
      return {copy_of(by_id, dtype_, ctx), std::nullopt, no_nulls};
    }
  }

  [[nodiscard]] std::size_t size() const override {
    const std::shared_lock lock(mutex_);
    return index_.size();
  }

 private:
  std::string dtype_;
  cubby::key_index<K, Space> index_;
  mutable std::shared_mutex mutex_;
};

}  // namespace

std::unique_ptr<key_index> key_index::make(const key_column& prototype, std::size_t expected_keys,
                                           int device) {
  return in_space(device, [&](auto space) {
    return with_key_type(prototype, [&](auto key) -> std::unique_ptr<key_index> {
      return std::make_unique<typed_index<decltype(key), decltype(space)>>(prototype.data.dtype,
                                                                           expected_keys);
    });
  });
}

}  // namespace binding
