// Single-key calls in a user's kernel.
#include "hash/competition.cuh"
#include "hash/keys.cuh"

namespace bench {

/// Two rolling sheets of 1,000 x 1,000 voxels, so that about a third of the neighbours exist.
template <class K>
buffer<K> make_voxels(bool shuffled) {
  constexpr std::size_t side = 1000;
  constexpr std::size_t count = 2 * side * side;
  return generated<K>(count, [=] __device__(std::size_t i) {
    const std::size_t cell = shuffled ? i * 1'236'067 % count : i;
    const K x = cell % side + 1;
    const K y = cell / side % side + 1;
    const K sheet = cell / side / side;
    const auto z = static_cast<K>(200 + 400 * sheet + 40 * sinf(x / 50.0F) * cosf(y / 70.0F));
    return x + (y << axis_bits<K>)+(z << 2 * axis_bits<K>);
  });
}

/// "mutable" is cubby through a view that allows for concurrent writes.
template <class K>
results neighbours_case(bool shuffled) {
  const buffer<K> voxels = make_voxels<K>(shuffled);
  cubby::gpu_hash_map<K, K> reference(voxels.size(), stream());
  reference.insert(voxels, voxels, stream());
  buffer<K> expected(voxels.size(), stream());
  buffer<K> sums(voxels.size(), stream());
  results times = {{"mutable", event_ms([&] {
                      launch_over(voxels.size(), neighbours_kernel<cubby::hash_map_view<K, K>, K>,
                                  reference.view(), voxels.data(), expected.data());
                    })}};
  times.merge(compete<K>(voxels.size(), 0.5, [&](contender<K>& map) {
    map.insert(voxels, voxels);
    const double time = event_ms([&] { map.sum_neighbours(voxels, sums); });
    require_equal(sums.data(), expected.data(), sums.size(), "a sum over neighbours");
    return time;
  }));
  times["items"] = 27.0 * static_cast<double>(voxels.size());
  return times;
}

template <class K>
results view_insert_case(std::size_t count) {
  const pairs<K> batch({key_order::random, count}, 0, count);
  buffer<K> out(count, stream());
  results times = compete<K>(count, 0.5, [&](contender<K>& map) {
    const double time = event_ms([&] { map.insert_in_kernel(batch.keys, batch.values); },
                                 [&] { map.clear(); }, count > 10'000'000 ? 3 : 31);
    map.lookup(batch.keys, out);
    require_answers(batch.keys, out, true);
    return time;
  });
  times["items"] = static_cast<double>(count);
  return times;
}

template <class V>
results view_update_case(std::size_t calls, std::size_t keys) {
  cubby::gpu_hash_map<u32, V> map(calls, stream());
  const auto update = [=, view = map.view()] __device__(std::size_t i) {
    view.insert_or_apply(static_cast<u32>(mix(u64{i}) % keys), value_of_one<V>(), users_sum{});
  };
  const double time = event_ms([&] { bench::for_each_index(calls, update); },
                               [&] { map.clear_async(stream()); }, 3);
  u64 total = 0;
  for (const V& value : cubby::to_host(map.retrieve_all(stream()).values, stream()))
    total += count_in(value);
  require(total == calls, "a sum through a view");
  return {{"cubby", time}};
}

/// A kernel for each kind of call on `count` keys. In "cubby", half the threads erase old keys
/// while the others insert new ones.
template <class K, class V>
results view_calls_case(std::size_t count) {
  const auto keys = generated<K>(2 * count, key_source<K>{key_order::random, count});
  cubby::gpu_hash_map<K, V> map(count, stream());
  const auto insert = [view = map.view(), k = keys.data()]
      __device__(std::size_t i) { view.insert(k[i], value_of_one<V>()); };
  const auto add = [view = map.view(), k = keys.data()]
      __device__(std::size_t i) { view.insert_or_apply(k[i], value_of_one<V>(), cubby::sum{}); };
  const auto find = [view = map.view(), k = keys.data()] __device__(std::size_t i) {
    if (!view.find(k[i])) __trap();
  };
  const auto erase = [view = map.view(), k = keys.data()]
      __device__(std::size_t i) { view.erase(k[i]); };
  const auto replace = [view = map.view(), k = keys.data(), count] __device__(std::size_t i) {
    if (i % 2 == 0) {
      view.erase(k[i]);
    } else {
      view.insert(k[count + i], value_of_one<V>());
    }
  };
  const auto clear = [&] { map.clear_async(stream()); };
  const auto refill = [&] {
    clear();
    bench::for_each_index(count, insert);
  };
  const auto time = [&](const auto& call, const action& prepare) {
    return event_ms([&] { bench::for_each_index(count, call); }, prepare, 21);
  };
  return {{"insert", time(insert, clear)},
          {"sum", time(add, refill)},
          {"find", time(find, refill)},
          {"erase", time(erase, refill)},
          {"cubby", time(replace, refill)}};
}

template <class K>
void add_peer_cases() {
  const std::string name = message(sizeof(K), "-byte pairs");
  add_case("neighbours/" + name + ", in scan order", [] { return neighbours_case<K>(false); });
  add_case("neighbours/" + name + ", shuffled", [] { return neighbours_case<K>(true); });
  for (const std::size_t count : {10'000, 1'000'000, 100'000'000}) {
    add_case(message("view_insert/", name, ", ", count, " keys"),
             [=] { return view_insert_case<K>(count); });
  }
}

void add_view_cases() {
  add_peer_cases<std::uint32_t>();
  add_peer_cases<std::uint64_t>();
  for (const std::size_t keys : {1, 10, 100, 1000, 30'000, 1'000'000}) {
    add_case(message("view_update/", keys, " keys, 4-byte values"),
             [=] { return view_update_case<u32>(1'000'000, keys); });
    add_case(message("view_update/", keys, " keys, 16-byte values"),
             [=] { return view_update_case<sum_and_count>(1'000'000, keys); });
  }
  for (const std::size_t count : {10'000, 1'000'000, 20'000'000}) {
    add_case(message("view_calls/4+4 bytes, ", count, " keys"),
             [=] { return view_calls_case<u32, u32>(count); });
    add_case(message("view_calls/8+8 bytes, ", count, " keys"),
             [=] { return view_calls_case<u64, u64>(count); });
    add_case(message("view_calls/4+16 bytes, ", count, " keys"),
             [=] { return view_calls_case<u32, sum_and_count>(count); });
  }
}

}  // namespace bench
