#include <mutex>
#include <shared_mutex>

#include <cuda/functional>

#include <cubby/hash/map.cuh>

#include "remap.cuh"

namespace binding {
namespace {

/// Calls `use(V{})` for the type that `dtype` names.
template <class Use>
auto with_value_type(const std::string& dtype, const Use& use) {
  if (dtype[0] == 'f') return with_width<float, double>(dtype, use);
  if (dtype[0] == 'i') return with_width<std::int32_t, std::int64_t>(dtype, use);
  return with_width<std::uint32_t, std::uint64_t>(dtype, use);
}

/// Python threads can call in at once, since calls release the GIL.
template <class K, class V, class Space>
class typed_map final : public hash_map {
 public:
  typed_map(std::string key_dtype, std::string value_dtype, std::size_t expected_entries)
      : key_dtype_(std::move(key_dtype)),
        value_dtype_(std::move(value_dtype)),
        map_(expected_entries) {}

  std::size_t insert(const array& keys, const array& values, on_existing rule,
                     const context& ctx) override {
    const rehash_lock lock(*this);
    if constexpr (std::is_same_v<Space, cubby::host_space>) {
      if (values.shape.empty())
        return insert(flat<const K>(keys), flat<const V>(values)[0], rule, stream_of(ctx));
    }
    return insert(flat<const K>(keys), flat<const V>(values), rule, stream_of(ctx));
  }

  void lookup(const array& keys, const std::optional<array>& out, const std::optional<array>& found,
              std::uint64_t missing, const context& ctx) const override {
    const std::shared_lock lock(mutex_);
    const auto k = flat<const K>(keys);
    const auto flags = found ? flat<bool>(*found) : cuda::std::span<bool>();
    if (!out) return map_.contains(k, flags, stream_of(ctx));
    const auto filler = from_bits<V>(missing);
    if (!found) return map_.lookup(k, flat<V>(*out), filler, stream_of(ctx));
    map_.lookup(k, flat<V>(*out), flags, filler, stream_of(ctx));
  }

  [[nodiscard]] std::optional<std::size_t> remap(const array& labels, const array& out,
                                                 std::optional<std::uint64_t> fill, bool keep,
                                                 const context& ctx) const override {
    const std::shared_lock lock(mutex_);
    return remap_with<K, true>(map_, labels, out, fill, keep, ctx);
  }

  std::size_t erase(const array& keys, const context& ctx) override {
    const std::unique_lock lock(mutex_);
    return map_.erase(flat<const K>(keys), stream_of(ctx));
  }

  [[nodiscard]] std::pair<array, array> arrays(const context& ctx) const override {
    const std::shared_lock lock(mutex_);
    auto entries = map_.retrieve_all(stream_of(ctx));
    return {adopt(std::move(entries.keys), key_dtype_, ctx),
            adopt(std::move(entries.values), value_dtype_, ctx)};
  }

  [[nodiscard]] std::size_t size() const override {
    const std::shared_lock lock(mutex_);
    return map_.size();
  }

  array view(bool writable) override {
    const std::unique_lock lock(mutex_);
    const auto words_of = [](auto& view) {
      static_assert(sizeof view % 8 == 0);
      return array{&view, "uint64", {sizeof view / 8}, {1}, host, true, nullptr};
    };
    return writable ? words_of(view_.emplace(map_.view()))
                    : words_of(const_view_.emplace(map_.const_view()));
  }

  std::size_t take_rejected(const context& ctx) override {
    const std::unique_lock lock(mutex_);
    return map_.take_rejected(stream_of(ctx));
  }

  void reserve(std::size_t entries) override {
    const rehash_lock lock(*this);
    map_.reserve(entries);
  }

  void clear() override {
    const std::unique_lock lock(mutex_);
    map_.clear();
  }

 private:
  using map_type = cubby::hash_map<K, V, Space>;

  template <class Values>
  std::size_t insert(cuda::std::span<const K> k, const Values& v, on_existing rule,
                     cudaStream_t stream) {
    if (rule == on_existing::keep) return map_.insert(k, v, stream);
    if (rule == on_existing::keep_first) return map_.insert(k, v, cubby::first_wins, stream);
    if (rule == on_existing::replace) return map_.insert_or_assign(k, v, cubby::last_wins, stream);
    // The map knows these operations, and has atomics and rules for NaN that fit each.
    const auto apply = [&](auto op) { return map_.insert_or_apply(k, v, op, stream); };
    if (rule == on_existing::sum) return apply(cuda::std::plus<>{});
    return rule == on_existing::min ? apply(cuda::minimum<>{}) : apply(cuda::maximum<>{});
  }

  /// The write lock for a call that may rehash. It refreshes the views, even if the call throws.
  class rehash_lock {
   public:
    explicit rehash_lock(typed_map& owner) : owner_(owner), lock_(owner.mutex_) {}
    rehash_lock(const rehash_lock&) = delete;
    rehash_lock& operator=(const rehash_lock&) = delete;

    ~rehash_lock() {
      if (owner_.view_) owner_.view_.emplace(owner_.map_.view());
      if (owner_.const_view_) owner_.const_view_.emplace(owner_.map_.const_view());
    }

   private:
    typed_map& owner_;
    std::unique_lock<std::shared_mutex> lock_;
  };

  std::string key_dtype_;
  std::string value_dtype_;
  map_type map_;
  std::optional<typename map_type::view_type> view_;
  std::optional<typename map_type::const_view_type> const_view_;
  mutable std::shared_mutex mutex_;
};

}  // namespace

std::unique_ptr<hash_map> hash_map::make(const std::string& key_dtype,
                                         const std::string& value_dtype,
                                         std::size_t expected_entries, int device) {
  return in_space(device, [&](auto space) {
    return with_width<std::uint32_t, std::uint64_t>(key_dtype, [&](auto key) {
      return with_value_type(value_dtype, [&](auto value) {
        using V = decltype(value);
        // Keys are only bits to the map. Their sign matters when `remap` keeps a label as a value.
        using K = std::conditional_t<std::is_unsigned_v<V>, decltype(key),
                                     std::make_signed_t<decltype(key)>>;
        using made = typed_map<K, V, decltype(space)>;
        return std::unique_ptr<hash_map>(
            std::make_unique<made>(key_dtype, value_dtype, expected_entries));
      });
    });
  });
}

}  // namespace binding
