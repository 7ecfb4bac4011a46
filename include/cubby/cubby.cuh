/// All of cubby but the sharded map. Each part's own header compiles faster.
#pragma once

#include <cubby/core.cuh>
#include <cubby/embedding.cuh>
#include <cubby/hash/renumber.cuh>
#include <cubby/hash_map.cuh>
#include <cubby/model.cuh>
#include <cubby/relational.cuh>
#include <cubby/soa.cuh>
#include <cubby/sparse.cuh>
