// The key table for codes in a narrow range, such as ids: an array, or a bitmap, that they index.
#pragma once

#include <memory>

#include <cubby/relational/detail/join/code_tables.cuh>
#include <cubby/relational/detail/keys/gather.cuh>

namespace cubby::detail::relational {

/// Orders codes as signed numbers, so that a range may hold both -1 and 0.
template <class Code>
CUBBY_HD u64 rank_of(Code code) {
  return code ^ Code{1} << (8 * sizeof(Code) - 1);
}

struct rank_range {
  atomic_minimum least;
  u64 greatest;
};

template <class Code, class Space>
struct find_range {
  using tile = warp_tile<Space, selected_items>;
  code_batch<Code> from;
  rank_range* range;

  CUBBY_HD void operator()(std::size_t worker) const {
    const tile own(worker);
    Code codes[tile::items];
    const u32 valid = from.keys.load(own.batch(from.count), codes);
    rank_range seen{};
    for_each_item<tile::items>(valid, [&](u32 i) {
      seen = {{max(seen.least.complement, ~rank_of(codes[i]))},
              max(seen.greatest, rank_of(codes[i]))};
    });
    seen = {{tile::greatest(seen.least.complement)}, tile::greatest(seen.greatest)};
    if (own.lane != 0) return;
    atomic_max(&range->least.complement, seen.least.complement);
    atomic_max(&range->greatest, seen.greatest);
  }
};

/// Has a word for each code, which is one more than its row, or else a bit.
template <class Code, class Row>
struct dense_ref {
  u32* words;
  u64 first;
  u64 size;
  bool is_bitmap;

  CUBBY_HD Row operator()(Code code) const {
    const u64 index = rank_of(code) - first;
    const u32 word = index < size ? words[is_bitmap ? index / 32 : index] : 0;
    return static_cast<Row>(is_bitmap ? word >> index % 32 & 1 : word) - 1;
  }
};

template <class Code, class Row>
struct insert_dense {
  dense_ref<Code, Row> table;
  code_batch<Code> from;
  u32* repeats;

  CUBBY_HD void operator()(std::size_t row) const {
    if (!from.has(row)) return;
    const u64 index = rank_of(from.key(row)) - table.first;
    u32* word = table.words + (table.is_bitmap ? index / 32 : index);
    if (table.is_bitmap) {
      if ((peek(word) >> index % 32 & 1) == 0) atomic_or(word, 1U << index % 32);
    } else if (peek(word) != 0 || atomic_cas(word, 0, static_cast<u32>(row + 1)) != 0) {
      set_flag(repeats, 1);
    }
  }
};

template <class Code, class Row, class Space>
class dense_table final : public key_table<Row, Space> {
 public:
  /// Returns null if the range is too wide, or if `lists_rows` and a key repeats. Waits.
  static std::unique_ptr<dense_table> try_build(const call<Space>& call, const join_keys& keys,
                                                bool lists_rows,
                                                const resource_ptr<Space>& resource) {
    const u64 most_words = min(max_dense_words, dense_words_per_row * keys.rows);
    if (keys.rows == 0 || (lists_rows && keys.rows > most_words)) return nullptr;
    using measure = find_range<Code, Space>;
    auto found = allocate_zeroed<rank_range>(call, resource);
    for_each_index(call, measure::tile::workers_for(keys.rows),
                   measure{codes_of<Code>(keys), found.data()});
    const rank_range range = call.read(found.data());
    if (range.greatest < range.least.value()) return nullptr;
    const u64 last = range.greatest - range.least.value();
    if (last >= (lists_rows ? most_words : 32 * most_words)) return nullptr;
    auto made = std::make_unique<dense_table>(
        call, keys, dense_ref<Code, Row>{nullptr, range.least.value(), last + 1, !lists_rows},
        resource);
    if (lists_rows && call.read(made->repeats()) != 0) return nullptr;
    return made;
  }

  dense_table(const call<Space>& call, const join_keys& keys, const dense_ref<Code, Row>& shape,
              const resource_ptr<Space>& resource)
      : key_table<Row, Space>(call, keys.rows, resource),
        words_(allocate<u32>(call, ceil_div(shape.size, shape.is_bitmap ? 32 : 1) + 1, resource)),
        table_{words_.data(), shape.first, shape.size, shape.is_bitmap} {
    zero_bytes(call, words_.data(), words_.size() * sizeof(u32));
    for_each_index(call, keys.rows,
                   insert_dense<Code, Row>{table_, codes_of<Code>(keys), repeats()});
  }

  void find(const join_keys& probe, const match_output<Row>& out) const override {
    find_directly<Code>(this->call_, table_, probe, out);
  }

 private:
  [[nodiscard]] u32* repeats() { return words_.data() + words_.size() - 1; }

  buffer<u32, Space> words_;
  dense_ref<Code, Row> table_;
};

}  // namespace cubby::detail::relational
