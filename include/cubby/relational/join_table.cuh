/// `join_table`, and its view for kernels.
#pragma once

#include <cubby/relational/detail/join/dispatch.cuh>

namespace cubby {

/// The build rows of one key at a time, in a user's kernel or host loop. It is a multimap from keys
/// to rows.
template <class K, class Space = device_space, class Row = std::int32_t>
class join_table_view {
  using table_type = detail::hashing::table_ref<K, Row, Space, hash<K>, equal_to<K>>;

 public:
  /// The number of build rows that have this key.
  [[nodiscard]] CUBBY_HD Row count(const K& key) const { return range_of(key).count; }

  /// Calls `visit(row)` for each build row that has this key, in ascending order.
  template <class Visit>
  CUBBY_HD void for_each_row(const K& key, Visit&& visit) const {
    const detail::relational::row_range<Row> range = range_of(key);
    for (Row i = 0; i < range.count; ++i)
      detail::invoke_in(Space{}, visit, rows_.at(range.first + i));
  }

 private:
  friend struct detail::access;
  join_table_view(const table_type& table, const detail::relational::build_rows<Row>& rows)
      : table_(table), rows_(rows) {}

  [[nodiscard]] CUBBY_HD detail::relational::row_range<Row> range_of(const K& key) const {
    detail::check_accessible<Space>();
    const auto where = table_.template find<detail::hashing::concurrent_writes::none>(key);
    return rows_.range_of(where.found() ? table_.value_at(where) : detail::relational::no_id<Row>);
  }

  table_type table_;
  detail::relational::build_rows<Row> rows_;
};

/// The build side of a join. It is built once, and may then be probed from any threads and streams
/// at once.
///
/// In every call the keys are a contiguous range or an `iterator_range` of exactly `K`, or are
/// `strings`, `nullable` or `key_columns`. They may repeat on either side, and a row with a null
/// matches nothing. A side or a returned result with more rows than `Row` can count throws
/// `capacity_error` before its memory is taken. A probe needs up to 12 bytes of scratch for each of
/// its rows, or 16 with 64-bit rows, and a graph holds that as its own memory.
///
/// @tparam K The keys' element type. That is `string_key` for `strings`, and a `composite_key` of
///     the columns' types for `key_columns`.
/// @tparam Row The type of row numbers: a signed integer of 32 or 64 bits.
template <class K, class Space = device_space, class Row = std::int32_t>
class join_table {
  static_assert(detail::require_copyable<K>() && detail::require_space<Space>());
  using call_type = detail::relational::join_call<K, Row, Space>;
  using kind = join_kind;

 public:
  /// The template arguments, and what `view` returns.
  using key_type = K;
  using space_type = Space;
  using row_type = Row;
  using view_type = join_table_view<K, Space, Row>;

  /// Builds the table, and waits until it is ready. It keeps its own copy of what it needs.
  ///
  /// @param build_keys A key for each build row, in any form that the class takes.
  /// @throws capacity_error If `Row` cannot count the rows. With 32 bits, wide keys are also
  ///     limited to nearly 2^30 distinct ones.
  template <class Keys, detail::only_if<!std::is_same_v<Keys, join_table>> = 0>
  explicit join_table(const Keys& build_keys, cuda::stream_ref stream = cudaStream_t{})
      : join_table(build_keys, resource_ptr<Space>{}, stream) {}

  /// The same with memory from `resource`.
  template <class Keys>
  join_table(const Keys& build_keys, const resource_ptr<Space>& resource,
             cuda::stream_ref stream = cudaStream_t{})
      : memory_(detail::relational::build_join<K, Row, Space>(build_keys, resource, stream)) {}

  /// Finds each pair of a probe row and a build row with equal keys.
  ///
  /// @param probe_keys A key for each probe row, in any form that the class takes.
  /// @return The pairs, in ascending order of probe row and then of build row.
  /// @throws capacity_error If `Row` cannot count the probe rows or the pairs.
  template <class Keys>
  [[nodiscard]] row_pairs<Row, Space> inner_join(const Keys& probe_keys,
                                                 cuda::stream_ref stream = cudaStream_t{}) const {
    return call_type(memory_, {"cubby::join_table::inner_join", stream}, kind::inner)
        .join(probe_keys);
  }

  /// Does what `inner_join` does, and also pairs each probe row that has no match with the build
  /// row -1.
  template <class Keys>
  [[nodiscard]] row_pairs<Row, Space> left_join(const Keys& probe_keys,
                                                cuda::stream_ref stream = cudaStream_t{}) const {
    return call_type(memory_, {"cubby::join_table::left_join", stream}, kind::left)
        .join(probe_keys);
  }

  /// Gives the pairs of `left_join`, and then each build row that has no match, in ascending order
  /// and with the probe row -1.
  template <class Keys>
  [[nodiscard]] row_pairs<Row, Space> outer_join(const Keys& probe_keys,
                                                 cuda::stream_ref stream = cudaStream_t{}) const {
    return call_type(memory_, {"cubby::join_table::outer_join", stream}, kind::outer)
        .join(probe_keys);
  }

