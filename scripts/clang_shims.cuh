// An intrinsic that nvcc has and clang-tidy does not know.
#pragma once

template <class T>
__device__ void __stcs(T* address, T value);
