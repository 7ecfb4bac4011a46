// Each kind of value has its own source file, so that they compile in parallel.
#pragma once

#include <cubby/sparse/geam.cuh>
#include <cubby/sparse/linear_combination.cuh>
#include <cubby/sparse/submatrix.cuh>
#include <cubby/sparse/transpose.cuh>

#include "matrix.cuh"

namespace binding {

/// `geam` into `room`, which has space for the entries of both operands.
template <class T, class Index, class Space>
csr_arrays geam_into(csr_arrays room, T alpha, cubby::csr_view<const T, Index, Space> a, T beta,
                     cubby::csr_view<const T, Index, Space> b, cudaStream_t stream) {
  auto& [offsets, indices, values] = room;
  const std::size_t nnz = cubby::geam(alpha, a, beta, b, flat<Index>(offsets), flat<Index>(indices),
                                      flat<T>(values), stream);
  indices.shape = values.shape = {static_cast<std::int64_t>(nnz)};
  return room;
}

/// A transpose or a submatrix keeps duplicates, but every result here is marked as canonical.
template <class Matrix>
Matrix made_canonical(Matrix result, cudaStream_t stream) {
  try {
    cubby::validate(result, stream);
  } catch (const cubby::invalid_matrix&) {
    return cubby::canonicalize(result, stream);
  }
  return result;
}

template <class Narrow, class Wide>
class typed_calls final : public sparse_calls {
 public:
  [[nodiscard]] csr_arrays geam(const array& scalars, const matrix& a, const matrix& b,
                                const std::optional<csr_arrays>& room,
                                const context& ctx) const override {
    return with_views({a, b}, ctx, [&](auto value, const auto& views) {
      const auto factors = flat<decltype(value)>(scalars);
      if (room) return geam_into(*room, factors[0], views[0], factors[1], views[1], stream_of(ctx));
      return arrays_of(cubby::geam(factors[0], views[0], factors[1], views[1], stream_of(ctx)), a,
                       ctx);
    });
  }

  [[nodiscard]] csr_arrays transpose(const matrix& a, const context& ctx) const override {
    return with_views({a}, ctx, [&](auto, const auto& views) {
      return arrays_of(made_canonical(cubby::transpose(views[0], stream_of(ctx)), stream_of(ctx)),
                       a, ctx);
    });
  }

  [[nodiscard]] csr_arrays linear_combination([[maybe_unused]] const array& scalars,
                                              [[maybe_unused]] const std::vector<matrix>& terms,
                                              [[maybe_unused]] const context& ctx) const override {
    if constexpr (std::is_integral_v<Wide>) {
      throw cubby::invalid_argument("cubby: linear_combination does not take integers");
    } else {
      return with_views(terms, ctx, [&](auto value, const auto& views) {
        return arrays_of(
            cubby::linear_combination(to_vector<decltype(value)>(scalars), views, stream_of(ctx)),
            terms[0], ctx);
      });
    }
  }

  [[nodiscard]] csr_arrays submatrix(const matrix& a, const array& rows, const array& columns,
                                     const context& ctx) const override {
    return with_views({a}, ctx, [&](auto, const auto& views) {
      auto chosen = cubby::submatrix(views[0], flat<const std::int64_t>(rows),
                                     flat<const std::int64_t>(columns), stream_of(ctx));
      return arrays_of(made_canonical(std::move(chosen), stream_of(ctx)), a, ctx);
    });
  }

 private:
  /// Calls `use(T{}, views)`.
  template <class Use>
  static auto with_views(const std::vector<matrix>& given, const context& ctx, const Use& use) {
    return with_layout(given[0], ctx, [&](auto space, auto index) {
      return with_width<Narrow, Wide>(dtype_of(given[0]), [&](auto value) {
        return with_canonical<decltype(value), decltype(index), decltype(space)>(
            given, stream_of(ctx), [&](const auto& views) { return use(value, views); });
      });
    });
  }
};

}  // namespace binding