  /// Returns the probe rows that have a match, in ascending order.
  template <class Keys>
  [[nodiscard]] buffer<Row, Space> semi_join(const Keys& probe_keys,
                                             cuda::stream_ref stream = cudaStream_t{}) const {
    return call_type(memory_, {"cubby::join_table::semi_join", stream}, kind::semi)
        .join(probe_keys)
        .probe_rows();
  }

  /// Returns the probe rows that have no match, in ascending order.
  template <class Keys>
  [[nodiscard]] buffer<Row, Space> anti_join(const Keys& probe_keys,
                                             cuda::stream_ref stream = cudaStream_t{}) const {
    return call_type(memory_, {"cubby::join_table::anti_join", stream}, kind::anti)
        .join(probe_keys)
        .probe_rows();
  }

  /// Returns the number of pairs in the inner join, even if `Row` cannot count them.
  template <class Keys>
  [[nodiscard]] std::size_t count(const Keys& probe_keys,
                                  cuda::stream_ref stream = cudaStream_t{}) const {
    return call_type(memory_, {"cubby::join_table::count", stream}, kind::inner).count(probe_keys);
  }

  /// Queues `inner_join`, and writes as many of its pairs as there is room for. Can be captured.
  ///
  /// @param probe_rows,build_rows Ranges of `Row` to write to, of one length.
  /// @param needed A range of one `std::size_t`, which receives the result's size. If that is more
  ///     than their length, the rest was left out.
  template <class Keys, class ProbeRows, class BuildRows, class Size>
  void inner_join_async(Keys&& probe_keys, ProbeRows&& probe_rows, BuildRows&& build_rows,
                        Size&& needed, cuda::stream_ref stream = cudaStream_t{}) const {
    call_type(memory_, {"cubby::join_table::inner_join_async", stream, detail::async}, kind::inner)
        .join_async(std::forward<Keys>(probe_keys), std::forward<ProbeRows>(probe_rows),
                    std::forward<BuildRows>(build_rows), std::forward<Size>(needed));
  }

  /// Queues `left_join`, with the arguments of `inner_join_async`.
  template <class Keys, class ProbeRows, class BuildRows, class Size>
  void left_join_async(Keys&& probe_keys, ProbeRows&& probe_rows, BuildRows&& build_rows,
                       Size&& needed, cuda::stream_ref stream = cudaStream_t{}) const {
    call_type(memory_, {"cubby::join_table::left_join_async", stream, detail::async}, kind::left)
        .join_async(std::forward<Keys>(probe_keys), std::forward<ProbeRows>(probe_rows),
                    std::forward<BuildRows>(build_rows), std::forward<Size>(needed));
  }

  /// Queues `semi_join`, with `probe_rows` and `needed` as for `inner_join_async`.
  template <class Keys, class ProbeRows, class Size>
  void semi_join_async(Keys&& probe_keys, ProbeRows&& probe_rows, Size&& needed,
                       cuda::stream_ref stream = cudaStream_t{}) const {
    call_type(memory_, {"cubby::join_table::semi_join_async", stream, detail::async}, kind::semi)
        .join_async(std::forward<Keys>(probe_keys), std::forward<ProbeRows>(probe_rows), nullptr,
                    std::forward<Size>(needed));
  }

  /// Queues `anti_join`, with `probe_rows` and `needed` as for `inner_join_async`.
  template <class Keys, class ProbeRows, class Size>
  void anti_join_async(Keys&& probe_keys, ProbeRows&& probe_rows, Size&& needed,
                       cuda::stream_ref stream = cudaStream_t{}) const {
    call_type(memory_, {"cubby::join_table::anti_join_async", stream, detail::async}, kind::anti)
        .join_async(std::forward<Keys>(probe_keys), std::forward<ProbeRows>(probe_rows), nullptr,
                    std::forward<Size>(needed));
  }

  /// Writes the number of pairs in the inner join without waiting. Can be captured.
  ///
  /// @param count A range of one `std::size_t`.
  template <class Keys, class Size>
  void count_async(Keys&& probe_keys, Size&& count,
                   cuda::stream_ref stream = cudaStream_t{}) const {
    call_type(memory_, {"cubby::join_table::count_async", stream, detail::async}, kind::inner)
        .join_async(std::forward<Keys>(probe_keys), span<Row, Space>{}, nullptr,
                    std::forward<Size>(count));
  }

  /// For single-key calls in a user's kernel. A temporary has no view.
  [[nodiscard]] view_type view() const& {
    return detail::access::make<view_type>(memory_.owner().get(), memory_.side().rows);
  }
  void view() const&& = delete;

  /// The number of build rows.
  [[nodiscard]] std::size_t size() const { return memory_.size(); }
  /// The resource that the memory came from, and its device; -1 in the host space.
  [[nodiscard]] resource_ptr<Space> resource() const { return memory_.owner().bytes().resource(); }
  [[nodiscard]] int device() const { return memory_.owner().bytes().device(); }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept { memory_.set_stream(stream); }

 private:
  detail::relational::join_build<K, Row, Space> memory_;
};

}  // namespace cubby
