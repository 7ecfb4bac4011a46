#include <cmath>
#include <shared_mutex>

#include <cuda/std/limits>

#include <cubby/hash/map.cuh>

#include "dispatch.cuh"

namespace binding {
namespace {

/// The lesser or the greater, in either order: NaN if either is, and -0 is below +0.
template <class T>
CUBBY_HD T extreme(T a, T b, bool lesser) {
  if constexpr (std::is_floating_point_v<T>) {
    if (a != a || b != b) return cuda::std::numeric_limits<T>::quiet_NaN();
    if (a == b) return std::signbit(a) == lesser ? a : b;
  }
  return (a < b) == lesser ? a : b;
}

/// Values are kept as bits, so one kernel serves every type and operation of a width.
template <class Bits>
struct combine {
  using real = std::conditional_t<sizeof(Bits) == 4, float, double>;

  char kind;  // The dtype's first letter.
  hash_map::on_existing rule;

  CUBBY_HD Bits operator()(Bits existing, Bits incoming) const {
    if (kind == 'f') return as<real>(existing, incoming);
    const bool signs_matter = kind == 'i' && rule != hash_map::on_existing::sum;
    return signs_matter ? as<std::make_signed_t<Bits>>(existing, incoming)
                        : as<Bits>(existing, incoming);
  }

  template <class T>
  [[nodiscard]] CUBBY_HD Bits as(Bits existing, Bits incoming) const {
    T a;
    T b;
    memcpy(&a, &existing, sizeof a);
    memcpy(&b, &incoming, sizeof b);
    const T result = rule == hash_map::on_existing::sum
                         ? a + b
                         : extreme(a, b, rule == hash_map::on_existing::min);
    memcpy(&existing, &result, sizeof result);
    return existing;
  }
};

/// Python threads can call in at once, since calls release the GIL.
template <class K, class V, class Space>
class typed_map final : public hash_map {
 public:
  typed_map(std::string key_dtype, std::string value_dtype, std::size_t expected_entries)
      : key_dtype_(std::move(key_dtype)),
        value_dtype_(std::move(value_dtype)),
        map_(expected_entries) {}

  std::size_t insert(const array& keys, const array& values, on_existing rule,
                     const place& at) override {
    const std::unique_lock lock(mutex_);
    const auto k = flat<const K>(keys);
    const auto v = flat<const V>(values);
    if (rule == on_existing::keep) return map_.insert(k, v, stream_of(at));
    if (rule == on_existing::replace)
      return map_.insert_or_assign(k, v, cubby::last_wins, stream_of(at));
    return map_.insert_or_apply(k, v, combine<V>{value_dtype_[0], rule}, stream_of(at));
  }

  void lookup(const array& keys, const array& out, const array& found, std::uint64_t missing,
              const place& at) const override {
    const std::shared_lock lock(mutex_);
    const auto k = flat<const K>(keys);
    if (out.size() == 0) return map_.contains(k, flat<bool>(found), stream_of(at));
    map_.lookup(k, flat<V>(out), flat<bool>(found), static_cast<V>(missing), stream_of(at));
  }

  std::size_t erase(const array& keys, const place& at) override {
    const std::unique_lock lock(mutex_);
    return map_.erase(flat<const K>(keys), stream_of(at));
  }

  [[nodiscard]] std::pair<array, array> items(const place& at) const override {
    const std::shared_lock lock(mutex_);
    auto entries = map_.retrieve_all(stream_of(at));
    return {adopt(std::move(entries.keys), key_dtype_, at),
            adopt(std::move(entries.values), value_dtype_, at)};
  }

  [[nodiscard]] std::size_t size() const override {
    const std::shared_lock lock(mutex_);
    return map_.size();
  }

  void reserve(std::size_t entries) override {
    const std::unique_lock lock(mutex_);
    map_.reserve(entries);
  }

  void clear() override {
    const std::unique_lock lock(mutex_);
    map_.clear();
  }

 private:
  std::string key_dtype_;
  std::string value_dtype_;
  cubby::hash_map<K, V, Space> map_;
  mutable std::shared_mutex mutex_;
};

}  // namespace

std::unique_ptr<hash_map> hash_map::make(const std::string& key_dtype,
                                         const std::string& value_dtype,
                                         std::size_t expected_entries, int device) {
  return in_space(device, [&](auto space) {
    return with_width<std::uint32_t, std::uint64_t>(key_dtype, [&](auto key) {
      return with_width<std::uint32_t, std::uint64_t>(value_dtype, [&](auto value) {
        using made = typed_map<decltype(key), decltype(value), decltype(space)>;
        return std::unique_ptr<hash_map>(
            std::make_unique<made>(key_dtype, value_dtype, expected_entries));
      });
    });
  });
}

}  // namespace binding
