// Splits the long strings of a column into pieces, a thread's worth each, and copies strings so.
#pragma once

#include <cubby/core/detail/parallel/prefix_sums.cuh>
#include <cubby/relational/keys.cuh>

namespace cubby::detail::relational {

/// The bytes [first, last) of the long string `row`, which starts at the offset `begin`.
struct string_piece {
  std::size_t row;
  u64 begin;
  u32 size;
  u32 first;
  u32 last;
};

/// A long string between two offsets has the pieces from `piece_index(begin)` up to
/// `piece_index(end)`. That is at least one, and none is another string's.
CUBBY_HD inline std::size_t piece_index(u64 offset) { return offset / string_piece_bytes; }

/// Returns false if no long string has the piece `index`. `offset(i)` must not descend.
template <class Offset>
CUBBY_HD bool find_piece(std::size_t index, std::size_t rows, const Offset& offset,
                         string_piece& piece) {
  const std::size_t row = partition_point(
      std::size_t{0}, rows, [&](std::size_t i) { return piece_index(offset(i + 1)) <= index; });
  if (row == rows) return false;
  const u64 begin = offset(row);
  const u64 end = offset(row + 1);
  if (end - begin <= string_piece_bytes || piece_index(begin) > index) return false;
  const auto size = static_cast<u32>(end - begin);
  const auto first = static_cast<u32>((index - piece_index(begin)) * string_piece_bytes);
  piece = {row, begin, size, first,
           index + 1 == piece_index(end) ? size : first + string_piece_bytes};
  return true;
}

/// A worker for each string, which copies it unless it is long, and then one for each piece.
template <class Source, class Visit>
struct copy_string_or_piece {
  prefix_sums<> starts;
  Source source;
  Visit visit;
  u8* out;

  CUBBY_HD void operator()(std::size_t worker) const {
    const auto start = [&](std::size_t i) { return starts.before(i); };
    string_piece piece{};
    if (worker > starts.count) {
      if (!find_piece(worker - starts.count - 1, starts.count, start, piece)) return;
    } else {
      visit(worker, start(worker));
      const u64 size = worker < starts.count ? start(worker + 1) - start(worker) : 0;
      if (size == 0 || size > string_piece_bytes) return;
      piece = {worker, start(worker), static_cast<u32>(size), 0, static_cast<u32>(size)};
    }
    const string_key key = source[piece.row];
    const auto* text = reinterpret_cast<const u8*>(key.data());
    byte_range{text + piece.first, text + piece.last}.copy_to(out + piece.begin + piece.first);
  }
};

/// Copies `source[i]` to `out + starts.before(i)`, for each i that `starts` keeps. `bytes` is their
/// total. The same launch calls `visit(i, starts.before(i))` for each i up to `starts.count`.
template <class Space, class Source, class Visit>
void copy_strings(const call<Space>& call, const prefix_sums<>& starts, std::size_t bytes,
                  const Source& source, const Visit& visit, void* out) {
  for_each_index(call, starts.count + 1 + piece_index(bytes),
                 copy_string_or_piece<Source, Visit>{starts, source, visit, static_cast<u8*>(out)});
}

}  // namespace cubby::detail::relational
