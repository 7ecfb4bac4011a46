// The key table for few possible codes, as of ids: an array, or a bitmap, that they index.
#pragma once

#include <cubby/relational/detail/join/key_table.cuh>

namespace cubby::detail::relational {

/// Has a word for each code, which is one more than its row, or else a bit.
template <class Row>
struct dense_ref {
  u32* words;
  u32 last_code;
  bool is_bitmap;

  [[nodiscard]] CUBBY_HD u32* word_of(u32 code) const {
    return words + (is_bitmap ? code / 32 : code);
  }

  CUBBY_HD Row operator()(u32 code) const {
    const u32 word = code <= last_code ? *word_of(code) : 0;
    return static_cast<Row>(is_bitmap ? word >> code % 32 & 1 : word) - 1;
  }
};

template <class Row>
struct insert_dense {
  dense_ref<Row> table;
  range_codes<u32> from;
  u32* repeats;

  CUBBY_HD void operator()(std::size_t row) const {
    if (!from.has(row)) return;
    const u32 code = from.key(row);
    u32* word = table.word_of(code);
    if (table.is_bitmap) {
      if ((peek(word) >> code % 32 & 1) == 0) atomic_or(word, 1U << code % 32);
    } else if (peek(word) != 0 || atomic_cas(word, 0, static_cast<u32>(row + 1)) != 0) {
      set_flag(repeats, 1);
    }
  }
};

template <class Row, class Space>
class dense_table final : public key_table<Row, Space> {
 public:
  /// Whether there are few enough codes. For an array, there must also be one for each row.
  static bool suits(std::size_t rows, u64 last_code, bool lists_rows) {
    const u64 words = min(max_dense_words, dense_words_per_row * rows);
    return lists_rows ? last_code < words && rows <= last_code + 1 : last_code < 32 * words;
  }

  /// Without `lists_rows` it is a bitmap, which tells only which rows have a match.
  dense_table(const call<Space>& call, const table_keys& keys, const code_layout& layout,
              bool lists_rows, const resource_ptr<Space>& resource)
      : key_table<Row, Space>(call, keys.rows, resource),
        layout_(layout),
        words_(allocate<u32>(call, layout.last_code / (lists_rows ? 1 : 32) + 2, resource)),
        table_{words_.data(), static_cast<u32>(layout.last_code), !lists_rows} {
    zero_bytes(call, words_.data(), words_.size() * sizeof(u32));
    for_each_index(call, keys.rows, insert_dense<Row>{table_, {keys, layout}, repeats()});
  }

  /// An array is of no use if a key repeats. May wait.
  [[nodiscard]] bool is_usable() { return table_.is_bitmap || this->call_.read(repeats()) == 0; }

  void find(const table_keys& probe, const match_output<Row>& out) const override {
    find_directly(this->call_, table_, range_codes<u32>(probe, layout_), out);
  }

 private:
  [[nodiscard]] u32* repeats() { return words_.data() + words_.size() - 1; }

  code_layout layout_;
  buffer<u32, Space> words_;
  dense_ref<Row> table_;
};

}  // namespace cubby::detail::relational
