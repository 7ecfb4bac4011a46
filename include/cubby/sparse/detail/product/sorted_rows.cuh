// Takes the few rows of a product that are too heavy for one warp or block, such as a dense one. It
// lists their products and sorts them stably by column, so that each entry's terms form a run.
#pragma once

#include <optional>

#include <cubby/core/detail/parallel/selection.cuh>
#include <cubby/sparse/detail/assembly/triplets.cuh>
#include <cubby/sparse/detail/product/column_sets.cuh>
#include <cubby/sparse/detail/product/survey.cuh>

namespace cubby::detail::sparse {

/// The two entries of one product.
template <class Offset>
struct alignas(2 * sizeof(Offset)) entry_pair {
  Offset a;
  Offset b;
};

template <class Offset, class Space>
struct product_runs {
  buffer<entry_pair<Offset>, Space> terms;
  /// For each run its first term, and then the number of terms.
  buffer<u64, Space> starts;
  /// For each run, its entry of the result.
  buffer<Offset, Space> targets;
};

template <class Index, class Offset>
struct is_sorted_row {
  symbolic_job<Index, Offset> job;
  u64 least_weight;

  CUBBY_HD bool operator()(std::size_t row) const {
    const auto products = static_cast<u64>(job.offsets[row]);
    return products != 0 &&
           row_weight(job.factors.row_of_a(static_cast<i64>(row)).size, products) >= least_weight;
  }
};

/// The sorted rows are numbered, and so are their entries of A and their products.
template <class Index, class Offset>
struct sorted_row_list {
  symbolic_job<Index, Offset> job;
  Index* rows;
  /// The entries before each row, and the products before each entry.
  prefix_sums<> entries;
  prefix_sums<> products;

  static CUBBY_HD u64 owner_of(const prefix_sums<>& sums, u64 item) {
    return partition_point(u64{0}, sums.count, [&](u64 i) { return sums.before(i + 1) <= item; });
  }

  [[nodiscard]] CUBBY_HD auto entry_of_a(u64 row, u64 entry) const {
    const auto first = job.factors.row_of_a(rows[row]).first;
    return static_cast<decltype(first)>(first + (entry - entries.before(row)));
  }
};

template <class List>
struct list_sorted_row {
  List list;
  selection_view chosen;

  CUBBY_HD void operator()(std::size_t row) const {
    if (!chosen.has(row)) return;
    list.job.methods[row] = row_method::sorted;
    list.rows[chosen.place(row)] = static_cast<remove_cvref_t<decltype(*list.rows)>>(row);
  }
};

template <class List>
struct count_row_entries {
  List list;

  CUBBY_HD void operator()(std::size_t row, u64* count) const {
    *count = list.job.factors.row_of_a(list.rows[row]).size;
  }
};

template <class List>
struct count_entry_products {
  List list;

  CUBBY_HD void operator()(std::size_t entry, u64* count) const {
    *count =
        list.job.factors.row_for(list.entry_of_a(List::owner_of(list.entries, entry), entry)).size;
  }
};

template <class Index, class Offset>
struct expand_product {
  sorted_row_list<Index, Offset> list;
  Index* rows;
  Index* columns;
  entry_pair<Offset>* terms;

  CUBBY_HD void operator()(std::size_t product) const {
    const u64 entry = list.owner_of(list.products, product);
    const u64 row = list.owner_of(list.entries, entry);
    const auto of_a = list.entry_of_a(row, entry);
    const u64 of_b = list.job.factors.row_for(of_a).first + (product - list.products.before(entry));
    rows[product] = static_cast<Index>(row);
    columns[product] = static_cast<Index>(list.job.factors.b.column(static_cast<i64>(of_b)));
    terms[product] = {static_cast<Offset>(of_a), static_cast<Offset>(of_b)};
  }
};

/// `offsets` and `columns` are the pattern of the sorted rows alone.
template <class Index, class Offset>
struct sorted_pattern {
  sorted_row_list<Index, Offset> list;
  const Offset* offsets;
  const Index* columns;

  CUBBY_HD void operator()(std::size_t row) const {
    const Offset length = offsets[row + 1] - offsets[row];
    list.job.offsets[list.rows[row]] = length;
    atomic_add(&list.job.counts->entries, static_cast<u64>(length));
  }
};

template <class Index, class Offset>
struct place_run {
  sorted_pattern<Index, Offset> from;
  group_view runs;
  const Index* rows;
  const entry_pair<Offset>* unsorted;
  entry_pair<Offset>* terms;
  u64* starts;
  Offset* targets;

