// cubby's calls with their types chosen at run time. Nothing here knows of Python.
//
// The Python layer has already checked types and devices, and unless a function says otherwise has
// made its arrays contiguous.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace binding {

inline constexpr int host = -1;

/// Where a call runs.
struct place {
  int device = host;
  std::uintptr_t stream = 0;
  /// Keeps the stream alive for results, which are freed on it.
  std::shared_ptr<void> stream_owner;
};

using extents = std::vector<std::int64_t>;

struct array {
  void* data = nullptr;
  /// NumPy's name for the element type.
  std::string dtype;
  extents shape;
  /// In elements.
  extents strides;
  int device = host;
  bool writable = true;
  std::shared_ptr<void> owner;

  [[nodiscard]] std::size_t size() const {
    return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies<>());
  }
};

struct dtype_info {
  std::uint8_t dlpack_code;
  std::uint8_t bytes;
};

const std::map<std::string, dtype_info>& dtypes();

bool gpu_available();
int current_gpu();
void release_memory();

/// `strides` must leave no gaps.
array empty(const extents& shape, const extents& strides, const std::string& dtype,
            const place& at);

/// Takes any strides within one device, and equal strides without gaps between two.
void copy(const array& from, const array& to, const place& at);

/// Treats labels and values as bits. `keys` and `values` are in host memory. Without `fill` or
/// `keep`, returns the place of the first missing label, if there is one, and writes nothing.
std::optional<std::size_t> remap(const array& labels, const array& keys, const array& values,
                                 const array& out, std::optional<std::uint64_t> fill, bool keep,
                                 const place& at);

/// `out` has the labels' type. Returns the distinct labels.
array renumber(const array& labels, const array& out, bool keep_zero, const place& at);

/// Row offsets, column indices and values.
using csr_arrays = std::tuple<array, array, array>;

struct scaled_matrix {
  /// One value of the matrix's type, in host memory.
  array factor;
  csr_arrays arrays;
  /// Whether to check offsets and column ranges too. geam itself checks only the order in rows.
  bool validate;
};

/// Returns new arrays, or the used part of `room`, which must hold the entries of both matrices.
using geam_function = csr_arrays(std::size_t columns, const scaled_matrix& a,
                                 const scaled_matrix& b, const std::optional<csr_arrays>& room,
                                 const place& at);
geam_function geam_real, geam_complex, geam_integer;

class hash_map {
 public:
  enum class on_existing : std::uint8_t { keep, replace, sum, min, max };

  static std::unique_ptr<hash_map> make(const std::string& key_dtype,
                                        const std::string& value_dtype,
                                        std::size_t expected_entries, int device);
  virtual ~hash_map() = default;

  virtual std::size_t insert(const array& keys, const array& values, on_existing rule,
                             const place& at) = 0;
  virtual void lookup(const array& keys, const array& out, const array& found,
                      std::uint64_t missing, const place& at) const = 0;
  virtual std::size_t erase(const array& keys, const place& at) = 0;
  [[nodiscard]] virtual std::pair<array, array> items(const place& at) const = 0;
  [[nodiscard]] virtual std::size_t size() const = 0;
  virtual void reserve(std::size_t entries) = 0;
  virtual void clear() = 0;
};

/// Takes arrays in host memory on any device.
class embedding_store {
 public:
  enum class write_kind : std::uint8_t { insert, update, accumulate };
  using counts = std::map<std::string, std::uint64_t>;

  /// `default_row` is in host memory, and gives the width and the element type.
  static std::unique_ptr<embedding_store> make(const std::string& key_dtype,
                                               const array& default_row, std::size_t device_bytes,
                                               std::size_t expected_rows,
                                               std::optional<std::size_t> cache_rows,
                                               std::size_t threads, int device);
  virtual ~embedding_store() = default;

  virtual std::size_t write(write_kind kind, const array& keys, const array& rows,
                            const place& at) = 0;
  virtual std::size_t erase(const array& keys, const place& at) = 0;
  virtual void prefetch(const array& keys, const place& at) = 0;
  virtual counts lookup(const array& keys, const array& out, const array& tiers,
                        const place& at) const = 0;
  /// Without `offsets`, the last axis of `keys` makes the bags.
  virtual void lookup_pooled(const array& keys, const std::optional<array>& offsets,
                             const std::optional<array>& weights, bool mean, const array& out,
                             const place& at) const = 0;
  [[nodiscard]] virtual std::pair<array, array> items() const = 0;
  [[nodiscard]] virtual counts memory() const = 0;
  [[nodiscard]] virtual std::size_t size() const = 0;
  virtual void set_promotion(bool on) = 0;
  virtual void clear() = 0;
};

}  // namespace binding
