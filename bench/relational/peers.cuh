// The peer that has a file of its own, since it needs other compiler flags.
#pragma once

#include "harness.cuh"

namespace bench {

/// Builds a multiset of (key, row), counts the matches, and retrieves them, at the best of several
/// settings.
template <class K>
double cuco_join_ms(const buffer<K>& build, const buffer<K>& probe, std::size_t pairs);

}  // namespace bench
