/// A GPU cache in front of a host table of embedding rows.
#pragma once

#include <cubby/core.cuh>
#include <cubby/embedding/store.cuh>
