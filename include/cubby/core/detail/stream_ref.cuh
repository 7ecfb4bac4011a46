// `cuda::stream_ref`, whose header CCCL has renamed.
#pragma once

#if __has_include(<cuda/stream>)
#include <cuda/stream>
#else
#include <cuda/stream_ref>
#endif
