// What other parts may use of this one's inside: a table that is worked on one key at a time, its
// owner and layout, and the cells that can be read in one piece.
#pragma once

#include <cubby/hash/detail/table_owner.cuh>
