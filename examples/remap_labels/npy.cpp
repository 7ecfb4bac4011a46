#include <algorithm>
#include <charconv>
#include <regex>
#include <vector>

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
  if (stored_.kind != 'f') return read_stored(labels, count);
  auto* integers = static_cast<std::int64_t*>(labels);
  stored_.bytes == 4 ? read_floats<float>(integers, count) : read_floats<double>(integers, count);
}

void npy_reader::read_stored(void* elements, std::size_t count) {
  auto* bytes = static_cast<char*>(elements);
  const std::size_t width = stored_.bytes;
  const std::size_t found = file_.read(bytes, count * width) / width;
  done_ += found;
  if (found != count) {
    fail("is cut short: it has " + std::to_string(done_) + " elements, but its shape is " + shape_);
  }
  for (std::size_t i = 0; big_endian_ && i < count; ++i) {
    std::reverse(bytes + i * width, bytes + (i + 1) * width);
  }
}

template <class Real>
void npy_reader::read_floats(std::int64_t* labels, std::size_t count) {
  std::vector<Real> reals(count);
  read_stored(reals.data(), count);
  for (std::size_t i = 0; i < count; ++i) {
    if (reals[i] != std::trunc(reals[i]) || reals[i] < -0x1p63 || reals[i] >= 0x1p63) {
      char digits[32] = {};
      std::to_chars(std::begin(digits), std::end(digits), reals[i]);
      fail(std::string("holds ") + digits + " at flat index " + std::to_string(done_ - count + i) +
           ", but labels must be integers that fit int64");
    }
    labels[i] = static_cast<std::int64_t>(reals[i]);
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
