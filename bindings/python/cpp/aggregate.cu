// group_by takes its aggregates at compile time, so Python numbers the keys and asks for them in
// pairs.
#include <cubby/relational/group_by.cuh>

#include "dispatch.cuh"

namespace binding {
namespace {

template <class First, class Second>
struct scatter_by_id {
  const std::int32_t* ids;
  const First* firsts;
  const Second* seconds;
  void* first_out;
  void* second_out;

  CUBBY_HD void operator()(std::int64_t i) const {
    if (ids[i] < 0) return;
    static_cast<First*>(first_out)[ids[i]] = firsts[i];
    static_cast<Second*>(second_out)[ids[i]] = seconds[i];
  }
};

template <class Space, class Wanted>
void aggregate_into(const array& ids, const Wanted& wanted, const array& first, const array& second,
                    const context& ctx) {
  const auto groups = cubby::group_by<Space>(flat<const std::int32_t>(ids), wanted, stream_of(ctx));
  const auto* firsts = groups.template get<0>().data();
  const auto* seconds = groups.template get<1>().data();
  using scatter = scatter_by_id<std::decay_t<decltype(*firsts)>, std::decay_t<decltype(*seconds)>>;
  cubby::for_each_index<Space>(
      groups.size(), scatter{groups.keys().data(), firsts, seconds, first.data, second.data},
      stream_of(ctx));
}

}  // namespace

void aggregate(aggregate_pair wanted, const array& ids, const array& values, const array& first,
               const array& second, const context& ctx) {
  in_space(ctx.device, [&](auto space) {
    const auto run = [&](const auto& pair) {
      aggregate_into<decltype(space)>(ids, pair, first, second, ctx);
    };
    const auto reals = flat<const double>(values);
    const char kind = values.dtype[0];
    if (wanted == aggregate_pair::size_and_first_row)
      return run(cubby::aggregates(cubby::row_count{}, cubby::first_row{}));
    if (wanted == aggregate_pair::mean_and_variance)
      return run(cubby::aggregates(cubby::mean_of(reals), cubby::variance_of(reals)));
    const auto run_on = [&](const auto& column) {
      if (wanted == aggregate_pair::sum_and_count)
        return run(cubby::aggregates(cubby::sum_of(column), cubby::row_count{}));
      run(cubby::aggregates(cubby::min_of(column), cubby::max_of(column)));
    };
    if (kind == 'f') return run_on(reals);
    if (kind == 'i') return run_on(flat<const std::int64_t>(values));
    run_on(flat<const std::uint64_t>(values));
  });
}

}  // namespace binding
