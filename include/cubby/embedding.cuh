/// Tables of embedding rows that live on the GPU while they fit, and beyond that on the host.
#pragma once

#include <cubby/core.cuh>
#include <cubby/embedding/collection.cuh>
#include <cubby/embedding/store.cuh>
