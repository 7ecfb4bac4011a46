// Joins tables that are in host memory. The side with more rows may be larger than the device's
// memory, since it goes through a chunk at a time.
#pragma once

#include <cubby/relational/detail/join/column_join.cuh>
#include <cubby/relational/detail/keys/column_chunks.cuh>

namespace cubby::detail::relational {

/// The row -1 stays as it is.
template <class Row>
struct copy_shifted_row {
  const Row* from;
  Row shift;
  Row* to;

  CUBBY_HD void operator()(std::size_t i) const { to[i] = from[i] < 0 ? from[i] : from[i] + shift; }
};

template <class Row>
struct flag_row {
  const Row* rows;
  u8* flags;

  CUBBY_HD void operator()(std::size_t i) const {
    if (rows[i] >= 0) set_flag(flags + rows[i], 1);
  }
};

struct has_flag {
  const u8* flags;
  bool wanted;

  CUBBY_HD bool operator()(std::size_t row) const { return (flags[row] != 0) == wanted; }
};

template <class Row>
struct write_selected_row {
  selection_view chosen;
  Row* out;

  CUBBY_HD void operator()(std::size_t row) const {
    if (chosen.has(row)) out[chosen.place(row)] = static_cast<Row>(row);
  }
};

template <class Row, class Space>
class streamed_join {
  using rows_type = buffer<Row, Space>;
  using pairs_type = pair_buffers<Row, Space>;

 public:
  streamed_join(const call<Space>& call, const table_keys& left, const table_keys& right,
                std::size_t chunk_bytes, const resource_ptr<Space>& resource)
      : call_(call),
        resource_(resource),
        left_rows_(left.rows),
        right_rows_(right.rows),
        streams_left_(left.rows >= right.rows),
        large_(chunks_of(streams_left_ ? left : right)),
        small_(chunks_of(streams_left_ ? right : left).whole()),
        // Each chunk builds its table anew, and so is no smaller than the other side.
        chunk_bytes_(max(chunk_bytes, small_.memory.size())) {}

  [[nodiscard]] pairs_type join(join_kind kind) const {
    if (is_whole()) return with(large_.whole()).join(kind);
    if (!gives_pairs(kind)) {
      auto flags = allocate<u8>(call_, left_rows_, resource_);
      find_matches(flags.data());
      return {rows_with(flags, kind == join_kind::semi), {}};
    }
    const bool keeps_left = kind != join_kind::inner;
    std::vector<part> parts;
    for_each_chunk([&](const column_join<Row, Space>& sides, Row first) {
      parts.push_back({sides.join(keeps_left && streams_left_ ? join_kind::left : join_kind::inner),
                       streams_left_ ? first : 0, streams_left_ ? 0 : first});
    });
    if (keeps_left && !streams_left_) parts.push_back(unmatched(parts, true));
    if (kind == join_kind::outer) parts.push_back(unmatched(parts, false));
    pairs_type pairs = concatenate(parts);
    if (streams_left_) return pairs;
    pairs.probe.swap(pairs.build);
    sort_by_build_row(call_, pairs, bit_width(left_rows_));
    return {std::move(pairs.build), std::move(pairs.probe)};
  }

  void find_matches(u8* flags) const {
    if (is_whole()) return with(large_.whole()).find_matches({nullptr, flags});
    if (!streams_left_) call_.fill_bytes(flags, 0, left_rows_);
    for_each_chunk([&](const column_join<Row, Space>& sides, Row first) {
      if (streams_left_) return sides.find_matches({nullptr, flags + first});
      const rows_type matched = sides.join(join_kind::semi).probe;
      for_each_index(call_, matched.size(), flag_row<Row>{matched.data(), flags});
    });
  }

 private:
  /// Some pairs, and what their rows count from.
  struct part {
    pairs_type pairs;
    Row first_left;
    Row first_right;
  };

  [[nodiscard]] column_chunks<Space> chunks_of(const table_keys& side) const {
    return {call_, side.columns, side.rows, resource_};
  }

  [[nodiscard]] bool is_whole() const { return large_.host_bytes() <= 2 * chunk_bytes_; }

  [[nodiscard]] column_join<Row, Space> with(const column_chunk<Space>& chunk) const {
    const table_keys large{chunk.columns, chunk.rows};
    const table_keys small{small_.columns, small_.rows};
    return {call_, streams_left_ ? large : small, streams_left_ ? small : large, resource_};
  }

  template <class Visit>
  void for_each_chunk(const Visit& visit) const {
    large_.for_each([&] { return chunk_bytes_; },
                    [&](const column_chunk<Space>& chunk) {
                      visit(with(chunk), static_cast<Row>(chunk.first));
                    });
  }

  [[nodiscard]] rows_type rows_with(const buffer<u8, Space>& flags, bool wanted) const {
    selection<Space> chosen(call_, flags.size(), has_flag{flags.data(), wanted}, resource_);
    auto rows = allocate<Row>(call_, chosen.size(call_), resource_);
    for_each_index(call_, flags.size(), write_selected_row<Row>{chosen.view(), rows.data()});
    return rows;
  }

  /// The rows of one side that are in no pair, each with the row -1.
  [[nodiscard]] part unmatched(const std::vector<part>& parts, bool of_left) const {
    auto flags = allocate<u8>(call_, of_left ? left_rows_ : right_rows_, resource_);
    call_.fill_bytes(flags.data(), 0, flags.size());
    for (const part& each : parts) {
      const rows_type& rows = of_left ? each.pairs.probe : each.pairs.build;
      const Row first = of_left ? each.first_left : each.first_right;
      for_each_index(call_, rows.size(), flag_row<Row>{rows.data(), flags.data() + first});
    }
    pairs_type pairs{rows_with(flags, false), {}};
    pairs.build = allocate<Row>(call_, pairs.probe.size(), resource_);
    call_.fill_bytes(pairs.build.data(), 0xff, pairs.build.size() * sizeof(Row));
    if (!of_left) pairs.probe.swap(pairs.build);
    return {std::move(pairs), 0, 0};
  }

  [[nodiscard]] pairs_type concatenate(std::vector<part>& parts) const {
    std::size_t count = 0;
    for (const part& each : parts) count += each.pairs.probe.size();
    check_row_count<Row>(call_, count, "pairs");
    pairs_type all{allocate<Row>(call_, count, resource_), allocate<Row>(call_, count, resource_)};
    std::size_t done = 0;
    for (part& each : parts) {
      const pairs_type some = std::move(each.pairs);
      const auto copy = [&](const rows_type& from, Row shift, rows_type& to) {
        for_each_index(call_, from.size(),
                       copy_shifted_row<Row>{from.data(), shift, to.data() + done});
      };
      copy(some.probe, each.first_left, all.probe);
      copy(some.build, each.first_right, all.build);
      done += some.probe.size();
    }
    return all;
  }

  const call<Space>& call_;
  const resource_ptr<Space>& resource_;
  std::size_t left_rows_;
  std::size_t right_rows_;
  bool streams_left_;
  column_chunks<Space> large_;
  column_chunk<Space> small_;
  std::size_t chunk_bytes_;
};

}  // namespace cubby::detail::relational
