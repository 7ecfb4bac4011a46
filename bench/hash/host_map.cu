// The host space beside Abseil's map, one thread against one.
#include <numeric>
#include <random>

#include <sched.h>

#ifdef BENCH_HAS_ABSEIL
#include <absl/container/flat_hash_map.h>
#endif

#include <cubby/hash/map.cuh>

#include "harness.cuh"

namespace bench {

enum class host_work : std::uint8_t { insert, grow, hit, miss, erase };

/// Pins this thread to its core, because the host space uses every core that it may run on.
class pin_to_core {
 public:
  pin_to_core() {
    require(sched_getaffinity(0, sizeof allowed_, &allowed_) == 0, "reading the affinity");
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    require(sched_setaffinity(0, sizeof one, &one) == 0, "setting the affinity");
  }
  pin_to_core(const pin_to_core&) = delete;
  pin_to_core& operator=(const pin_to_core&) = delete;
  ~pin_to_core() { sched_setaffinity(0, sizeof allowed_, &allowed_); }

 private:
  cpu_set_t allowed_{};
};

template <class Run, class Prepare>
double host_ms(std::size_t count, const Run& run, const Prepare& prepare) {
  return wall_ms(run, prepare, count > 1'000'000 ? 3 : 11);
}

results host_map_case(host_work work, std::size_t count) {
  const pin_to_core pinned;
  std::vector<u64> keys(count);
  std::vector<u64> queries(count);
  std::vector<u64> out(count);
  std::mt19937_64 random(fresh_seed());
  std::generate(keys.begin(), keys.end(), std::ref(random));
  std::generate(queries.begin(), queries.end(), std::ref(random));
  if (work != host_work::miss) {
    queries = keys;
    std::shuffle(queries.begin(), queries.end(), random);
  }
  const bool inserts = work == host_work::insert || work == host_work::grow;
  const std::size_t room = work == host_work::grow ? 0 : count;
  const std::size_t size_after = work == host_work::erase ? 0 : count;
  results times{{"items", static_cast<double>(count)}};

  using map_type = cubby::hash_map<u64, u64, cubby::host_space>;

  map_type map(0);
  times["cubby"] = host_ms(
      count,
      [&] {
        if (inserts)
          map.insert(keys, keys);
        else if (work == host_work::erase)
          map.erase(queries);
        else
          map.lookup(queries, out, 0);
      },
      [&] {
        map = map_type(room);
        if (!inserts) map.insert(keys, keys);
      });

  require(map.size() == size_after && (work != host_work::hit || out == queries), "a host map");

#ifdef BENCH_HAS_ABSEIL
  absl::flat_hash_map<u64, u64> peer;
  const auto insert = [&] {
    for (const u64 key : keys) peer.emplace(key, key);
  };
  times["abseil"] = host_ms(
      count,
      [&] {
        if (inserts) return insert();
        if (work == host_work::erase) {
          for (const u64 key : queries) peer.erase(key);
          return;
        }
        std::transform(queries.begin(), queries.end(), out.begin(), [&](u64 key) {
          const auto found = peer.find(key);
          return found != peer.end() ? found->second : 0;
        });
      },
      [&] {
        peer = {};
        peer.reserve(room);
        if (!inserts) insert();
      });
  require(peer.size() == size_after, "Abseil's map");
#endif
  return times;
}

void add_host_map_cases() {
  const std::pair<const char*, host_work> works[] = {{"insert", host_work::insert},
                                                     {"insert from empty", host_work::grow},
                                                     {"hit", host_work::hit},
                                                     {"miss", host_work::miss},
                                                     {"erase", host_work::erase}};
  for (const auto& each : works) {
    for (const std::size_t count : {10'000, 1'000'000, 10'000'000}) {
      add_case(message("host_map/", each.first, ", ", count, " keys"),
               [=] { return host_map_case(each.second, count); });
    }
  }
}

}  // namespace bench
