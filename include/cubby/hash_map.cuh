/// Hash maps and sets, and label remapping. `renumber` is in <cubby/hash/renumber.cuh>.
#pragma once

#include <cubby/core.cuh>
#include <cubby/hash/map.cuh>
#include <cubby/hash/remap.cuh>
#include <cubby/hash/set.cuh>
