// Each kind of value has its own source file, so that they compile in parallel.
#pragma once

#include <cubby/sparse/geam.cuh>
#include <cubby/sparse/linear_combination.cuh>
#include <cubby/sparse/spmv.cuh>
#include <cubby/sparse/tidy.cuh>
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

/// `cubby::transpose` keeps duplicates, but every result here is marked as canonical.
template <class View>
auto canonical_transpose(const View& view, cudaStream_t stream) {
  auto flipped = cubby::transpose(view, stream);
  try {
    cubby::validate(flipped, stream);
  } catch (const cubby::invalid_matrix&) {
    return cubby::canonicalize(flipped, stream);
  }
  return flipped;
}

/// Calls `use` with views of the matrices, and again with canonical copies if a row was not.
template <class T, class Index, class Space, class Use>
auto with_canonical(const std::vector<matrix>& given, cudaStream_t stream, const Use& use) {
  std::vector<cubby::csr_view<const T, Index, Space>> views;
  views.reserve(given.size());
  for (const matrix& each : given) views.push_back(view_of<T, Index, Space>(each));
  try {
    return use(views);
  } catch (const cubby::invalid_matrix& fault) {
    const cubby::csr_defect defect = fault.defect();
    if (defect != cubby::csr_defect::unsorted_columns &&
        defect != cubby::csr_defect::duplicate_column)
      throw;
    std::vector<cubby::csr_matrix<T, Index, Space>> copies;
    copies.reserve(views.size());
    for (auto& view : views) view = copies.emplace_back(cubby::canonicalize(view, stream)).view();
    return use(views);
  }
}

template <class T, class Index, class Space>
csr_arrays arrays_of(cubby::csr_matrix<T, Index, Space>&& result, const matrix& prototype,
                     const context& ctx) {
  auto parts = std::move(result).release();
  const std::string& index_dtype = std::get<0>(prototype.arrays).dtype;
  return {adopt(std::move(parts.row_offsets), index_dtype, ctx),
          adopt(std::move(parts.column_indices), index_dtype, ctx),
          adopt(std::move(parts.values), std::get<2>(prototype.arrays).dtype, ctx)};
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
      return arrays_of(canonical_transpose(views[0], stream_of(ctx)), a, ctx);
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

  void spmv([[maybe_unused]] const array& scalars, [[maybe_unused]] const matrix& a,
            [[maybe_unused]] const array& x, [[maybe_unused]] const array& y,
            [[maybe_unused]] const context& ctx) const override {
    if constexpr (std::is_integral_v<Wide>) {
      throw cubby::invalid_argument("cubby: spmv does not take integers");
    } else {
      with_views({a}, ctx, [&](auto value, const auto& views) {
        using T = decltype(value);
        // The product finds a fault only as it writes `y`. A GPU would have to wait for this.
        if (ctx.device == host) cubby::validate(views[0]);
        cubby::spmv(flat<T>(scalars)[0], views[0], flat<const T>(x), flat<T>(scalars)[1],
                    flat<T>(y), stream_of(ctx));
      });
    }
  }

 private:
  /// Calls `use(T{}, views)`.
  template <class Use>
  static auto with_views(const std::vector<matrix>& given, const context& ctx, const Use& use) {
    return in_space(ctx.device, [&](auto space) {
      return with_width<Narrow, Wide>(std::get<2>(given[0].arrays).dtype, [&](auto value) {
        return with_index(std::get<0>(given[0].arrays).dtype, [&](auto index) {
          return with_canonical<decltype(value), decltype(index), decltype(space)>(
              given, stream_of(ctx), [&](const auto& views) { return use(value, views); });
        });
      });
    });
  }
};

}  // namespace binding
