// The files that a command line names. "-" is standard input or output, and pipes work too.
#pragma once

#include <cstdio>
#include <memory>
#include <string>

namespace example {

using open_file = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// Is read once, from start to end.
class input_file {
 public:
  explicit input_file(const std::string& path);

  [[nodiscard]] const std::string& name() const { return name_; }
  /// Returns fewer than `count` only at the end of the file.
  std::size_t read(void* bytes, std::size_t count);
  std::string read_all();

 private:
  std::string name_;
  open_file file_;
};

/// A regular file appears, or replaces an earlier one, only on `commit`, which syncs it to the
/// disk.
class output_file {
 public:
  explicit output_file(const std::string& path);
  output_file(const output_file&) = delete;
  output_file& operator=(const output_file&) = delete;
  ~output_file();

  void write(const void* bytes, std::size_t count);
  void commit();

 private:
  std::string name_;
  std::string target_;
  std::string temporary_;
  open_file file_{nullptr, std::fclose};
};

}  // namespace example
