// The kernel of `geam_plan`. A plan keeps two bits for each entry of the sum: whether A has it, and
// whether B has it.
//
// The kernel in terms/plan.cuh gives the same values for two terms, but has no batches, and takes
// about 1.8 times as long for `float`.
#pragma once

#include <cubby/core/detail/parallel/prefix_sums.cuh>
#include <cubby/sparse/detail/merge/values.cuh>
#include <cubby/sparse/detail/transpose/sources.cuh>
#include <cubby/sparse/detail/tuning.cuh>

namespace cubby::detail::sparse {

/// For 32 entries of the sum: a presence mask for each operand, and the number of its entries
/// before them. That number plus a popcount is an entry's index in the operand.
template <class Offset>
struct alignas(sizeof(Offset) == 4 ? 16 : 8) plan_word {
  u32 in_a;
  u32 in_b;
  Offset a_before;
  Offset b_before;
};

template <class Offset>
struct pack_plan_word {
  const u8* flags;
  std::size_t nnz;
  plan_word<Offset>* words;
  CUBBY_HD void operator()(std::size_t w, u64* counts) const {
    plan_word<Offset> word{};
    for (u32 bit = 0; bit < 32 && w * 32 + bit < nnz; ++bit) {
      word.in_a |= (flags[w * 32 + bit] & source_flags::in_a) != 0 ? 1U << bit : 0;
      word.in_b |= (flags[w * 32 + bit] & source_flags::in_b) != 0 ? 1U << bit : 0;
    }
    words[w] = word;
    counts[0] = popcount(word.in_a);
    counts[1] = popcount(word.in_b);
  }
};

template <class Offset>
struct write_plan_prefixes {
  plan_word<Offset>* words;
  prefix_sums<2> entries;

  CUBBY_HD void operator()(std::size_t w) const {
    words[w].a_before = static_cast<Offset>(entries.before(w, 0));
    words[w].b_before = static_cast<Offset>(entries.before(w, 1));
  }
};

/// Packs a merge's `source_flags` into words, and waits.
template <class Offset, class Space>
buffer<plan_word<Offset>, Space> pack_plan(const call<Space>& call, const buffer<u8, Space>& flags,
                                           const resource_ptr<Space>& resource) {
  const std::size_t count = ceil_div(flags.size(), 32);
  auto words = allocate<plan_word<Offset>>(call, count, resource);
  auto scratch = allocate<u64>(call, prefix_sums<2>::length_for(count), resource);
  const prefix_sums<2> entries{scratch.data(), count};
  compute_prefix_sums(call, entries,
                      pack_plan_word<Offset>{flags.data(), flags.size(), words.data()}, resource);
  for_each_index(call, count, write_plan_prefixes<Offset>{words.data(), entries});
  call.wait();
  return words;
}

/// Computes alpha A + beta B for a batch of `members` value arrays that share one pattern.
template <class T, class Offset>
struct planned_sum {
  const plan_word<Offset>* words;
  std::size_t nnz;
  std::size_t members;
  scaled_values<T> values;
  std::size_t a_stride;  // 0 if all members share the array.
  std::size_t b_stride;
  T* out;
  value_permutation<Offset> a_order;
  value_permutation<Offset> b_order;

  [[nodiscard]] bool reorders() const {
    return a_order.sources != nullptr || b_order.sources != nullptr;
  }

  [[nodiscard]] CUBBY_HD scaled_values<T> of_member(std::size_t member) const {
    return values.from(static_cast<i64>(member * a_stride), static_cast<i64>(member * b_stride),
                       member);
  }

  template <bool Reorders>
  [[nodiscard]] CUBBY_HD compute_type<T> entry(const scaled_values<T>& member,
                                               std::size_t i) const {
    const plan_word<Offset> word = words[i / 32];
    const u32 bit = 1U << (i % 32);
    const bool from_a = (word.in_a & bit) != 0;
    const bool from_b = (word.in_b & bit) != 0;
    const Offset a = word.a_before + popcount(word.in_a & (bit - 1));
    const Offset b = word.b_before + popcount(word.in_b & (bit - 1));
    if constexpr (Reorders) {
      return scaled_sum(member.alpha.value, from_a,
                        from_a ? to_compute(a_order.read(member.a, a)) : compute_type<T>{},
                        member.beta.value, from_b,
                        from_b ? to_compute(b_order.read(member.b, b)) : compute_type<T>{});
    } else {
      return member(from_a, a, from_b, b);
    }
  }
};

template <class T, class Offset>
void run_plan(const call<host_space>&, const planned_sum<T, Offset>& sum) {
  parallel_for(sum.members * sum.nnz, [&](std::size_t first, std::size_t last) {
    for (std::size_t member = first / sum.nnz; first < last; ++member) {
      const scaled_values<T> values = sum.of_member(member);
      for (const std::size_t origin = member * sum.nnz; first < min(last, origin + sum.nnz);
           ++first) {
        sum.out[first] = from_compute<T>(sum.template entry<true>(values, first - origin));
      }
    }
  });
}

#ifdef __CUDACC__

/// The batch is one flat array, so tiny patterns fill the GPU as well as huge ones.
template <class T, class Offset, bool Batched, bool Reorders = false>
__global__ void __launch_bounds__(default_block) plan_kernel(planned_sum<T, Offset> sum) {
  constexpr u32 tile = plan_items * default_block;
  const std::size_t first = std::size_t{blockIdx.x} * tile;
  const auto count = static_cast<u32>(min(sum.members * sum.nnz - first, tile));
  const std::size_t first_member = Batched ? first / sum.nnz : 0;
  const std::size_t first_entry = first - first_member * sum.nnz;
  const scaled_values<T> only_member = sum.of_member(0);

  compute_type<T> results[plan_items];
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < plan_items; ++i) {
    // Clamp instead of branching, so that all the loads overlap.
    const std::size_t entry = first_entry + min(i * default_block + threadIdx.x, count - 1);
    if constexpr (Batched) {
      const u32 member = sum.nnz < tile ? static_cast<u32>(entry) / static_cast<u32>(sum.nnz)
                                        : static_cast<u32>(entry >= sum.nnz);
      results[i] = sum.template entry<Reorders>(sum.of_member(first_member + member),
                                                entry - member * sum.nnz);
    } else {
      results[i] = sum.template entry<Reorders>(only_member, entry);
    }
  }
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0, k = threadIdx.x; i < plan_items; ++i, k += default_block) {
    if (k < count) sum.out[first + k] = from_compute<T>(results[i]);
  }
}

template <class T, class Offset>
void run_plan(const call<device_space>& call, const planned_sum<T, Offset>& sum) {
  launch(call,
         sum.reorders()     ? plan_kernel<T, Offset, true, true>
         : sum.members == 1 ? plan_kernel<T, Offset, false>
                            : plan_kernel<T, Offset, true>,
         {blocks_for(sum.members * sum.nnz, plan_items * default_block)}, sum);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(run_plan)
#endif

}  // namespace cubby::detail::sparse
