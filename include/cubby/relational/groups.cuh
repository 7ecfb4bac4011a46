/// The options and the results of `group_by`.
#pragma once

#include <array>
#include <tuple>
#include <vector>

#include <cubby/relational/any_column.cuh>

namespace cubby {

/// The options of a `group_by` whose types are known only at run time.
struct group_by_options {
  /// Puts the groups in the order of their first rows. That takes a sort of the groups.
  bool in_order = false;
  /// Does what passing `reproducible` does, which includes that order.
  bool reproducible = false;
  /// Leaves out each row that has a null in its key.
  bool drops_null_keys = false;
};

/// The result of such a `group_by`. Its columns are all in one order.
template <class Space = device_space>
struct any_groups {
  /// The number of groups.
  std::size_t size = 0;
  /// A column for each key column. It has a validity mask if nulls could be among its keys.
  std::vector<any_buffer<Space>> keys;
  /// A column for each aggregate. A `min`, `max`, `first` or `last` of no values is NaN or NaT if
  /// its type has one. It also has a validity mask, unless only those values could be nulls.
  std::vector<any_buffer<Space>> results;
};

/// The result of `group_by`, which owns its memory. Its keys and aggregates are all in one order.
template <class Keys, class Results>
class groups {
  using Space = typename Keys::space_type;

 public:
  /// The number of groups.
  [[nodiscard]] std::size_t size() const { return keys_.size; }

  /// Column `I` of the keys: a span, or `strings` of two spans. A temporary gives up buffers
  /// instead.
  template <std::size_t I = 0>
  [[nodiscard]] auto keys() const& {
    return std::get<I>(keys_.columns).view();
  }
  template <std::size_t I = 0>
  [[nodiscard]] auto keys() && {
    return std::get<I>(keys_.columns).release();
  }

  /// The Arrow validity mask of column `I`. It is empty unless some key column was `nullable`.
  template <std::size_t I = 0>
  [[nodiscard]] span<const std::uint8_t, Space> validity() const& {
    return std::get<I>(keys_.masks).view();
  }
  template <std::size_t I = 0>
  [[nodiscard]] buffer<std::uint8_t, Space> validity() && {
    return std::move(std::get<I>(keys_.masks));
  }

  /// Returns aggregate `I`, counted from 0, as a span with a value for each group. That of
  /// `group_of_row` has one for each row. A temporary gives up a `buffer` instead.
  template <std::size_t I>
  [[nodiscard]] auto get() const& {
    return std::get<I>(results_).view();
  }
  template <std::size_t I>
  [[nodiscard]] auto get() && {
    return std::move(std::get<I>(results_));
  }

  /// The Arrow validity mask of aggregate `I`. It is empty unless that is a `min_of`, `max_of`,
  /// `first_of`, `last_of` or `reduction_of` a `nullable` column, and so null for no values.
  template <std::size_t I>
  [[nodiscard]] span<const std::uint8_t, Space> result_validity() const& {
    return std::get<I>(masks_).view();
  }
  template <std::size_t I>
  [[nodiscard]] buffer<std::uint8_t, Space> result_validity() && {
    return std::move(std::get<I>(masks_));
  }

  /// A const temporary cannot give up its memory.
  template <std::size_t I = 0>
  void keys() const&& = delete;
  template <std::size_t I = 0>
  void validity() const&& = delete;
  template <std::size_t I>
  void get() const&& = delete;
  template <std::size_t I>
  void result_validity() const&& = delete;

  /// Frees on `stream` instead of on the stream of the call that made it.
  void set_stream(cuda::stream_ref stream) noexcept {
    keys_.set_stream(stream);
    std::apply([&](auto&... each) { (detail::set_streams<Space>(stream, each), ...); }, results_);
    for (auto& mask : masks_) detail::set_streams<Space>(stream, mask);
  }

 private:
  friend struct detail::access;
  using masks = std::array<buffer<std::uint8_t, Space>, std::tuple_size_v<Results>>;

  groups(Keys&& keys, Results&& results, masks&& validity = {})
      : keys_(std::move(keys)), results_(std::move(results)), masks_(std::move(validity)) {}

  Keys keys_;
  Results results_;
  masks masks_;
};

}  // namespace cubby
