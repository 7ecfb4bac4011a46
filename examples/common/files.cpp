#include <cerrno>
#include <filesystem>
#include <stdexcept>
#include <system_error>

#include <fnmatch.h>
#include <unistd.h>

#include "files.hpp"

namespace example {
namespace {

namespace fs = std::filesystem;

bool has_compressed_name(const fs::path& path) {
  const char* pattern = "*.@(7z|bgz|br|bz2|gz|gzip|lz|lz4|lzma|lzo|npz|rar|tgz|xz|z|zip|zst|zstd)";
  return fnmatch(pattern, path.c_str(), FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

[[noreturn]] void fail(const std::string& action, const std::string& name, int code = errno) {
  throw std::system_error(code, std::generic_category(), "cannot " + action + " '" + name + "'");
}

/// The links under /proc, which /dev/stdout and /dev/fd lead to, stand for files that are open.
bool is_descriptor(const fs::path& path) { return path.string().rfind("/proc/", 0) == 0; }

fs::path follow_links(const fs::path& path) {
  const fs::path folder = fs::weakly_canonical(fs::absolute(path).parent_path());
  if (is_descriptor(folder) || !fs::is_symlink(path)) return folder / path.filename();
  return follow_links(folder / fs::read_symlink(path));
}

/// Whether the file is on the disk, as far as its file system can sync at all.
bool sync_to_disk(const open_file& file) {
  return fsync(fileno(file.get())) == 0 || errno == EINVAL;
}

/// Makes a rename last. A folder that may be written but not read cannot be synced.
void sync_folder(const fs::path& path) {
  const open_file folder(std::fopen(path.c_str(), "r"), std::fclose);
  if (folder ? !sync_to_disk(folder) : errno != EACCES) fail("sync", path);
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

output_file::output_file(const std::string& path) : name_(path == "-" ? "/dev/stdout" : path) {
  const fs::file_status status = fs::status(name_);  // Throws for a loop of links.
  const bool exists = fs::exists(status);
  const fs::path target = follow_links(name_);
  if (fs::is_symlink(target) && target.parent_path() == fs::weakly_canonical("/proc/self/fd")) {
    // Opening it again would lose the position that it shares with the shell.
    file_.reset(fdopen(dup(std::stoi(target.filename())), "wb"));
  } else if (exists && (is_descriptor(target) || !fs::is_regular_file(status))) {
    file_.reset(std::fopen(name_.c_str(), "ab"));
  } else if (has_compressed_name(name_) || has_compressed_name(target)) {
    throw std::runtime_error("cannot write '" + name_ +
                             "': the name is that of a compressed file; write a plain file, or "
                             "write to a pipe that compresses it");
  } else if (!exists || access(name_.c_str(), W_OK) == 0) {
    target_ = target;
    temporary_ = target_ + ".part" + std::to_string(getpid());
    file_.reset(std::fopen(temporary_.c_str(), "wbx"));
    std::error_code ignored;  // Not every file system has permissions.
    if (file_ && exists) fs::permissions(temporary_, status.permissions(), ignored);
  }
  if (!file_) fail("write", name_);
}

output_file::~output_file() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void output_file::write(const void* bytes, std::size_t count) {
  if (std::fwrite(bytes, 1, count, file_.get()) != count) fail("write", name_);
}

void output_file::commit() {
  const bool replaces = !temporary_.empty();
  if (std::fflush(file_.get()) != 0 || (replaces && !sync_to_disk(file_)) ||
      std::fclose(file_.release()) != 0) {
    fail("write", name_);
  }
  if (!replaces) return;
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) fail("write", name_);
  temporary_.clear();
  sync_folder(fs::path(target_).parent_path());
}

}  // namespace example
