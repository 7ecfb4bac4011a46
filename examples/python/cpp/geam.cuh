// Each kind of value has its own source file, so that they compile in parallel.
#pragma once

#include <cubby/sparse/geam.cuh>
#include <cubby/sparse/tidy.cuh>

#include "dispatch.cuh"

namespace binding {

template <class T, class Index, class Space>
csr_arrays geam_into(csr_arrays room, T alpha, cubby::csr_view<const T, Index, Space> a, T beta,
                     cubby::csr_view<const T, Index, Space> b, cudaStream_t stream) {
  auto& [offsets, indices, values] = room;
  cubby::pending_csr<T, Index, Space> sum(a.rows(), a.cols(), values.size(),
                                          flat<Index>(offsets).data(), flat<Index>(indices).data(),
                                          flat<T>(values).data(), cubby::index_base::zero, stream);
  cubby::geam_async(alpha, a, beta, b, sum, stream);
  try {
    indices.shape = values.shape = {static_cast<std::int64_t>(sum.wait(stream).nnz())};
  } catch (const cubby::invalid_argument&) {
    // Only validate says what is wrong with a matrix.
    cubby::validate(a, stream);
    cubby::validate(b, stream);
    throw;
  }
  return room;
}

template <class T, class Index, class Space>
csr_arrays geam_as(std::size_t columns, const scaled_matrix& a, const scaled_matrix& b,
                   const std::optional<csr_arrays>& room, const place& at) {
  using view = cubby::csr_view<const T, Index, Space>;
  const auto view_of = [&](const scaled_matrix& given) {
    const auto& [offsets, indices, values] = given.arrays;
    return view(offsets.size() - 1, columns, values.size(), flat<Index>(offsets).data(),
                flat<Index>(indices).data(), flat<T>(values).data());
  };
  const auto add = [&](view left, view right) -> csr_arrays {
    const T alpha = flat<T>(a.factor)[0];
    const T beta = flat<T>(b.factor)[0];
    if (room) return geam_into(*room, alpha, left, beta, right, stream_of(at));
    auto sum = cubby::geam(alpha, left, beta, right, stream_of(at)).release();
    const std::string& index_dtype = std::get<0>(a.arrays).dtype;
    return {adopt(std::move(sum.row_offsets), index_dtype, at),
            adopt(std::move(sum.column_indices), index_dtype, at),
            adopt(std::move(sum.values), a.factor.dtype, at)};
  };

  try {
    for (const scaled_matrix* given : {&a, &b}) {
      if (given->validate) cubby::validate(view_of(*given), stream_of(at));
    }
    return add(view_of(a), view_of(b));
  } catch (const cubby::invalid_matrix& fault) {
    const cubby::csr_defect defect = fault.defect();
    if (defect != cubby::csr_defect::unsorted_columns &&
        defect != cubby::csr_defect::duplicate_column)
      throw;
    const auto left = cubby::canonicalize(view_of(a), stream_of(at));
    const auto right = cubby::canonicalize(view_of(b), stream_of(at));
    return add(left.view(), right.view());
  }
}

template <class... Values>
csr_arrays geam_of(std::size_t columns, const scaled_matrix& a, const scaled_matrix& b,
                   const std::optional<csr_arrays>& room, const place& at) {
  return in_space(at.device, [&](auto space) {
    return with_width<Values...>(a.factor.dtype, [&](auto value) {
      return with_width<std::int32_t, std::int64_t>(std::get<0>(a.arrays).dtype, [&](auto index) {
        return geam_as<decltype(value), decltype(index), decltype(space)>(columns, a, b, room, at);
      });
    });
  });
}

}  // namespace binding
