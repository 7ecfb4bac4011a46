// Reads a whole file, and replaces a file atomically.
#pragma once

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <system_error>

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cubby/core/detail/io/text.cuh>
#include <cubby/core/error.cuh>

namespace cubby::detail {

[[noreturn]] inline void throw_io_error(const char* action, const std::string& path,
                                        int code = errno) {
  throw io_error(
      message("cubby: cannot ", action, " '", path, "': ", std::generic_category().message(code)));
}

struct file_closer {
  void operator()(std::FILE* file) const noexcept { static_cast<void>(std::fclose(file)); }
};
using open_file = std::unique_ptr<std::FILE, file_closer>;

/// A file's bytes: mapped if it is a regular file, and read if it is a pipe.
class file_contents {
 public:
  explicit file_contents(const std::string& path) {
    const open_file file(std::fopen(path.c_str(), "rbe"));
    struct stat status{};
    if (!file || fstat(fileno(file.get()), &status) != 0) throw_io_error("open", path);
    if (S_ISREG(status.st_mode) && status.st_size > 0) {
      const auto size = static_cast<std::size_t>(status.st_size);
      void* mapped = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(file.get()), 0);
      if (mapped != MAP_FAILED) {
        mapped_ = {static_cast<const char*>(mapped), size};
        return;
      }
    }
    char block[1 << 16];
    while (std::feof(file.get()) == 0) {
      const std::size_t count = std::fread(block, 1, sizeof block, file.get());
      if (std::ferror(file.get()) != 0) throw_io_error("read", path);
      read_.append(block, count);
    }
  }
  file_contents(const file_contents&) = delete;
  file_contents& operator=(const file_contents&) = delete;
  ~file_contents() {
    if (!mapped_.empty()) munmap(const_cast<char*>(mapped_.data()), mapped_.size());
  }

  [[nodiscard]] std::string_view bytes() const { return mapped_.empty() ? read_ : mapped_; }

 private:
  std::string_view mapped_;
  std::string read_;
};

/// Whether the extension is that of a compressed file.
inline bool has_compressed_suffix(const std::string& path) {
  const std::string suffix = lower_case(path.substr(min(path.rfind('.'), path.size())));
  for (const char* each : {".7z", ".bgz", ".br", ".bz2", ".gz", ".gzip", ".lz", ".lz4", ".lzma",
                           ".lzo", ".npz", ".rar", ".tgz", ".xz", ".z", ".zip", ".zst", ".zstd"}) {
    if (suffix == each) return true;
  }
  return false;
}

/// A name in a folder whose own path has no symbolic links.
struct directory_entry {
  std::string folder;
  std::string name;

  [[nodiscard]] std::string path() const { return folder + "/" + name; }
  /// The links under /proc, which /dev/stdout and /dev/fd lead to, stand for files that are open.
  [[nodiscard]] bool is_descriptor() const { return folder.rfind("/proc/", 0) == 0; }
};

inline std::string real_path(const std::string& path) {
  char real[PATH_MAX];
  return realpath(path.c_str(), real) != nullptr ? real : "";
}

/// Follows symbolic links to a file, a name that is not yet taken, or a descriptor.
inline directory_entry follow_links(const std::string& path) {
  std::string next = path;
  for (int links = 0; links < 40; ++links) {
    const std::size_t name = next.rfind('/') + 1;
    directory_entry entry{real_path(next.substr(0, name) + "."), next.substr(name)};
    if (entry.folder.empty()) throw_io_error("write", path);
    char target[PATH_MAX];
    const ssize_t length = readlink(next.c_str(), target, sizeof target);
    if (length <= 0 || entry.is_descriptor()) return entry;
    next = (target[0] == '/' ? "" : entry.folder + "/") + std::string(target, target + length);
  }
  throw_io_error("write", path, ELOOP);
}

/// `fsync`, which also succeeds on a file system that does not support it.
inline bool sync_to_disk(int descriptor) { return fsync(descriptor) == 0 || errno == EINVAL; }

/// Makes a rename durable. A folder without read permission cannot be synced, and is skipped.
inline void sync_folder(const std::string& path) {
  const open_file folder(std::fopen(path.c_str(), "re"));
  if (folder ? !sync_to_disk(fileno(folder.get())) : errno != EACCES) throw_io_error("sync", path);
}

/// Writes a regular file to a temporary in the same folder, which `commit` syncs and renames over
/// the target. Pipes, devices and open descriptors are written directly.
class file_writer {
 public:
  explicit file_writer(const std::string& path) : path_(path) {
    const directory_entry entry = follow_links(path);
    struct stat status{};
    const bool exists = stat(path.c_str(), &status) == 0;
    if (exists && !S_ISDIR(status.st_mode) && entry.folder == real_path("/proc/self/fd")) {
      // Reopening it would lose the file offset that it shares with the shell.
      const int copy = fcntl(std::stoi(entry.name), F_DUPFD_CLOEXEC, 0);
      file_.reset(fdopen(copy, "wb"));
      if (!file_ && copy >= 0) close(copy);
    } else if (exists && (entry.is_descriptor() || !S_ISREG(status.st_mode))) {
      file_.reset(std::fopen(path.c_str(), S_ISREG(status.st_mode) ? "abe" : "wbe"));
    } else if (has_compressed_suffix(path) || has_compressed_suffix(entry.name)) {
      throw io_error(message("cubby: cannot write '", path,
                             "': the name is that of a compressed file; write a plain file, or "
                             "write to a pipe that compresses it"));
    } else if (!exists || ::access(path.c_str(), W_OK) == 0) {
      target_ = entry;
      for (int attempt = 0; !file_ && attempt < 1000 && (attempt == 0 || errno == EEXIST);
           ++attempt) {
        temporary_ = message(target_.path(), ".part", attempt);
        file_.reset(std::fopen(temporary_.c_str(), "wbxe"));
      }
      if (file_ && exists) fchmod(fileno(file_.get()), status.st_mode & 0777);
    }
    if (!file_) throw_io_error("write", path);
  }
  file_writer(const file_writer&) = delete;
  file_writer& operator=(const file_writer&) = delete;
  ~file_writer() {
    if (!temporary_.empty()) static_cast<void>(std::remove(temporary_.c_str()));
  }

  void write(std::string_view bytes) {
    if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size())
      throw_io_error("write", path_);
  }

  void commit() {
    const bool replaces = !temporary_.empty();
    if (std::fflush(file_.get()) != 0 || (replaces && !sync_to_disk(fileno(file_.get()))) ||
        std::fclose(file_.release()) != 0)
      throw_io_error("write", path_);
    if (!replaces) return;
    if (std::rename(temporary_.c_str(), target_.path().c_str()) != 0)
      throw_io_error("write", path_);
    temporary_.clear();
    sync_folder(target_.folder);
  }

 private:
  std::string path_;
  directory_entry target_;
  std::string temporary_;
  open_file file_;
};

}  // namespace cubby::detail