  CUBBY_HD void operator()(std::size_t slot) const {
    const u64 product = runs.order[slot];
    terms[slot] = unsorted[product];
    if (slot + 1 == runs.heads.count) starts[runs.group_at(slot + 1)] = slot + 1;
    if (!runs.begins_group(slot)) return;
    const u64 run = runs.group_at(slot);
    const Index row = rows[product];
    const Offset target =
        from.list.job.offsets[from.list.rows[row]] + (static_cast<Offset>(run) - from.offsets[row]);
    starts[run] = slot;
    targets[run] = target;
    from.list.job.columns[target] = from.columns[run];
  }
};

template <class Index, class Offset, class Space>
class product_sorter {
  using list_type = sorted_row_list<Index, Offset>;

 public:
  /// Takes the rows of at least that weight, and does their part of the counting pass. Waits.
  product_sorter(const call<Space>& call, const symbolic_job<Index, Offset>& job, u64 least_weight,
                 const resource_ptr<Space>& resource)
      : resource_(resource), list_{job, nullptr, {}, {}} {
    expand(call, least_weight);
    const std::size_t count = rows_.size();
    runs_.emplace(call,
                  triplet_positions<Index>{term_rows_.data(), term_columns_.data(), terms_.size(),
                                           count, job.factors.b.cols, 0, false},
                  resource);
    check_entry_count<Offset>(call, runs_->nnz());
    offsets_ = allocate<Offset>(call, count + 1, resource);
    columns_ = allocate<Index>(call, runs_->nnz(), resource);
    runs_->write_pattern(call, offsets_.data(), columns_.data(), resource);
    term_columns_ = {};
    for_each_index(call, count,
                   sorted_pattern<Index, Offset>{list_, offsets_.data(), columns_.data()});
  }

  /// Queues their part of the writing pass.
  product_runs<Offset, Space> write(const call<Space>& call,
                                    const symbolic_job<Index, Offset>& job) {
    list_.job = job;
    product_runs<Offset, Space> out{allocate<entry_pair<Offset>>(call, terms_.size(), resource_),
                                    allocate<u64>(call, columns_.size() + 1, resource_),
                                    allocate<Offset>(call, columns_.size(), resource_)};
    const auto runs = runs_->view();  // NOLINT(bugprone-unchecked-optional-access): always set
    for_each_index(call, terms_.size(),
                   place_run<Index, Offset>{{list_, offsets_.data(), columns_.data()},
                                            runs,
                                            term_rows_.data(),
                                            terms_.data(),
                                            out.terms.data(),
                                            out.starts.data(),
                                            out.targets.data()});
    return out;
  }

 private:
  void expand(const call<Space>& call, u64 least_weight) {
    const auto all_rows = static_cast<std::size_t>(list_.job.factors.a.rows);
    selection<Space> chosen(call, all_rows, is_sorted_row<Index, Offset>{list_.job, least_weight},
                            resource_);
    rows_ = allocate<Index>(call, chosen.size(call), resource_);
    list_.rows = rows_.data();
    for_each_index(call, all_rows, list_sorted_row<list_type>{list_, chosen.view()});

    auto entries = allocate<u64>(call, rows_.size() + 1, resource_);
    list_.entries = {entries.data(), rows_.size()};
    compute_prefix_sums(call, list_.entries, count_row_entries<list_type>{list_}, resource_);
    auto products = allocate<u64>(call, list_.entries.total(call) + 1, resource_);
    list_.products = {products.data(), products.size() - 1};
    compute_prefix_sums(call, list_.products, count_entry_products<list_type>{list_}, resource_);

    const std::size_t count = list_.products.total(call);
    term_rows_ = allocate<Index>(call, count, resource_);
    term_columns_ = allocate<Index>(call, count, resource_);
    terms_ = allocate<entry_pair<Offset>>(call, count, resource_);
    for_each_index(call, count,
                   expand_product<Index, Offset>{list_, term_rows_.data(), term_columns_.data(),
                                                 terms_.data()});
    list_.entries = list_.products = {};
  }

  resource_ptr<Space> resource_;
  list_type list_;
  buffer<Index, Space> rows_;
  /// For each product, as it was listed.
  buffer<Index, Space> term_rows_;
  buffer<Index, Space> term_columns_;
  buffer<entry_pair<Offset>, Space> terms_;
  std::optional<triplet_runs<Index, Space>> runs_;
  buffer<Offset, Space> offsets_;
  buffer<Index, Space> columns_;
};

}  // namespace cubby::detail::sparse
