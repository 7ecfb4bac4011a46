// An input file that a command line names. "-" is standard input, and pipes work too.
#pragma once

#include <cstdio>
#include <memory>
#include <string>

namespace example {

/// A file that is read once, from start to end.
class input_file {
 public:
  explicit input_file(const std::string& path);

  [[nodiscard]] const std::string& name() const { return name_; }
  /// Returns fewer than `count` only at the end of the file.
  std::size_t read(void* bytes, std::size_t count);
  std::string read_all();

 private:
  std::string name_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

}  // namespace example
