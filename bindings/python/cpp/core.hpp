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

/// The device and the stream that a call runs on.
struct context {
  int device = host;
  std::uintptr_t stream = 0;
  /// Keeps the stream alive for results, which are freed on it.
  std::shared_ptr<void> stream_owner;
  /// The module `torch` or `cupy`, if `stream` is its current one. It is only compared.
  void* library = nullptr;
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

  [[nodiscard]] bool is_c_contiguous() const {
    std::int64_t covered = 1;
    for (std::size_t axis = shape.size(); axis-- > 0; covered *= shape[axis]) {
      if (shape[axis] != 1 && strides[axis] != covered) return size() == 0;
    }
    return true;
  }
};

struct dtype_info {
  std::uint8_t dlpack_code;
  std::uint8_t bytes;
};

const std::map<std::string, dtype_info>& dtypes();

bool gpu_available();
int current_gpu();

/// GPU memory from PyTorch's or CuPy's allocator, which is stream-ordered.
struct library_block {
  void* data;
  /// The stream that it was allocated on, if that is known.
  std::optional<std::uintptr_t> stream;
  std::shared_ptr<void> owner;
};

/// From the library whose GPU arrays this thread last passed in, if it has the memory.
std::optional<library_block> allocate_from_preferred_library(std::size_t bytes, int device);
/// From the first library that the program has started and that has the memory.
std::optional<library_block> allocate_from_any_library(std::size_t bytes, int device);
/// From the first call on, cubby's default resource on `device` also draws on those allocators.
void share_memory(int device);
/// The owner of the library's block that `given` starts at, or null if it is not in one.
std::shared_ptr<void> lender_of(const array& given);
void release_memory();

/// `strides` must be those of a contiguous array.
array empty(const extents& shape, const extents& strides, const std::string& dtype,
            const context& ctx);

/// Takes any strides within one device, and the same contiguous layout between two.
void copy(const array& from, const array& to, const context& ctx);

// The calls from here to `remap_table` take arrays on the device of `ctx`.

/// Casts real numbers, or broadcasts one. With `as_keys`, all NaNs become one and -0 becomes 0.
void convert(const array& from, const array& to, bool as_keys, const context& ctx);

/// An Arrow validity mask: `valid`, or all ones if that is empty, with the bit of each NaN or
/// `sentinel` cleared.
array validity_of(const array& values, std::optional<std::int64_t> sentinel, const array& valid,
                  const context& ctx);

/// The index of the first false flag.
std::optional<std::size_t> first_missing(const array& found, const context& ctx);

/// Treats labels and values as bits.
class remap_table {
 public:
  /// `keys` are distinct, and both arrays are in host memory.
  static std::unique_ptr<remap_table> build(const array& keys, const array& values,
                                            const context& ctx);
  virtual ~remap_table() = default;

  /// Without `fill` or `keep`, returns the index of the first missing label, if there is one, and
  /// writes nothing.
  [[nodiscard]] virtual std::optional<std::size_t> remap(const array& labels, const array& out,
                                                         std::optional<std::uint64_t> fill,
                                                         bool keep, const context& ctx) const = 0;
};

/// `out` has the labels' type. Returns the distinct labels.
array renumber(const array& labels, const array& out, bool keep_zero, const context& ctx);

/// Row offsets, column indices and values.
using csr_arrays = std::tuple<array, array, array>;

struct matrix {
  std::size_t columns;
  csr_arrays arrays;
  /// It stands for its transpose. Only a product's plan takes that.
  bool is_transposed = false;
};

/// The calls for one kind of value. Scalars are of the matrices' type, and in host memory.
class sparse_calls {
 public:
  virtual ~sparse_calls() = default;

  /// Returns new arrays, or the used part of `room`, which must hold the entries of both matrices.
  [[nodiscard]] virtual csr_arrays geam(const array& scalars, const matrix& a, const matrix& b,
                                        const std::optional<csr_arrays>& room,
                                        const context& ctx) const = 0;
  [[nodiscard]] virtual csr_arrays transpose(const matrix& a, const context& ctx) const = 0;
  [[nodiscard]] virtual csr_arrays linear_combination(const array& scalars,
                                                      const std::vector<matrix>& terms,
                                                      const context& ctx) const = 0;
  /// The indices are int64.
  [[nodiscard]] virtual csr_arrays submatrix(const matrix& a, const array& rows,
                                             const array& columns, const context& ctx) const = 0;
};

const sparse_calls& real_calls();
const sparse_calls& complex_calls();
const sparse_calls& integer_calls();

csr_arrays spgemm(const matrix& a, const matrix& b, const context& ctx);
csr_arrays galerkin_product(const matrix& a, const matrix& p, const context& ctx);
/// `x` and `y` are in C order, with one axis or two.
void multiply_dense(const array& scalars, const matrix& a, const array& x, const array& y,
                    const context& ctx);

class vector_plan {
 public:
  static std::unique_ptr<vector_plan> make(const matrix& a, const context& ctx);
  virtual ~vector_plan() = default;

