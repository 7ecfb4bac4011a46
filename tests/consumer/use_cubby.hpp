#pragma once

#include <vector>

#include <cubby/cubby.cuh>

struct score : cubby::column<float> {};

/// Touches each part once.
template <class Space>
bool cubby_works() {
  const auto keys = cubby::copy_to<Space>(std::vector{1, 2, -1});
  cubby::hash_map<int, int, Space> map(0);
  const auto identity = cubby::csr_matrix<float, int, Space>::identity(4);
  cubby::soa<cubby::layout<score>, Space> scores(10);
  scores.resize(0);
  return map.insert(keys, keys) == 3 &&
         cubby::to_host(cubby::geam(1, identity, 2, identity)).values()[3] == 3 &&
         cubby::to_host_async(scores).get().capacity() == 10;
}
