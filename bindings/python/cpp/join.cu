// `join` and `isin`, and `take`, which gathers the rows that a join finds.
#include <cubby/relational/join.cuh>
#include <cubby/relational/take.cuh>

#include "columns.cuh"

namespace binding {

std::vector<array> join(const columns& left, const columns& right, cubby::join_kind kind,
                        const context& ctx) {
  return in_space(ctx.device, [&](auto space) {
    using Space = decltype(space);
    auto pairs = cubby::join<Space, std::int32_t>(views_of(left), views_of(right), kind, nullptr,
                                                  stream_of(ctx));
    std::vector<array> rows{adopt(std::move(pairs).probe_rows(), "int32", ctx)};
    if (kind == cubby::join_kind::semi || kind == cubby::join_kind::anti) return rows;
    // NOLINTNEXTLINE(bugprone-use-after-move): each side gives up only its own buffer.
    rows.push_back(adopt(std::move(pairs).build_rows(), "int32", ctx));
    return rows;
  });
}

void isin(const columns& keys, const columns& wanted, const array& found, const context& ctx) {
  in_space(ctx.device, [&](auto space) {
    using Space = decltype(space);
    cubby::isin<Space>(views_of(keys), views_of(wanted),
                       cubby::span<bool, Space>(static_cast<bool*>(found.data), found.size()),
                       nullptr, stream_of(ctx));
  });
}

column take(const column& from, const array& rows, std::optional<std::uint64_t> missing_bits,
            const context& ctx) {
  return in_space(ctx.device, [&](auto space) {
    return with_width<std::int32_t, std::int64_t>(rows.dtype, [&](auto row) {
      return adopt(cubby::take<decltype(space)>(view_of(from), flat<const decltype(row)>(rows),
                                                missing_bits, nullptr, stream_of(ctx)),
                   ctx);
    });
  });
}

}  // namespace binding
