/// Dense ids for keys, group-bys and joins, on keys of one column or several, strings too.
#pragma once

#include <cubby/core.cuh>
#include <cubby/relational/group_by.cuh>
#include <cubby/relational/join.cuh>
#include <cubby/relational/join_table.cuh>
#include <cubby/relational/key_index.cuh>
#include <cubby/relational/take.cuh>
