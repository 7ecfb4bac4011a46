// Parses a file's entries in parallel chunks.
#pragma once

#include <set>

#include <cubby/sparse/detail/market/csr_builder.cuh>
#include <cubby/sparse/detail/market/header.cuh>

namespace cubby::detail::sparse::market {

template <class T, class Index, class Offset>
class reader {
  using item = entry<T, Index>;
  using arrays = csr_arrays<T, Index, host_space, Offset>;
  static constexpr std::size_t chunk_bytes = 1 << 20;
  static constexpr std::size_t max_unterminated_rows = 1 << 20;

 public:
  reader(const call<host_space>& call, std::string_view name, std::string_view text,
         const market_read_options& options)
      : call_(call),
        body_(name, text),
        header_(read_header(body_)),
        workers_(options.threads == 0 ? available_threads() : options.threads),
        chunks_(ceil_div(body_.bytes_left(), chunk_bytes)) {
    if (header_.field == market_field::complex && !is_complex<T>) {
      body_.fail("the file holds complex values; read it into a complex type");
    }
    check_limit(name, "rows", header_.rows, options.max_dimension, "max_dimension");
    check_limit(name, "columns", header_.cols, options.max_dimension, "max_dimension");
    check_limit(name, "entries", header_.entries, options.max_entries, "max_entries");
    check_dimensions<Index>(call, header_.rows, header_.cols);
    // Such a file may be truncated, which no count of entries would reveal, and its empty rows
    // could take gigabytes.
    if (header_.entries == 0 && body_.bytes_left() == 0 && header_.rows > max_unterminated_rows) {
      body_.fail("the file ends within its size line, which declares ", header_.rows,
                 " empty rows; add a line end if that is intended");
    }
  }

  [[nodiscard]] const market_header& header() const { return header_; }

  arrays read() {
    // An entry takes two bytes or more, so the file's size bounds the allocation whatever the
    // header claims.
    const std::size_t most_listed = min(header_.entries, body_.bytes_left() / 2);
    csr_builder<T, Index, Offset> builder(
        call_, header_.rows, chunks_, most_listed * (has_symmetry() ? 2 : 1),
        [this](Index row, Index column) { fail_at_overflow(row, column); });
    const std::vector<std::size_t> first_entries =
        is_array() ? count_lines() : std::vector<std::size_t>(chunks_);
    std::vector<std::vector<item>> scratch(workers_.threads());
    std::atomic<std::size_t> listed{0};
    std::atomic<u32> triangles{0};  // Bit 0: entries below the diagonal. Bit 1: above it.

    workers_.for_each_task(chunks_, [&](std::size_t chunk, std::size_t worker) {
      // A local vector avoids false sharing between neighbours in `scratch`.
      std::vector<item> entries = std::move(scratch[worker]);
      entries.clear();
      u32 seen = 0;
      listed += parse(lines_of(chunk), first_entries[chunk], [&](const item& each, const scanner&) {
        entries.push_back(each);
        if (!has_symmetry() || each.row == each.column) return;
        entries.push_back({each.column, each.row, mirrored(each.value, header_.symmetry)});
        seen |= each.row > each.column ? 1 : 2;
      });
      triangles |= seen;
      if (!builder.add_chunk(chunk, entries)) fail_on_extra_entries();
      scratch[worker] = std::move(entries);
    });
    if (listed > header_.entries) fail_on_extra_entries();
    if (listed < header_.entries) {
      body_.fail_at_end("the file ends after ", listed.load(), " of the ", header_.entries,
                        " entries that its size line declares");
    }

    arrays out = builder.build(workers_);
    if (triangles == 3 && out.values.size() != builder.size()) refuse_entries_given_twice();
    return out;
  }

 private:
  [[nodiscard]] bool is_array() const { return header_.format == market_format::array; }
  [[nodiscard]] bool has_symmetry() const { return header_.symmetry != market_symmetry::general; }
  [[nodiscard]] scanner lines_of(std::size_t chunk) const {
    return body_.lines_in(chunk * chunk_bytes, (chunk + 1) * chunk_bytes);
  }

  void check_limit(std::string_view name, const char* what, std::size_t claimed, std::size_t limit,
                   const char* option) const {
    if (claimed <= limit) return;
    call_.fail<capacity_error>(name, " declares ", claimed, " ", what, ", above the limit of ",
                               limit, "; raise market_read_options::", option,
                               " if that is intended");
  }

  static void skip_line(scanner& in) {
    while (!in.token().empty()) {
    }
  }

