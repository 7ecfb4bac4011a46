#include <cerrno>
#include <system_error>

#include <unistd.h>

#include "files.hpp"

namespace example {
namespace {

[[noreturn]] void fail(const std::string& action, const std::string& name) {
  const int code = errno;
  throw std::system_error(code, std::generic_category(), "cannot " + action + " '" + name + "'");
}

}  // namespace

input_file::input_file(const std::string& path)
    : name_(path == "-" ? "standard input" : path),
      file_(path == "-" ? fdopen(dup(STDIN_FILENO), "rb") : std::fopen(path.c_str(), "rb"),
            std::fclose) {
  if (!file_) fail("open", name_);
}

std::size_t input_file::read(void* bytes, std::size_t count) {
  count = std::fread(bytes, 1, count, file_.get());
  if (std::ferror(file_.get()) != 0) fail("read", name_);
  return count;
}

std::string input_file::read_all() {
  std::string bytes;
  char block[1 << 16];
  while (const std::size_t count = read(block, sizeof block)) bytes.append(block, count);
  return bytes;
}

}  // namespace example
