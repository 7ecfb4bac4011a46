// Numbering keys and joining on them, which share their kernels.
#include <shared_mutex>

#include <cubby/relational/join_table.cuh>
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

template <class K, class Space>
std::vector<array> join_as(join_kind kind, const key_column& probe, const key_column& build,
                           const context& ctx) {
  cudaStream_t stream = stream_of(ctx);
  const cubby::join_table<K, Space> table(keys_in<K>(build), stream);
  const auto keys = keys_in<K>(probe);
  if (kind == join_kind::semi) return {adopt(table.semi_join(keys, stream), "int32", ctx)};
  if (kind == join_kind::anti) return {adopt(table.anti_join(keys, stream), "int32", ctx)};
  struct owner {
    std::shared_ptr<void> stream;
    cubby::row_pairs<std::int32_t, Space> pairs;
  };
  const auto held = std::make_shared<owner>(
      owner{ctx.stream_owner, kind == join_kind::inner ? table.inner_join(keys, stream)
                                                       : table.left_join(keys, stream)});
  const auto side = [&](auto rows) {
    return array{const_cast<std::int32_t*>(rows.data()),
                 "int32",
                 {static_cast<std::int64_t>(rows.size())},
                 {1},
                 ctx.device,
                 true,
                 held};
  };
  return {side(held->pairs.probe_rows()), side(held->pairs.build_rows())};
}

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

std::vector<array> join(join_kind kind, const key_column& probe, const key_column& build,
                        const context& ctx) {
  return in_space(ctx.device, [&](auto space) {
    return with_key_type(build, [&](auto key) {
      return join_as<decltype(key), decltype(space)>(kind, probe, build, ctx);
    });
  });
}

}  // namespace binding