  /// The index of each chunk's first entry, from which an array file's positions follow.
  [[nodiscard]] std::vector<std::size_t> count_lines() const {
    std::vector<std::size_t> counts(chunks_ + 1);
    workers_.for_each_task(chunks_, [&](std::size_t chunk, std::size_t) {
      std::size_t count = 0;
      for (scanner in = lines_of(chunk); in.next_data_line(); skip_line(in)) ++count;
      counts[chunk + 1] = count;
    });
    std::partial_sum(counts.begin(), counts.end(), counts.begin());
    if (counts.back() > header_.entries) fail_on_extra_entries();
    return counts;
  }

  /// The first row that column `column` of an array lists.
  [[nodiscard]] u64 first_row_of(u64 column) const {
    return !has_symmetry() ? 0
                           : column + (header_.symmetry == market_symmetry::skew_symmetric ? 1 : 0);
  }

  /// Calls `use(entry, scanner)` for each line, and returns their number.
  template <class Use>
  std::size_t parse(scanner in, u64 first_entry, const Use& use) const {
    u64 row = first_entry;
    u64 column = 0;
    std::size_t count = 0;
    for (; in.next_data_line(); ++count, ++row) {
      if (is_array()) {
        if (count == 0) row += first_row_of(0);
        for (; row >= header_.rows; ++column) row = row - header_.rows + first_row_of(column + 1);
      } else {
        row = read_index(in, "the row", header_.rows);
        column = header_.is_vector ? 0 : read_index(in, "the column", header_.cols);
      }
      const T value = read_value(in);
      in.end_line(header_.field == market_field::pattern ? "a pattern entry" : "the entry's value");
      if (header_.symmetry == market_symmetry::skew_symmetric) check_skew(in, row == column, value);
      if (is_array() && is_plain_zero(value)) continue;
      use(item{static_cast<Index>(row), static_cast<Index>(column), value}, in);
    }
    return count;
  }

  static u64 read_index(scanner& in, const char* what, u64 size) {
    const u64 index = in.read_unsigned(what);
    if (index - 1 >= size) in.fail(what, " is ", index, ", outside 1 to ", size);
    return index - 1;
  }

  T read_value(scanner& in) const {
    if (header_.field == market_field::pattern) return one<T>();
    if constexpr (std::is_integral_v<T>) {
      return in.number<T>("the value");
    } else if constexpr (is_complex<T>) {
      const auto re = in.number<real_of<T>>("the value");
      const bool has_im = header_.field == market_field::complex;
      return from_compute<T>({re, has_im ? in.number<real_of<T>>("the imaginary part") : 0});
    } else {
      const auto wide = in.number<real_of<T>>("the value");
      const T value = from_compute<T>(wide);
      if (is_half<T> && std::isinf(to_compute(value)) && !std::isinf(wide)) {
        in.fail("the value ", wide, " is too large for the value type");
      }
      return value;
    }
  }

  /// A negative zero is kept, so that it survives a round trip.
  static bool is_plain_zero(const T& value) {
    const uninitialized<T> zero{};
    return std::memcmp(copy_bits<uninitialized<T>>(value).bytes, zero.bytes, sizeof(T)) == 0;
  }

  static void check_skew(const scanner& in, bool on_diagonal, const T& value) {
    if (is_zero(to_compute(value))) return;
    if (on_diagonal) in.fail("a skew-symmetric matrix cannot have a non-zero diagonal entry");
    if constexpr (std::is_integral_v<T>) {
      if (!can_negate(value)) in.fail("the value type cannot hold the negative of ", +value);
    }
  }

  [[noreturn]] void fail_on_extra_entries() const {
    scanner in = body_;
    for (std::size_t i = 0; in.next_data_line() && i < header_.entries; ++i) skip_line(in);
    in.fail("there are more entries than the ", header_.entries, " that the size line declares");
  }

  /// Names the last line that adds to the position.
  [[noreturn]] void fail_at_overflow(Index row, Index column) const {
    scanner last = body_;
    parse(body_, 0, [&](const item& each, const scanner& in) {
      if ((each.row == row && each.column == column) ||
          (has_symmetry() && each.row == column && each.column == row))
        last = in;
    });
    last.fail("the sum of the entries at (", row + 1, ", ", column + 1,
              ") is too large for the value type");
  }

  /// Mirroring both (i, j) and (j, i) would double them, which the writer may not have meant.
  void refuse_entries_given_twice() const {
    std::set<std::pair<Index, Index>> seen;
    parse(body_, 0, [&](const item& each, const scanner& in) {
      if (each.row != each.column && seen.count({each.column, each.row}) != 0) {
        in.fail("(", each.row + 1, ", ", each.column + 1,
                ") and its mirror image are both listed; list one "
                "triangle, or declare the matrix general");
      }
      seen.emplace(each.row, each.column);
    });
  }

  const call<host_space>& call_;
  scanner body_;
  file_header header_;
  executor workers_;
  std::size_t chunks_;
};

}  // namespace cubby::detail::sparse::market
