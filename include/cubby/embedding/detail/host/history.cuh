// Per-row metadata that only the writer uses: the version for incremental exports, and the write
// time for eviction. Each is allocated only once it is needed.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include <cubby/embedding/detail/host/directory.cuh>

namespace cubby::detail::embedding {

/// For exports of what has changed since a mark.
template <class Key>
class change_log {
 public:
  using mark = std::shared_ptr<const u32>;

  /// Ends the current version. Row ids are below `capacity`.
  mark make_mark(std::size_t capacity) {
    enabled_ = true;
    reserve(capacity, 0);
    auto made = std::make_shared<const u32>(version_);
    marks_.emplace_back(made);
    ++version_;
    return made;
  }

  [[nodiscard]] bool owns(const mark& given) const {
    return std::any_of(marks_.begin(), marks_.end(),
                       [&](const auto& own) { return own.lock() == given; });
  }

  /// Makes sure that this many erasures, and any other changes, can be recorded without allocating.
  void reserve(std::size_t capacity, std::size_t erasures) {
    if (!enabled_) return;
    versions_.resize(capacity);
    marks_.erase(std::remove_if(marks_.begin(), marks_.end(),
                                [](const auto& each) { return each.expired(); }),
                 marks_.end());
    const mark oldest = marks_.empty() ? nullptr : marks_.front().lock();
    if (marks_.empty()) {
      erased_ = decltype(erased_)();
      return;
    }
    if (oldest) erased_.erase(erased_.begin(), first_after(*oldest));
    if (erased_.capacity() < erased_.size() + erasures)
      erased_.reserve(erased_.size() * 3 / 2 + erasures);
  }

  /// Threads may record different rows at once, but not erasures.
  void record(Key key, row_id row) {
    if (row == no_row_id && !marks_.empty()) erased_.push_back({key, version_});
    if (row != no_row_id && enabled_) versions_[row] = version_;
  }

  [[nodiscard]] bool records_erasures() const { return !marks_.empty(); }
  [[nodiscard]] bool changed_since(const mark& since, row_id row) const {
    return !since || versions_[row] > *since;
  }

  /// Keys may repeat, and may have been inserted again.
  [[nodiscard]] std::vector<Key> erased_since(const mark& since) const {
    std::vector<Key> keys;
    for (auto each = first_after(*since); each != erased_.end(); ++each) keys.push_back(each->key);
    return keys;
  }

 private:
  struct erasure {
    Key key;
    u32 version;
  };

  [[nodiscard]] auto first_after(u32 version) const {
    return std::partition_point(erased_.begin(), erased_.end(),
                                [&](const erasure& each) { return each.version <= version; });
  }

  bool enabled_ = false;
  u32 version_ = 0;
  std::vector<u32> versions_;
  std::vector<erasure> erased_;
  /// The oldest first.
  std::vector<std::weak_ptr<const u32>> marks_;
};

/// The logical clock for eviction. It advances as keys are added, by 32 ticks for every `max_rows`.
/// Writes get even times, and lookups the odd ones after them.
class write_times {
 public:
  explicit write_times(std::size_t max_rows) : max_rows_(max_rows) {}

  [[nodiscard]] u16 now() const {
    return static_cast<u16>(2 * (1 + added_ / max(max_rows_ / 32, 1)) + 1);
  }
  [[nodiscard]] u16 age_of(row_id row) const { return static_cast<u16>(now() - timestamps_[row]); }

  void reserve(std::size_t capacity) { timestamps_.resize(max_rows_ == 0 ? 0 : capacity); }
  void count_added(std::size_t keys) { added_ += keys; }

  /// A row that has only been written back keeps its time.
  void record(row_id old, row_id row, bool is_use) {
    if (max_rows_ != 0 && row != no_row_id)
      timestamps_[row] = is_use ? static_cast<u16>(now() - 1) : timestamps_[old];
  }

 private:
  std::size_t max_rows_;
  u64 added_ = 0;
  std::vector<u16> timestamps_;
};

}  // namespace cubby::detail::embedding
