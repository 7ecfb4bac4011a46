// embedding_store against a plain kernel that has an ideal cache and reads each miss over the link.
#include <thread>

#include "embedding/contenders.cuh"

namespace bench {
namespace {

double time_store(contenders& both, workload& batch, miss_route route) {
  cubby::detail::access::memory(both.store)->lookups.route = route;
  const double time = event_ms([&] { both.store.lookup_async(batch.keys, batch.out, stream()); },
                               [&] { batch.draw(); }, 21);
  batch.check_rows("the store's rows");
  return time;
}

results zipf_case(contenders& both, std::size_t count) {
  workload batch(both.width, count, both.rows);
  results measured{{"in_place", time_store(both, batch, miss_route::in_place)},
                   {"binned", time_store(both, batch, miss_route::binned)},
                   {"gathered", time_store(both, batch, miss_route::gathered)},
                   {"cubby", time_store(both, batch, miss_route::automatic)}};
  both.store.set_promotion(false);
  measured["unpromoted"] = time_store(both, batch, miss_route::automatic);
  both.store.set_promotion(true);
  measured["direct"] =
      event_ms([&] { both.direct.lookup(batch.keys, batch.out); }, [&] { batch.draw(); }, 21);
  batch.check_rows("the baseline's rows");
  return measured;
}

results warm_case(contenders& both) {
  workload batch(both.width, large_batch, both.rows);
  cubby::embedding_hits hits;
  const double time = wall_ms([&] { hits = both.store.lookup(batch.keys, batch.out, stream()); },
                              [&] { batch.draw(); }, 7);
  const auto ranks = cubby::to_host(batch.ranks, stream());
  const auto ideal =
      std::count_if(ranks.begin(), ranks.end(), [&](u64 rank) { return rank < both.cached; });
  const cubby::embedding_memory memory = both.store.memory();
  return {{"cubby", time},
          {"hit_rate", hits.share(cubby::embedding_tier::cache)},
          {"ideal", static_cast<double>(ideal) / large_batch},
          {"threads", both.store.threads()},
          {"cache_bytes", memory.cache_bytes},
          {"index_bytes", memory.index_bytes}};
}

results all_hits_case(contenders& both, bool flat) {
  workload batch(both.width, large_batch, both.cached / 8);
  batch.flat = flat;
  const double time = time_store(both, batch, miss_route::automatic);
  const auto hits = both.store.lookup(batch.keys, batch.out, stream());
  require(hits.share(cubby::embedding_tier::cache) > 0.999, "the hottest keys are cached");
  return {{"cubby", time},
          {"limit",
           event_ms([&] { both.direct.gather(batch.ranks, batch.out); }, [&] { batch.draw(); })}};
}

/// The same with `threads = 1`.
results one_thread_case(contenders& both) {
  const store_type store =
      both.make_store([](store_type::options& options) { options.threads = 1; });
  results measured;
  for (const std::size_t count : {std::size_t{1024}, usual_batch, large_batch}) {
    workload batch(both.width, count, both.rows);
    const auto draw = [&] { batch.draw(); };
    measured["cubby"] =
        event_ms([&] { store.lookup_async(batch.keys, batch.out, stream()); }, draw, 21);
    batch.check_rows("the store's rows");
    measured[message(count)] =
        event_ms([&] { both.direct.lookup(batch.keys, batch.out); }, draw, 21) / measured["cubby"];
  }
  return measured;
}

results pooled_case(contenders& both, std::size_t bag_size) {
  constexpr std::size_t count = 1 << 20;
  workload batch(both.width, count, both.rows);
  buffer<float> pooled(count / bag_size * both.width, stream());
  const auto offsets = generated<u64>(count / bag_size + 1,
                                      [=] __device__(std::size_t bag) { return bag * bag_size; });
  const auto draw = [&] { batch.draw(); };
  results measured{{"unpooled", time_store(both, batch, miss_route::automatic)}};
  measured["cubby"] = event_ms(
      [&] {
        both.store.lookup_pooled_async(batch.keys, cubby::bags::ragged(offsets), pooled, stream());
      },
      draw, 21);
  require_all(
      pooled.size(),
      [=, width = both.width, keys = batch.keys.data(), out = pooled.data()]
      __device__(std::size_t i) {
        float sum = 0;
        for (std::size_t k = 0; k < bag_size; ++k)
          sum += element_of(keys[i / width * bag_size + k], i % width);
        return out[i] == sum;
      },
      "a bag");
  return measured;
}

/// The writer stores 2^22 rows again and again, with the values that they have.
results beside_write_case(contenders& both, std::size_t count) {
  workload batch(both.width, count, both.rows);
  const auto time = [&] {
    return wall_ms([&] { both.store.lookup(batch.keys, batch.out, stream()); },
                   [&] { batch.draw(); }, 101);
  };
  results measured{{"alone", time()}};
  std::vector<u64> keys(1 << 22);
  std::iota(keys.begin(), keys.end(), 0);
  std::atomic<int> writes{0};
  std::atomic<bool> is_over{false};
  std::thread writer([&, own = cubby::detail::make_stream()] {
    for (; !is_over; ++writes) both.store.insert(keys, both.direct.rows(0, keys.size()), own.get());
  });
  while (writes == 0) std::this_thread::yield();
  std::vector<double> medians;
  for (const int seen = writes; medians.empty() || writes < seen + 2;) medians.push_back(time());
  is_over = true;
  writer.join();
  batch.check_rows("the store's rows");
  measured["cubby"] = *std::max_element(medians.begin(), medians.end());
  return measured;
}

results step_case(contenders& both, const cubby::embedding_optimizer& optimizer,
                  std::size_t count = usual_batch, int repeats = 101) {
  store_type store =
      both.make_store([&](store_type::options& options) { options.optimizer = optimizer; });
  workload batch(both.width, count, both.rows);
  const auto gradients = generated<float>(
      batch.out.size(), [] __device__(std::size_t i) { return static_cast<float>(uniform(1, i)); });
  const auto look_up = [&] { store.lookup(batch.keys, batch.out, stream()); };
  const auto step = [&] { store.apply_gradients(batch.keys, gradients, 0.01, stream()); };
  return {{"cubby", wall_ms(
                        step,
                        [&] {
                          batch.draw();
                          look_up();
                        },
                        repeats)},
          {"lookup", wall_ms(
                         look_up,
                         [&] {
                           step();
                           batch.draw();
                         },
                         repeats)}};
}

}  // namespace

void add_embedding_cases() {
  for (const auto& [row_width, cache_percent] : {std::pair{32, 1}, std::pair{128, 10}}) {
    const auto both = [width = row_width, percent = cache_percent]() -> contenders& {
      return contenders_for(width, percent);
    };
    const std::string name = message(4 * row_width, "-byte rows, ", cache_percent, "% cache");
    add_case("embedding_warm/" + name, [=] { return warm_case(both()); });
    for (const std::size_t count : {std::size_t{1024}, usual_batch, large_batch}) {
      add_case(message("embedding/", name, "/", count, " keys"),
               [=] { return zipf_case(both(), count); });
    }
    add_case("embedding_hits/" + name + "/Zipf", [=] { return all_hits_case(both(), false); });
    add_case("embedding_hits/" + name + "/uniform", [=] { return all_hits_case(both(), true); });
    add_case("embedding_one_thread/" + name, [=] { return one_thread_case(both()); });
    if (row_width != 32) continue;
    for (const std::size_t bag_size : {16, 1 << 20})
      add_case(message("embedding_pooled/bags of ", bag_size),
               [=] { return pooled_case(both(), bag_size); });
    for (const std::size_t count : {std::size_t{1} << 15, usual_batch})
      add_case(message("embedding_beside_write/", count, " keys"),
               [=] { return beside_write_case(both(), count); });
    using cubby::embedding_optimizer;
    for (const auto& each : {std::pair{"SGD", embedding_optimizer::sgd()},
                             {"Adagrad", embedding_optimizer::adagrad()},
                             {"row-wise Adagrad", embedding_optimizer::rowwise_adagrad()},
                             {"Adam", embedding_optimizer::adam()}})
      add_case(message("embedding_step/", each.first),
               [=] { return step_case(both(), each.second); });
    add_scaling_case("apply_gradients, 2^18 keys", [=](std::size_t factor) {
      return step_case(both(), embedding_optimizer::sgd(), factor * usual_batch, 11).at("cubby");
    });
    add_scaling_case("embedding lookup, 2^21 keys", [=](std::size_t factor) {
      workload batch(both().width, factor * large_batch, both().rows);
      return time_store(both(), batch, miss_route::automatic);
    });
  }
}

}  // namespace bench
