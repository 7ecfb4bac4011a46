#include <cstdlib>
#include <new>

#include "support/shortage.hpp"

void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept {
  return test::plan.refuses(true) ? nullptr : std::malloc(bytes == 0 ? 1 : bytes);
}

void* operator new(std::size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }
