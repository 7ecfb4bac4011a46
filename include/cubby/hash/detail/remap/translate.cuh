// Turns an array of labels into an array of values, looking up each run of equal labels once.
#pragma once

#include <cubby/core/detail/runtime/launch.cuh>
#include <cubby/hash/detail/remap/missing_rules.cuh>
#include <cubby/hash/functional.cuh>

namespace cubby::detail::hashing {

/// A label that no key can equal is missing, whatever its low bits are.
template <class Lookup, class Label>
CUBBY_HD bool find_label(const Lookup& lookup, const Label& label,
                         typename Lookup::mapped_type& value) {
  using K = typename Lookup::key_type;
  return fits<K>(label) && lookup.find(static_cast<K>(label), value);
}

template <class T>
CUBBY_HD bool same_bits(const T& a, const T& b) {
  if constexpr (sizeof(T) <= 8) {
    return copy_bits<uint_of<sizeof(T)>>(a) == copy_bits<uint_of<sizeof(T)>>(b);
  } else {
    return false;
  }
}

/// Maps one label. `Missing` gives the result for a label that the lookup lacks.
template <class Out, class Lookup, class Missing>
struct translator {
  Lookup lookup;
  Missing missing;

  template <class Label>
  CUBBY_HD Out operator()(const Label& label) const {
    uninitialized<typename Lookup::mapped_type> value;
    return find_label(lookup, label, value.get()) ? static_cast<Out>(value.get())
                                                  : missing.template result<Out>(label);
  }
};

/// Finds the first missing label that `Policy` refuses.
template <class Out, class Lookup, class Policy, class Label>
struct find_refused {
  static constexpr std::size_t stride = 4;
  Lookup lookup;
  const Label* labels;
  std::size_t count;
  std::size_t offset;
  atomic_minimum* first_index;

  CUBBY_HD void operator()(std::size_t worker) const {
    const std::size_t first = worker * stride;
    for (std::size_t i = first; i < min(count, first + stride); ++i) {
      if (i != first && same_bits(labels[i], labels[i - 1])) continue;
      uninitialized<typename Lookup::mapped_type> value;
      if (may_be_missing<Policy, Out>(labels[i]) || find_label(lookup, labels[i], value.get())) {
        continue;
      }
      first_index->update(offset + i);
      return;
    }
  }
};

template <class Translator, class Label, class Out>
void translate(const call<host_space>&, const Translator& map, const Label* labels, Out* out,
               std::size_t count) {
  parallel_for(count, [&](std::size_t first, std::size_t last) {
    Label label = labels[first];
    Out result = map(label);
    for (std::size_t i = first; i < last; ++i) {
      if (!same_bits(label, labels[i])) result = map(label = labels[i]);
      out[i] = result;
    }
  });
}

#ifdef __CUDACC__

/// A vector of elements, for loads and stores of up to 16 bytes.
template <class T, u32 Count>
struct alignas(min(sizeof(T) * Count, 16)) element_pack {
  T item[Count];
};

/// A streaming (evict-first) load or store of a pack, which keeps the table in L2.
template <bool Loads, class Pack>
__device__ void stream_pack(Pack& to, const Pack& from) {
  using unit = std::conditional_t<alignof(Pack) == 16, uint4, uint_of<alignof(Pack)>>;
  struct units {
    unit part[sizeof(Pack) / sizeof(unit)];
  } moving;
  if constexpr (!Loads) moving = copy_bits<units>(from);
  CUBBY_DETAIL_UNROLL
  for (u32 i = 0; i < sizeof(Pack) / sizeof(unit); ++i) {
    if constexpr (Loads) {
      moving.part[i] = __ldcs(reinterpret_cast<const unit*>(&from) + i);
    } else {
      store_streaming(reinterpret_cast<unit*>(&to) + i, moving.part[i]);
    }
  }
  if constexpr (Loads) to = copy_bits<Pack>(moving);
}

/// Each thread looks up its first label. Within a run of equal labels, that result or the next
/// lane's serves for the others.
template <u32 Count, class Translator, class Label, class Out>
__global__ void __launch_bounds__(default_block,
                                  resident_blocks(default_block,
                                                  sizeof(Label) + sizeof(Out) <= 8 ? 2048 : 1024))
    translate_packs_kernel(Translator map, const element_pack<Label, Count>* labels,
                           element_pack<Out, Count>* out) {
  element_pack<Label, Count> loaded;
  stream_pack<true>(loaded, labels[grid_thread_rank()]);
  const Label(&label)[Count] = loaded.item;
  element_pack<Out, Count> result;
  result.item[0] = map(label[0]);
  const Label next_label = shuffle(full_mask, label[0], lane_id() + 1);
  const Out next_result = shuffle(full_mask, result.item[0], lane_id() + 1);
  CUBBY_DETAIL_UNROLL
  for (u32 i = 1; i < Count; ++i) {
    const bool repeats = same_bits(label[i], label[i - 1]);
    result.item[i] = repeats ? result.item[i - 1] : next_result;
    if (!repeats && !same_bits(label[i], next_label)) result.item[i] = map(label[i]);
  }
  stream_pack<false>(out[grid_thread_rank()], result);
}

template <class Translator, class Label, class Out>
struct translate_one {
  Translator map;
  const Label* labels;
  Out* out;

  __device__ void operator()(std::size_t i) const { out[i] = map(labels[i]); }
};

template <class Translator, class Label, class Out>
void translate(const call<device_space>& call, const Translator& map, const Label* labels, Out* out,
               std::size_t count) {
  const auto one_by_one = [&](std::size_t first, std::size_t last) {
    for_each_index(call, last - first,
                   translate_one<Translator, Label, Out>{map, labels + first, out + first});
  };
  std::size_t done = 0;
  if constexpr (std::is_scalar_v<Label> && std::is_scalar_v<Out>) {
    constexpr u32 per_pack = max(sizeof(Label), sizeof(Out)) <= 2 ? 8 : 4;
    constexpr std::size_t tile = std::size_t{per_pack} * default_block;
    using label_pack = element_pack<Label, per_pack>;
    using out_pack = element_pack<Out, per_pack>;
    const auto aligned = [&](std::size_t i) {
      return reinterpret_cast<std::uintptr_t>(labels + i) % alignof(label_pack) == 0 &&
             reinterpret_cast<std::uintptr_t>(out + i) % alignof(out_pack) == 0;
    };
    std::size_t head = 0;
    while (head < per_pack && !aligned(head)) ++head;
    if (head < per_pack && count >= 64 * tile) {
      const std::size_t tiles = (count - head) / tile;
      one_by_one(0, head);
      launch(call, translate_packs_kernel<per_pack, Translator, Label, Out>, {tiles}, map,
             reinterpret_cast<const label_pack*>(labels + head),
             reinterpret_cast<out_pack*>(out + head));
      done = head + tiles * tile;
    }
  }
  one_by_one(done, count);
}

#else
CUBBY_DETAIL_NEEDS_NVCC(translate)
#endif

}  // namespace cubby::detail::hashing
