// mpirun -n RANKS sharded_count [BASES [K]]
// Counts the k-mers of a generated sequence, each rank reading its own stretch, and checks the
// counts against a single map.
#include <charconv>

#include <cubby/sharded.cuh>

#include "example.cuh"

namespace {

using kmer = std::uint64_t;
using tally = std::uint32_t;

/// Like a genome, the sequence has repeats: it is made of 256-base pieces from a limited stock.
struct sequence {
  std::size_t bases;
  int k;

  static __host__ __device__ std::uint64_t scramble(std::uint64_t x) {
    for (int round = 0; round < 3; ++round) x = (x ^ x >> 29) * 0x9e3779b97f4a7c15ULL + 1;
    return x >> 16;
  }

  [[nodiscard]] __host__ __device__ kmer kmer_at(std::size_t start) const {
    kmer packed = 0;
    for (std::size_t i = start; i < start + k; ++i) {
      const std::uint64_t piece = scramble(i / 256) % (bases / 1024 + 1);
      packed = packed << 2 | scramble(piece * 256 + i % 256) % 4;
    }
    return packed;
  }
};

struct read_kmer {
  sequence source;
  std::size_t first;
  kmer* kmers;
  tally* ones;

  __host__ __device__ void operator()(std::size_t i) const {
    kmers[i] = source.kmer_at(first + i);
    ones[i] = 1;
  }
};

template <class Space>
struct stretch {
  stretch(const sequence& source, std::size_t first, std::size_t last)
      : kmers(last - first), counts(last - first) {
    cubby::for_each_index_async<Space>(last - first,
                                       read_kmer{source, first, kmers.data(), counts.data()});
  }

  cubby::buffer<kmer, Space> kmers;
  cubby::buffer<tally, Space> counts;
};

template <class Space>
void count_kmers(const sequence& source) {
  cubby::sharded_hash_map<kmer, tally, Space> sharded(cubby::over_mpi(MPI_COMM_WORLD), 0);
  const std::size_t total = source.bases - source.k + 1;
  const auto start_of = [&](int rank) { return total * rank / sharded.ranks(); };
  const stretch<Space> mine(source, start_of(sharded.rank()), start_of(sharded.rank() + 1));

  const example::stopwatch watch;
  const std::size_t distinct = sharded.insert_or_apply(mine.kmers, mine.counts, cubby::sum{});
  const double seconds = watch.seconds();

  // Rank 0 asks for every k-mer, and the others for none.
  stretch<Space> all(source, 0, sharded.rank() == 0 ? total : 0);
  cubby::hash_map<kmer, tally, Space> single(0);
  single.insert_or_apply(all.kmers, all.counts, cubby::sum{});
  single.lookup(all.kmers, all.counts, 0);
  const auto expected = cubby::to_host(all.counts);
  sharded.lookup(all.kmers, all.counts, 0);
  std::printf("rank %d holds %zu k-mers\n", sharded.rank(), sharded.shard().size());
  if (sharded.rank() != 0) return;

  const auto counts = cubby::to_host(all.counts);
  example::expect(distinct == single.size(), "the number of distinct k-mers");
  example::expect(std::equal(counts.begin(), counts.end(), expected.begin()), "the counts");
  std::printf(
      "%zu %d-mers on %d ranks in %.3f s: %zu distinct, the commonest %u times, as in one map\n",
      total, source.k, sharded.ranks(), seconds, distinct,
      *std::max_element(counts.begin(), counts.end()));
}

std::size_t number(std::string_view text, const char* name, std::size_t least, std::size_t most) {
  std::size_t value = 0;
  const auto parsed = std::from_chars(text.begin(), text.end(), value);
  if (parsed.ptr == text.end() && value >= least && value <= most) return value;
  throw std::invalid_argument(name + (" must be from " + std::to_string(least)) + " to " +
                              std::to_string(most) + ", not " + std::string(text));
}

/// Ranks on one machine take its GPUs in turn.
void choose_gpu() {
  MPI_Comm machine{};
  int rank = 0;
  int gpus = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
  MPI_Comm_rank(machine, &rank);
  MPI_Comm_free(&machine);
  if (cubby::device_available() && cudaGetDeviceCount(&gpus) == cudaSuccess)
    cudaSetDevice(rank % gpus);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  choose_gpu();
  const int status = example::run_in_best_space([&](auto space) {
    const std::size_t k = argc > 2 ? number(argv[2], "K", 1, 32) : 21;
    const std::size_t bases =
        argc > 1 ? number(argv[1], "BASES", k, std::size_t{1} << 40) : 2'000'000;
    count_kmers<decltype(space)>({bases, static_cast<int>(k)});
  });
  // The other ranks may be waiting in a collective call.
  if (status != 0) MPI_Abort(MPI_COMM_WORLD, status);
  MPI_Finalize();
  return 0;
}
