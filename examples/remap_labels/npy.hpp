// NumPy's .npy format, as far as arrays of plain numbers need it.
#pragma once

#include <cstdint>
#include <regex>
#include <string>

#include <cubby/core/detail/file.cuh>

namespace npy {

struct dtype {
  char kind;  // 'i', 'u', 'f' or 'b'.
  std::size_t bytes;

  [[nodiscard]] std::string name() const {
    return kind == 'b' ? "bool"
                       : (kind == 'f'   ? "float"
                          : kind == 'i' ? "int"
                                        : "uint") +
                             std::to_string(8 * bytes);
  }
};

struct header {
  dtype type;
  bool big_endian;
  std::string order_and_shape;  // As written, since the output keeps both.
  std::size_t count;
  std::size_t data_offset;
};

inline header parse_header(const std::string& path, std::string_view file) {
  const auto fail = [&](const std::string& why) { return std::runtime_error(path + " " + why); };
  if (file.substr(0, 2) == "PK") throw fail("is an .npz archive; save one array with numpy.save");
  if (file.size() < 12 || file.substr(0, 6) != "\x93NUMPY") throw fail("is not a .npy file");
  const std::size_t length_bytes = file[6] == 1 ? 2 : 4;
  std::uint32_t length = 0;
  std::memcpy(&length, file.data() + 8, length_bytes);
  if (length > 10'000 || 8 + length_bytes + length > file.size())
    throw fail("has a damaged header");
  const std::string text(file.substr(8 + length_bytes, length));

  const auto field = [&](const char* name, const char* value) {
    std::smatch match;
    const std::regex pattern(std::string("['\"]") + name + "['\"]\\s*:\\s*" + value);
    return std::regex_search(text, match, pattern) ? match[1].str() : std::string();
  };
  const std::string descr = field("descr", "['\"]([<>|=][iu][1248]|\\|b1)['\"]");
  const std::string order = field("fortran_order", "(True|False)");
  const std::string shape = field("shape", "(\\([0-9L, ]*\\))");
  if (order.empty() || shape.empty()) throw fail("has a damaged header");
  if (descr.empty())
    throw fail("holds " + field("descr", "([^,]*)") + ", but labels must be integers");

  header found{{descr[1], static_cast<std::size_t>(descr[2] - '0')},
               descr[0] == '>',
               "'fortran_order': " + order + ", 'shape': " + shape,
               1,
               8 + length_bytes + length};
  double exact_count = 1;
  const std::regex number("[0-9]+");
  for (std::sregex_iterator extent(shape.begin(), shape.end(), number), end; extent != end;
       ++extent) {
    exact_count *= std::strtod(extent->str().c_str(), nullptr);
  }
  const std::size_t held = (file.size() - found.data_offset) / found.type.bytes;
  if (!(exact_count <= static_cast<double>(held))) {
    throw fail("is cut short: it has " + std::to_string(held) + " elements, but its shape is " +
               shape);
  }
  found.count = static_cast<std::size_t>(exact_count);
  return found;
}

inline std::string format_header(const dtype& type, const std::string& order_and_shape) {
  std::string text = std::string("{'descr': '") + (type.bytes == 1 ? '|' : '<') + type.kind +
                     std::to_string(type.bytes) + "', " + order_and_shape + ", }";
  text.append(63 - (10 + text.size()) % 64, ' ') += '\n';
  return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(text.size() % 256) +
         static_cast<char>(text.size() / 256) + text;
}

}  // namespace npy
