#pragma once

#include <cubby/core/detail/runtime/temporaries.cuh>

namespace cubby {
namespace detail {

enum class pooling_mode : u8 { sum, mean, max };

struct padding_key {
  bool is_set = false;
  u64 bits = 0;

  template <class Key>
  [[nodiscard]] CUBBY_HD bool matches(Key key) const {
    return is_set && key == static_cast<Key>(bits);
  }
};

}  // namespace detail

/// How a pooled lookup groups its keys and combines their rows: by default, into sums. It refers to
/// its offsets and weights. A temporary buffer, vector or array lives on for as long as it does.
///
/// The call that takes it throws `invalid_argument` if it does not match the keys.
class bags {
 public:
  /// Makes a bag of every `size` keys in turn. The number of keys must be a multiple of it.
  static bags fixed(std::size_t size) {
    bags made;
    made.memory_.fixed_size = size;
    return made;
  }

  /// Makes bag `i` of the keys from `offsets[i]` up to `offsets[i + 1]`.
  ///
  /// @param offsets A contiguous range of integers of 32 or 64 bits, one more than there are bags,
  ///     which run from 0 to the number of keys. It lies in memory that the call takes.
  template <class Offsets>
  static bags ragged(Offsets&& offsets) {
    using offset = detail::value_of<Offsets>;
    static_assert(std::is_integral_v<offset> && (sizeof(offset) == 4 || sizeof(offset) == 8),
                  "cubby: offsets must be integers of 32 or 64 bits");

    bags made;
    made.memory_.offsets = describe<Offsets>(offsets);
    return made;
  }

  /// Returns a copy that multiplies each key's row by its weight.
  ///
  /// @param weights A contiguous range with a `float` for each key, in memory that the call takes.
  template <class Weights>
  [[nodiscard]] bags weighted(Weights&& weights) const {
    static_assert(std::is_same_v<detail::value_of<Weights>, float>,
                  "cubby: weights must be floats");

    bags made = *this;
    made.memory_.weights = describe<Weights>(weights);
    return made;
  }

  /// Returns a copy that divides each sum by the bag's size, or by the sum of its weights. If that
  /// is 0, the row is 0.
  [[nodiscard]] bags mean() const {
    bags made = *this;
    made.memory_.mode = detail::pooling_mode::mean;
    return made;
  }

  /// Returns a copy that takes the greatest of each column instead, or a NaN if there is one. An
  /// empty bag gives zeros. It cannot be weighted.
  [[nodiscard]] bags max() const {
    bags made = *this;
    made.memory_.mode = detail::pooling_mode::max;
    return made;
  }

  /// Returns a copy that leaves `key` out of every bag, and out of its size. Such a key gets no
  /// gradient, and is not created.
  ///
  /// @param key Any integer that a key's bits can hold, as a signed or an unsigned number.
  template <class Key>
  [[nodiscard]] bags padding(Key key) const {
    static_assert(std::is_integral_v<Key>, "cubby: the padding key must be an integer");
    bags made = *this;
    made.memory_.padding = {true, static_cast<detail::u64>(key)};
    return made;
  }

 private:
  friend struct detail::access;
  bags() = default;

  struct array {
    const void* data = nullptr;
    std::size_t size = 0;
    std::size_t element_bytes = 0;  // 0 if there is no array.
    bool on_device = false;
    /// The memory of a temporary, in its space.
    std::shared_ptr<const host_buffer<std::byte>> kept_on_host = {};
    std::shared_ptr<const buffer<std::byte>> kept_on_device = {};
  };

  template <class Given>
  static array describe(const std::remove_reference_t<Given>& range) {
    using namespace detail;
    using Space = space_of<Given>;
    array made{address_of(range), std::size(range), sizeof *address_of(range), is_device<Space>};
    if constexpr (is_temporary_owner<Given>) {
      auto kept = std::make_shared<const buffer<std::byte, Space>>(share(range));
      if constexpr (is_device<Space>) {
        made.kept_on_device = std::move(kept);
      } else {
        made.kept_on_host = std::move(kept);
      }
    } else if constexpr (!std::is_lvalue_reference_v<Given> && std::is_same_v<Space, host_space> &&
                         !detected<declared_space, remove_cvref_t<Given>>) {
      auto copy = std::make_shared<host_buffer<std::byte>>(made.size * made.element_bytes);
      call<host_space>::copy_bytes(copy->data(), made.data, copy->size());
      made.data = copy->data();
      made.kept_on_host = std::move(copy);
    } else {
      refuse_dangling<Given>();
    }
    return made;
  }

  template <class Visit>
  void for_each_buffer(const Visit& visit) const {
    for (const array* each : {&memory_.offsets, &memory_.weights}) {
      if (each->kept_on_host) visit(*each->kept_on_host);
      if (each->kept_on_device) visit(*each->kept_on_device);
    }
  }

  struct state {
    std::size_t fixed_size = 0;
    array offsets;
    array weights;
    detail::pooling_mode mode = detail::pooling_mode::sum;
    detail::padding_key padding;
  } memory_;
};

}  // namespace cubby
