// The rows of each group, in ascending order: a CSR list made by a stable sort.
#pragma once

#include <cubby/core/detail/parallel/selection.cuh>
#include <cubby/core/detail/parallel/sort.cuh>
#include <cubby/hash/functional.cuh>

namespace cubby::detail::relational {

template <class Row>
struct row_lists_view {
  /// Group g has the rows from `starts[g]` up to `starts[g + 1]`.
  const Row* starts;
  const Row* rows;
};

template <class Word, class Row, class WordOf>
struct load_sort_pairs {
  WordOf word_of;
  Word* words;
  Row* rows;

  CUBBY_HD void operator()(std::size_t i) const {
    words[i] = word_of(i);
    rows[i] = static_cast<Row>(i);
  }
};

template <class Word>
struct is_run_head {
  const Word* words;

  CUBBY_HD bool operator()(std::size_t i) const { return i == 0 || words[i] != words[i - 1]; }
};

template <class Row>
struct write_start {
  selection_view heads;
  std::size_t count;
  Row* starts;

  CUBBY_HD void operator()(std::size_t i) const {
    if (i == count) {
      starts[*heads.total()] = static_cast<Row>(i);
    } else if (heads.has(i)) {
      starts[heads.place(i)] = static_cast<Row>(i);
    }
  }
};

/// Rows without an id come after all the others.
template <class Id>
struct id_sort_key {
  const Id* ids;
  std::size_t groups;

  CUBBY_HD sort_word<Id> operator()(std::size_t i) const {
    return ids[i] < 0 ? static_cast<sort_word<Id>>(groups) : ids[i];
  }
};

template <class Row, class Space>
struct row_lists {
  /// Sorts the rows by `word_of(row)`, which has `bits` bits, and makes a list for each distinct
  /// word. Returns the sorted words.
  template <class WordOf>
  auto sort(const call<Space>& call, std::size_t count, const WordOf& word_of, int bits,
            const resource_ptr<Space>& resource) {
    using Word = decltype(word_of(0));
    auto words = allocate<Word>(call, count, resource);
    rows = allocate<Row>(call, count, resource);
    for_each_index(call, count,
                   load_sort_pairs<Word, Row, WordOf>{word_of, words.data(), rows.data()});
    sort_pairs(call, words, rows, bits);
    selection<Space> heads(call, count, is_run_head<Word>{words.data()}, resource);
    starts = allocate<Row>(call, heads.size(call) + 1, resource);
    for_each_index(call, count + 1, write_start<Row>{heads.view(), count, starts.data()});
    return words;
  }

  /// Each id below `groups` must occur.
  void sort_by_id(const call<Space>& call, const buffer<Row, Space>& ids, std::size_t groups,
                  const resource_ptr<Space>& resource) {
    sort(call, ids.size(), id_sort_key<Row>{ids.data(), groups}, bit_width(groups), resource);
  }

  [[nodiscard]] row_lists_view<Row> view() const { return {starts.data(), rows.data()}; }

  buffer<Row, Space> starts;
  buffer<Row, Space> rows;
};

}  // namespace cubby::detail::relational
