// Objects as bytes, and pointers into raw memory.
#pragma once

#include <cubby/core/detail/device/math.cuh>

namespace cubby::detail {

/// Room for a `T` that need not be default constructible.
template <class T>
struct uninitialized {
  alignas(T) unsigned char bytes[sizeof(T)];

  CUBBY_HD T& get() { return *reinterpret_cast<T*>(bytes); }
  CUBBY_HD const T& get() const { return *reinterpret_cast<const T*>(bytes); }
};

/// The leading bytes of `from` as a `To`, padded with zeros. `from` is taken by value because nvcc
/// turns a memcpy from device memory into byte loads.
template <class To, class From>
CUBBY_HD To copy_bits(From from) {
  uninitialized<To> to{};
  memcpy(to.bytes, static_cast<const void*>(&from), min(sizeof(To), sizeof(From)));
  return to.get();
}

/// Room for a `T` in registers, which nvcc would give to `uninitialized` a byte at a time.
template <class T>
struct in_words {
  using word = uint_of<sizeof(T) % 8 == 0 ? 8 : 4>;
  word words[ceil_div(sizeof(T), sizeof(word))];

  CUBBY_HD void set(const T& value) { *this = copy_bits<in_words>(value); }
  [[nodiscard]] CUBBY_HD T get() const { return copy_bits<T>(*this); }
};

template <class T>
CUBBY_HD T* at_offset(const std::byte* base, std::size_t offset) {
  return reinterpret_cast<T*>(const_cast<std::byte*>(base) + offset);
}

/// A pointer to global memory, hidden from the optimiser. nvcc otherwise redoes the 64-bit
/// arithmetic behind it for every access.
template <class T>
CUBBY_HD T* opaque(T* pointer) {
#ifdef __CUDA_ARCH__
  asm("" : "+l"(pointer));
  __builtin_assume(__isGlobal(pointer));
#endif
  return pointer;
}

}  // namespace cubby::detail
