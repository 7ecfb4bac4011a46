// Reads a file's banner and size line.
#pragma once

#include <cubby/sparse/detail/market/scanner.cuh>
#include <cubby/sparse/matrix_market_format.cuh>

namespace cubby::detail::sparse::market {

// In the order of the enumerators.
inline constexpr const char* format_names[] = {"coordinate", "array"};
inline constexpr const char* field_names[] = {"real", "integer", "complex", "pattern"};
inline constexpr const char* symmetry_names[] = {"general", "symmetric", "skew-symmetric",
                                                 "hermitian"};

struct file_header : market_header {
  /// A vector file lists one index an entry, and is read as one column.
  bool is_vector = false;
};

template <class Enum, std::size_t Count>
Enum keyword(scanner& in, const char* what, const char* const (&names)[Count]) {
  const std::string_view token = in.token();
  std::string word = lower_case(token);
  if (word == "double" || word == "float") word = "real";
  if (word == "unsigned-integer") word = "integer";  // As SciPy writes it.
  std::string choices;
  for (std::size_t i = 0; i < Count; ++i) {
    if (word == names[i]) return static_cast<Enum>(i);
    choices += message(i == 0 ? "" : ", ", names[i]);
  }
  in.fail("the banner's ", what, " is ", token.empty() ? "missing" : quoted(token),
          "; expected one of ", choices);
}

/// The signatures of gzip, compress, zip, bzip2, xz, Zstandard, LZ4 and 7-Zip.
inline bool is_compressed(std::string_view start) {
  for (const std::string_view signature : {"\x1f\x8b", "\x1f\x9d", "PK\3\4", "BZh", "\3757zXZ",
                                           "\x28\xb5\x2f\xfd", "\x04\x22\x4d\x18", "7z\xbc\xaf"}) {
    if (start.substr(0, signature.size()) == signature) return true;
  }
  return false;
}

inline void read_banner(scanner& in, file_header& header) {
  if (!in.next_line()) in.fail_at_end("the file is empty");
  std::string_view first = in.token();
  if (is_compressed(first)) in.fail("the file is compressed; unpack it first");
  const std::size_t percents = min(first.find_first_not_of('%'), first.size());
  const std::string_view name = percents == first.size() ? in.token() : first.substr(percents);
  if (percents == 0 || lower_case(name) != "matrixmarket") {
    in.fail("expected a banner such as '%%MatrixMarket matrix coordinate real general', found ",
            quoted(first));
  }
  static constexpr const char* object_names[] = {"matrix", "vector"};
  header.is_vector = keyword<int>(in, "object", object_names) == 1;
  header.format = keyword<market_format>(in, "format", format_names);
  header.field = keyword<market_field>(in, "field", field_names);
  header.symmetry = keyword<market_symmetry>(in, "symmetry", symmetry_names);
  in.end_line("the banner");
  if (header.field == market_field::pattern && header.format == market_format::array) {
    in.fail("an array cannot be a pattern");
  }
}

/// The entries that an array file lists: whole columns, or a lower triangle. Saturates.
inline std::size_t array_entries(const market_header& header) {
  const auto product = [](u64 a, u64 b) {
    return b != 0 && a > max_value<u64> / b ? max_value<u64> : a * b;
  };
  if (header.symmetry == market_symmetry::general) return product(header.rows, header.cols);
  const bool skips_diagonal =
      header.symmetry == market_symmetry::skew_symmetric && header.rows != 0;
  const u64 side = header.rows - (skips_diagonal ? 1 : 0);
  return side % 2 == 0 ? product(side / 2, side + 1) : product(side, side / 2 + 1);
}

/// Leaves `in` at the end of the size line.
inline file_header read_header(scanner& in) {
  file_header header;
  read_banner(in, header);
  if (!in.next_data_line()) in.fail_at_end("the file ends before its size line");
  header.rows = in.read_unsigned("the size line's row count");
  header.cols = header.is_vector ? 1 : in.read_unsigned("the size line's column count");
  header.entries = header.format == market_format::coordinate
                       ? in.read_unsigned("the size line's entry count")
                       : array_entries(header);
  in.end_line("the sizes");
  if (header.symmetry != market_symmetry::general && header.rows != header.cols) {
    in.fail("a ", symmetry_names[static_cast<int>(header.symmetry)], " matrix must be square, not ",
            header.rows, " x ", header.cols);
  }
  return header;
}

/// The value at (j, i), given the one at (i, j).
template <class T>
T mirrored(const T& value, market_symmetry symmetry) {
  return symmetry == market_symmetry::skew_symmetric ? negated(value)
         : symmetry == market_symmetry::hermitian    ? conjugate(value)
                                                     : value;
}

/// Whether `T` can hold the negative of `value`, as a skew-symmetric matrix needs.
template <class T>
bool can_negate([[maybe_unused]] const T& value) {
  if constexpr (std::is_integral_v<T>) {
    return value == 0 || is_negative(value) != is_negative(negated(value));
  } else {
    return true;
  }
}

}  // namespace cubby::detail::sparse::market
