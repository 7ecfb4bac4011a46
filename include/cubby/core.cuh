/// Spaces, spans, buffers, memory resources, errors and transfers.
#pragma once

#include <cubby/core/buffer.cuh>
#include <cubby/core/copy.cuh>
#include <cubby/core/error.cuh>
#include <cubby/core/iterator_range.cuh>
#include <cubby/core/loop.cuh>
#include <cubby/core/resource.cuh>
#include <cubby/core/space.cuh>
#include <cubby/core/span.cuh>
#include <cubby/core/transfer.cuh>
#include <cubby/version.cuh>
