/// Hash maps and sets, and label remapping.
#pragma once

#include <cubby/core.cuh>
#include <cubby/hash/map.cuh>
#include <cubby/hash/remap.cuh>
#include <cubby/hash/renumber.cuh>
#include <cubby/hash/set.cuh>
