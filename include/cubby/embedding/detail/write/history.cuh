// A store's marks, and the keys that have been erased since the oldest that lives.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include <cubby/core/span.cuh>

namespace cubby::detail::embedding {

class change_log {
 public:
  /// The epoch that it ended.
  using mark = std::shared_ptr<const u32>;

  [[nodiscard]] u32 epoch() const { return epoch_; }

  mark make_mark() {
    auto made = std::make_shared<const u32>(epoch_);
    marks_.emplace_back(made);
    ++epoch_;
    return made;
  }

  [[nodiscard]] bool owns(const mark& given) const {
    return std::any_of(marks_.begin(), marks_.end(),
                       [&](const auto& own) { return own.lock() == given; });
  }

  /// Whether any mark lives. It also forgets what none of them needs.
  bool records_erasures() {
    marks_.erase(std::remove_if(marks_.begin(), marks_.end(),
                                [](const auto& each) { return each.expired(); }),
                 marks_.end());
    const mark oldest = marks_.empty() ? nullptr : marks_.front().lock();
    if (marks_.empty()) erased_ = decltype(erased_)();
    if (oldest) erased_.erase(erased_.begin(), first_after(*oldest));
    return !marks_.empty();
  }

  /// This comes before the keys are erased, which may then fail.
  void record_erasures(u32 table, host_span<const u64> keys) {
    if (!records_erasures()) return;
    if (erased_.capacity() < erased_.size() + keys.size())
      erased_.reserve(erased_.size() * 3 / 2 + keys.size());
    for (const u64 key : keys) erased_.push_back({key, table, epoch_});
  }

  /// Keys may repeat, and may be in the table.
  [[nodiscard]] std::vector<u64> erased_since(const mark& since, u32 table) const {
    std::vector<u64> keys;
    for (auto each = first_after(*since); each != erased_.end(); ++each) {
      if (each->table == table) keys.push_back(each->key);
    }
    return keys;
  }

 private:
  struct erasure {
    u64 key;
    u32 table;
    u32 epoch;
  };

  [[nodiscard]] std::vector<erasure>::const_iterator first_after(u32 epoch) const {
    return std::partition_point(erased_.begin(), erased_.end(),
                                [&](const erasure& each) { return each.epoch <= epoch; });
  }

  u32 epoch_ = 0;
  std::vector<erasure> erased_;
  /// The oldest first.
  std::vector<std::weak_ptr<const u32>> marks_;
};

}  // namespace cubby::detail::embedding
