// From the description of a matrix to a view of it.
#pragma once

#include <cubby/sparse/validate.cuh>

#include "dispatch.cuh"

namespace binding {

template <class Use>
auto with_index(const std::string& dtype, const Use& use) {
  return with_width<std::int32_t, std::int64_t>(dtype, use);
}

template <class T, class Index, class Space>
cubby::csr_view<const T, Index, Space> view_of(const matrix& given) {
  const auto& [offsets, indices, values] = given.arrays;
  return {offsets.size() - 1,
          given.columns,
          values.size(),
          flat<Index>(offsets).data(),
          flat<Index>(indices).data(),
          flat<T>(values).data()};
}

template <class T>
std::vector<T> to_vector(const array& on_host) {
  return {flat<T>(on_host).begin(), flat<T>(on_host).end()};
}

}  // namespace binding
