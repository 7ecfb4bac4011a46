#include <algorithm>
#include <regex>

#include "npy.hpp"

npy_reader::npy_reader(const std::string& path) : file_(path) {
  const std::string header = read_header();
  const auto field = [&](const std::string& name, const char* value) {
    std::smatch match;
    std::regex_search(header, match, std::regex("['\"]" + name + "['\"]\\s*:\\s*" + value));
    return match.str(1);
  };
  const std::string descr = field("descr", "['\"]([<>|=](?:[iu][1248]|f[48]|b1))['\"]");
  order_ = field("fortran_order", "(True|False)");
  shape_ = field("shape", "(\\([0-9L, ]*\\))");
  if (order_.empty() || shape_.empty()) fail("has a damaged header");
  if (descr.empty()) fail("holds " + field("descr", "([^,]*)") + ", but labels must be integers");
  stored_ = {descr[1] == 'b' ? 'u' : descr[1], descr[2] - '0'};
  big_endian_ = descr[0] == '>';

  double size = 1;
  const std::regex digits("[0-9]+");
  for (std::sregex_iterator extent(shape_.begin(), shape_.end(), digits), end; extent != end;
       ++extent) {
    size *= std::strtod(extent->str().c_str(), nullptr);
  }
  if (!(size < 0x1p53)) fail("is cut short: no file could have the shape " + shape_);
  size_ = static_cast<std::size_t>(size);
}

void npy_reader::fail(const std::string& why) const {
  throw std::runtime_error(file_.name() + " " + why);
}

std::string npy_reader::read_header() {
  std::string start(8, '\0');
  file_.read(start.data(), start.size());
  if (start.rfind("PK", 0) == 0) fail("is an .npz archive; save one array with numpy.save");
  if (start.rfind("\x93NUMPY", 0) != 0) fail("is not a .npy file; if it is compressed, unpack it");
  std::uint32_t length = 0;
  file_.read(&length, start[6] == 1 ? 2 : 4);
  std::string header(std::min(length, 10'000U), '\0');
  if (file_.read(header.data(), header.size()) != length) fail("has a damaged header");
  return header;
}

void npy_reader::read(void* labels, std::size_t count) {
  auto* bytes = static_cast<char*>(labels);
  const std::size_t width = stored_.bytes;
  if (const std::size_t found = file_.read(bytes, count * width) / width; found != count) {
    fail("is cut short: it has " + std::to_string(done_ + found) + " elements, but its shape is " +
         shape_);
  }
  for (std::size_t i = 0; big_endian_ && i < count; ++i) {
    std::reverse(bytes + i * width, bytes + (i + 1) * width);
  }
  if (stored_.kind == 'f') {
    width == 4 ? convert_floats<float>(bytes, count) : convert_floats<double>(bytes, count);
  }
  done_ += count;
}

/// In place, and so from the end: an integer may be wider than its float.
template <class Real>
void npy_reader::convert_floats(char* bytes, std::size_t count) const {
  for (std::size_t i = count; i-- > 0;) {
    Real real = 0;
    std::memcpy(&real, bytes + i * sizeof real, sizeof real);
    if (real != std::trunc(real) || real < -0x1p63 || real >= 0x1p63) {
      fail("holds " + std::to_string(real) + " at flat index " + std::to_string(done_ + i) +
           ", but labels must be integers of at most 64 bits");
    }
    const auto label = static_cast<std::int64_t>(real);
    std::memcpy(bytes + i * sizeof label, &label, sizeof label);
  }
}

std::string npy_reader::header_for(dtype type) const {
  std::string text = std::string("{'descr': '") + (type.bytes == 1 ? '|' : '<') + type.kind +
                     std::to_string(type.bytes) + "', 'fortran_order': " + order_ +
                     ", 'shape': " + shape_ + ", }";
  text.append(63 - (10 + text.size()) % 64, ' ') += '\n';
  return std::string("\x93NUMPY\1\0", 8) + static_cast<char>(text.size() % 256) +
         static_cast<char>(text.size() / 256) + text;
}
