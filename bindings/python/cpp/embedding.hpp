// Embedding stores, trainable tables and their gradients, under the rules of core.hpp.
#pragma once

#include <variant>

#include <cubby/embedding/optimizer.cuh>
#include <cubby/embedding/pooling.cuh>

#include "core.hpp"

namespace binding {

struct bags {
  /// Without them, each bag has `size` keys.
  std::optional<array> offsets;
  std::size_t size;
  std::optional<array> weights;
  cubby::embedding_pooling mode;
  std::optional<std::int64_t> padding;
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
                            const context& ctx) = 0;
  virtual std::size_t erase(const array& keys, const context& ctx) = 0;
  virtual void prefetch(const array& keys, const context& ctx) = 0;
  virtual counts lookup(const array& keys, const array& out, const array& tiers,
                        const context& ctx) const = 0;
  virtual void lookup_pooled(const array& keys, const bags& grouping, const array& out,
                             const context& ctx) const = 0;
  [[nodiscard]] virtual std::pair<array, array> arrays() const = 0;
  [[nodiscard]] virtual counts memory() const = 0;
  [[nodiscard]] virtual std::size_t size() const = 0;
  virtual void set_promotion(bool on) = 0;
  virtual void clear() = 0;
};

struct table_options {
  std::size_t width;
  cubby::embedding_pooling mode;
  std::size_t expected_rows;
  std::size_t max_rows;
  /// The standard deviation of new rows, whose mean is 0.
  float deviation;
  std::uint64_t seed;
};

struct batch {
  /// Without it, the bags are those of all the features.
  std::optional<std::size_t> table;
  array keys;
  std::optional<bags> grouping;
};

/// The keys, tables and rows of an `embedding_gradients_view`.
using gradient_arrays = std::tuple<array, array, array>;

/// A number, or one `float` that is read when the step runs.
using learning_rate = std::variant<double, array>;

/// An `embedding_collection` with int64 keys. On a GPU, a call that takes a batch or gradients does
/// not wait unless it must make room, and first throws what earlier ones could not.
class embedding_tables {
 public:
  /// Takes keys, rows and states, as flat arrays that last only until it returns.
  using chunk_sink = std::function<void(array, array, array)>;

  static std::unique_ptr<embedding_tables> make(
      const std::vector<table_options>& tables, const std::vector<std::size_t>& features,
      const std::string& dtype, std::size_t device_bytes, std::optional<std::size_t> reserve_bytes,
      std::size_t threads, const cubby::embedding_optimizer& optimizer, int device);
  virtual ~embedding_tables() = default;

  virtual void look_up(const batch& given, const array& out, const context& ctx) = 0;
  virtual void prefetch(const batch& given, const context& ctx) = 0;
  virtual void step(const batch& given, const array& gradients, const learning_rate& rate,
                    const context& ctx) = 0;
  /// `into` has an entry for each key.
  virtual void sum(const batch& given, const array& gradients, const gradient_arrays& into,
                   const context& ctx) = 0;
  virtual void step_by_sums(const gradient_arrays& sums, const learning_rate& rate,
                            const context& ctx) = 0;
  virtual void set_optimizer(const cubby::embedding_optimizer& optimizer) = 0;

  /// The arrays of these two are in host memory.
  virtual void export_entries(std::size_t table, const chunk_sink& sink, std::size_t chunk_bytes,
                              const context& ctx) const = 0;
  virtual void import_entries(std::size_t table, const array& keys, const array& rows,
                              const array& states, std::uint64_t steps, const context& ctx) = 0;

  virtual void flush(const context& ctx) = 0;
  [[nodiscard]] virtual std::uint64_t steps() const = 0;
  [[nodiscard]] virtual std::size_t size(std::size_t table) const = 0;
};

// None of these waits. proxy.cuh explains `proxy` and `memo`.

void merge_gradients(const gradient_arrays& from, const gradient_arrays& into, const context& ctx);
void scale_gradients(const gradient_arrays& sums, double factor, const context& ctx);
/// `norm` is one `float`.
void measure_gradients(const gradient_arrays& sums, const array& norm, const context& ctx);
/// Takes the norm from the start of `memo`.
void write_proxy(const array& proxy, const array& memo, const context& ctx);
/// Does to the sums what has been done to the proxy since the last call of either function.
/// `has_failed` is one `int`, in host memory that the device can write.
void follow_proxy(const gradient_arrays& sums, const array& proxy, const array& memo,
                  const array& has_failed, const context& ctx);

}  // namespace binding
