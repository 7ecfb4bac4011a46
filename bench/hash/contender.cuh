#pragma once

#include <memory>

#include "harness.cuh"

namespace bench {

/// A map from `K` to `K` under test.  Every call only queues work, but for `append`, which inserts
/// and waits for the count of new keys.
template <class K>
class contender {
 public:
  virtual ~contender() = default;
  virtual void clear() = 0;
  /// Prepares for `append`. A table that can grow forgets its size.
  virtual void start_small() { clear(); }

  virtual void insert(const buffer<K>& keys, const buffer<K>& values) = 0;
  virtual void add_up(const buffer<K>& keys, const buffer<K>& values) = 0;
  virtual void erase(const buffer<K>& keys) = 0;
  virtual void append(const buffer<K>& keys, const buffer<K>& values) = 0;
  /// A miss gives all ones.
  virtual void lookup(const buffer<K>& keys, buffer<K>& out) = 0;
};

template <class K>
struct entrant {
  /// Entrants with one name are settings of one design, and only the best time is reported.
  std::string name;
  std::function<std::unique_ptr<contender<K>>(std::size_t entries, double load, bool erases)> make;
};

template <class K>
std::vector<entrant<K>> cuco_entrants();

}  // namespace bench