  virtual void run(const array& scalars, const array& values, const array& x, const array& y,
                   const context& ctx) const = 0;
};

class sparse_plan {
 public:
  static std::unique_ptr<sparse_plan> for_product(const matrix& a, const matrix& b,
                                                  const context& ctx);
  /// Its runs take the operands' type of value.
  static std::unique_ptr<sparse_plan> for_galerkin(const matrix& a, const matrix& p,
                                                   const context& ctx);
  static std::unique_ptr<sparse_plan> for_sum(const std::vector<matrix>& terms, const context& ctx);
  static std::unique_ptr<sparse_plan> for_assembly(std::size_t rows, std::size_t columns,
                                                   const array& row_indices,
                                                   const array& column_indices, const context& ctx);
  virtual ~sparse_plan() = default;

  [[nodiscard]] virtual std::size_t nnz() const = 0;
  [[nodiscard]] virtual std::string index_dtype() const = 0;
  virtual void copy_pattern_async(const array& offsets, const array& columns,
                                  const context& ctx) const = 0;
  /// Only a sum takes scalars.
  virtual void run(const std::optional<array>& scalars, const std::vector<array>& values,
                   const array& out, const context& ctx) const = 0;
};

/// Keys of 4 or 8 bytes, or else the bytes of strings.
struct key_column {
  array data;
  /// The int64 offsets of strings.
  std::optional<array> offsets;
  /// An Arrow validity mask, or empty.
  array valid;
};

/// Ids and row numbers are int32.
class key_index {
 public:
  /// For keys like those of `prototype`.
  static std::unique_ptr<key_index> make(const key_column& prototype, std::size_t expected_keys,
                                         int device);
  virtual ~key_index() = default;

  virtual void insert(const key_column& keys, const array& ids, bool in_order,
                      const context& ctx) = 0;
  virtual void lookup(const key_column& keys, const array& ids, const context& ctx) const = 0;
  [[nodiscard]] virtual key_column keys(const context& ctx) const = 0;
  [[nodiscard]] virtual std::size_t size() const = 0;
};

/// As a `remap_table`, it takes labels of its key type.
class hash_map : public remap_table {
 public:
  enum class on_existing : std::uint8_t { keep, keep_first, replace, sum, min, max };

  static std::unique_ptr<hash_map> make(const std::string& key_dtype,
                                        const std::string& value_dtype,
                                        std::size_t expected_entries, int device);

  /// On the CPU, `values` with no axes is one value for all keys.
  virtual std::size_t insert(const array& keys, const array& values, on_existing rule,
                             const context& ctx) = 0;
  /// Takes `out`, `found` or both.
  virtual void lookup(const array& keys, const std::optional<array>& out,
                      const std::optional<array>& found, std::uint64_t missing,
                      const context& ctx) const = 0;
  virtual std::size_t erase(const array& keys, const context& ctx) = 0;
  [[nodiscard]] virtual std::pair<array, array> arrays(const context& ctx) const = 0;
  [[nodiscard]] virtual std::size_t size() const = 0;
  /// The bytes of a view. They are stored in this object, and updated after a rehash. Keys of one
  /// width are stored alike, so it serves any type of them.
  virtual array view(bool writable) = 0;
  virtual std::size_t take_rejected(const context& ctx) = 0;
  virtual void reserve(std::size_t entries) = 0;
  virtual void clear() = 0;
};

struct solve_options {
  double rtol;
  /// One for all states, or one for each.
  std::vector<double> atol;
  double start_time;
  double first_step;
  double max_step;
  std::uint32_t max_steps;
  /// The inputs to give sensitivities for, or none.
  std::vector<std::uint32_t> chosen_inputs;
};

/// The arrays are in host memory.
struct solve_schedule {
  /// float64, with a row for each member if it has two axes.
  array times;
  /// None, or the columns of `cubby::dose` in its order: float64, apart from the int64 states and
  /// members. The member -1 is everyone.
  std::vector<array> doses;
};

/// A translated model's `cubby::model_dimensions`, without what sets no limit.
struct model_size {
  std::uint32_t states;
  std::uint32_t stops;
  std::uint32_t jumps;
  std::uint32_t data;
  bool has_mass;
  std::uint32_t factor_entries;
  std::uint32_t factor_products;
};

void check_solvable(const model_size& size, bool implicit, std::size_t sensitivities, int device);

class solver {
 public:
  using reporter = std::function<void(std::size_t)>;

  static std::unique_ptr<solver> load(const std::string& path, const std::string& dtype,
                                      const context& ctx);
  virtual ~solver() = default;

  /// Returns the members of a `cubby::solution`, as flat arrays.
  [[nodiscard]] virtual std::vector<array> solve(const array& inputs,
                                                 const solve_schedule& schedule,
                                                 const solve_options& options,
                                                 const reporter& report,
                                                 const context& ctx) const = 0;
};

/// Such as 90, for sm_90.
int architecture(int device);

}  // namespace binding
