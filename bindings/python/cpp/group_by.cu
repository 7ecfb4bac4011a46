#include <cubby/relational/group_by.cuh>

#include "columns.cuh"

namespace binding {

std::pair<columns, columns> group_by(const columns& keys, const std::vector<aggregate>& wanted,
                                     bool drops_null_keys, const context& ctx) {
  std::vector<cubby::any_aggregate> aggregates;
  aggregates.reserve(wanted.size());
  for (const auto& [kind, values] : wanted)
    aggregates.push_back({kind, values ? view_of(*values) : cubby::any_column{}});
  cubby::group_by_options options;
  options.in_order = true;
  options.drops_null_keys = drops_null_keys;

  return in_space(ctx.device, [&](auto space) {
    auto groups = cubby::group_by<decltype(space)>(views_of(keys), aggregates, options, nullptr,
                                                   stream_of(ctx));
    std::pair<columns, columns> made;
    for (auto& each : groups.keys) made.first.push_back(adopt(std::move(each), ctx));
    for (auto& each : groups.results) made.second.push_back(adopt(std::move(each), ctx));
    return made;
  });
}

}  // namespace binding
