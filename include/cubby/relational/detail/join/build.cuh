// Builds a join's table: from each distinct key to its one row, or else to its list of rows.
#pragma once

#include <cubby/hash/detail/cardinality.cuh>
#include <cubby/hash/detail/table_owner.cuh>
#include <cubby/relational/detail/index/long_strings.cuh>
#include <cubby/relational/detail/index/own_strings.cuh>
#include <cubby/relational/detail/index/row_lists.cuh>

namespace cubby::detail::relational {

/// The positions of one key's rows in `build_rows`.
template <class Row>
struct row_range {
  Row first;
  Row count;
};

/// Maps the table's values to build rows. A value indexes the CSR row lists, or is itself the row
/// if the keys are unique.
template <class Row>
struct build_rows : row_lists_view<Row> {
  [[nodiscard]] CUBBY_HD bool are_unique() const { return this->starts == nullptr; }

  [[nodiscard]] CUBBY_HD row_range<Row> range_of(Row value) const {
    if (value == no_id<Row>) return {value, 0};
    if (are_unique()) return {value, 1};
    return {this->starts[value], this->starts[value + 1] - this->starts[value]};
  }

  [[nodiscard]] CUBBY_HD Row at(Row position) const {
    return are_unique() ? position : this->rows[position];
  }
};

/// What a probe needs of the build side, beside the values that it has found.
template <class Row>
struct build_side {
  template <class Space>
  static build_side of(const row_lists<Row, Space>& lists, std::size_t size) {
    return {{lists.view()}, size, max(lists.starts.size(), 1) - 1, lists.rows.size()};
  }

  build_rows<Row> rows;
  std::size_t size;
  std::size_t lists;
  std::size_t listed_rows;
};

/// A batch whose values are the row numbers: `numbers`, or else the positions.
template <class Batch, class Row>
struct keys_with_rows : Batch {
  const Row* numbers;

  [[nodiscard]] CUBBY_HD Row value(std::size_t i) const {
    return numbers == nullptr ? static_cast<Row>(i) : numbers[i];
  }
};

template <class Row>
struct renumber_row {
  const Row* numbers;
  Row* rows;

  CUBBY_HD void operator()(std::size_t i) const { rows[i] = numbers[rows[i]]; }
};

template <class Batch>
struct key_sort_key {
  Batch batch;

  CUBBY_HD auto operator()(std::size_t i) const { return hashing::key_bits(batch.key(i)); }
};

/// A batch with the key of each row list, whose value is the list's index.
template <class K, class Word, class Row>
struct list_keys_batch {
  const Word* words;
  const Row* starts;
  std::size_t count;

  [[nodiscard]] CUBBY_HD std::size_t size() const { return count; }
  [[nodiscard]] static CUBBY_HD bool has(std::size_t) { return true; }
  [[nodiscard]] CUBBY_HD K key(std::size_t group) const {
    return copy_bits<K>(words[starts[group]]);
  }
  [[nodiscard]] static CUBBY_HD Row value(std::size_t group) { return static_cast<Row>(group); }
};

template <class K, class Row, class Space>
class join_build {
  using owner_type = hashing::table_owner<K, Row, Space, hash<K>, equal_to<K>>;

 public:
  /// Builds the table, and synchronises. If the batch has only some of a side's rows, `numbers` has
  /// their row numbers, ascending.
  template <class Batch>
  join_build(const call<Space>& call, const Batch& batch, const resource_ptr<Space>& resource,
             const Row* numbers = nullptr)
      : owner_(build(call, batch, numbers, resource)),
        size_(batch.size()),
        holds_long_strings_(may_have_long_strings(batch)) {
    if (numbers != nullptr)
      for_each_index(call, lists_.rows.size(), renumber_row<Row>{numbers, lists_.rows.data()});
    if constexpr (key_parts<K>::has_strings)
      bad_string_ = allocate_zeroed<atomic_minimum>(call, resource);
    call.wait();
  }

  [[nodiscard]] const owner_type& owner() const { return owner_; }
  [[nodiscard]] build_side<Row> side() const { return build_side<Row>::of(lists_, size_); }
  [[nodiscard]] row_lists<Row, Space> take_lists() { return std::move(lists_); }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool holds_long_strings() const { return holds_long_strings_; }

  /// Where `_async` probes record a string with bad offsets. Null if the keys have no strings.
  [[nodiscard]] atomic_minimum* bad_string() const {
    return const_cast<atomic_minimum*>(bad_string_.data());
  }

  void set_stream(cuda::stream_ref stream) noexcept {
    owner_.set_stream(stream);
    set_streams<Space>(stream, lists_.starts, lists_.rows, strings_, bad_string_);
  }

 private:
  /// Packed keys that may be unique are inserted with their rows, and that table is kept if they
  /// are. Otherwise the rows are grouped: by sorting packed keys that have no nulls, or by dense
  /// ids.
  template <class Batch>
  owner_type build(const call<Space>& call, const Batch& batch, [[maybe_unused]] const Row* numbers,
                   const resource_ptr<Space>& resource) {
    if constexpr (owner_type::table_type::packed) {
      if (const std::size_t rows = row_count_if_maybe_unique(call, batch, resource);
          rows != repeated) {
        owner_type unique =
            make_table(call, keys_with_rows<Batch, Row>{batch, numbers}, rows, resource);
        if (unique.counters(call).size() == rows) return unique;
      }
    }
    if constexpr (owner_type::table_type::packed && !Batch::is_masked) {
      const auto words =
          lists_.sort(call, batch.size(), key_sort_key<Batch>{batch}, 8 * sizeof(K), resource);
      const list_keys_batch<K, value_of<decltype(words)>, Row> groups{
          words.data(), lists_.starts.data(), lists_.starts.size() - 1};
      return make_table(call, groups, groups.size(), resource);
    } else {
      id_table_owner<K, Row, Space> index(call, min(batch.size(), first_chunk_rows), resource);
      auto ids = allocate<Row>(call, batch.size(), resource);
      const std::size_t groups = index.insert(call, 0, batch, ids.data());
      if constexpr (key_parts<K>::has_strings) strings_ = own_strings(call, index, 0, groups);
      lists_.sort_by_id(call, ids, groups, resource);
      return index.take_owner();
    }
  }

  static constexpr std::size_t repeated = max_value<std::size_t>;

  /// The number of non-null rows, or `repeated` if a HyperLogLog estimate shows duplicate keys.
  template <class Batch>
  static std::size_t row_count_if_maybe_unique(const call<Space>& call, const Batch& batch,
                                               const resource_ptr<Space>& resource) {
    if (!Batch::is_masked && batch.size() < min_sketched_rows) return batch.size();
    const hashing::cardinality_sketch sketch =
        hashing::sketch_cardinality(call, typename owner_type::table_type{}, true, batch, resource);
    return sketch.distinct().upper == sketch.items ? sketch.items : repeated;
  }

  template <class Batch>
  static owner_type make_table(const call<Space>& call, const Batch& batch, std::size_t entries,
                               const resource_ptr<Space>& resource) {
    owner_type made(call, entries, 0.5, {}, {}, resource);
    hashing::bulk_insert(call, made.get(), batch, hashing::keep_existing{}, made.workspace());
    return made;
  }

  // `owner_`'s initialiser fills these in, so they must be declared before it.
  row_lists<Row, Space> lists_;
  buffer<u8, Space> strings_;
  owner_type owner_;
  std::size_t size_;
  bool holds_long_strings_;
  buffer<atomic_minimum, Space> bad_string_;
};

}  // namespace cubby::detail::relational
