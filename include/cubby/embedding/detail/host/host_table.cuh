// The writer's side of the host table: its memory, its index and its growth. One writer at a time.
#pragma once

#include <optional>

#include <cubby/core/detail/parallel/thread_pool.cuh>
#include <cubby/embedding/detail/host/directory.cuh>
#include <cubby/hash/detail/table_owner.cuh>

namespace cubby::detail {

inline constexpr std::size_t max_table_rows = 4'000'000'000;

template <class Key>
class host_table {
  using index_owner = table_owner<Key, row_id, host_space, hash<Key>, equal_to<Key>>;
  static constexpr double index_load = 0.8;

 public:
  using index_type = typename directory<Key>::index_type;

  /// The most rows that a write changes at a time, each of which needs a spare row.
  static std::size_t spare_rows(std::size_t rows) {
    return lesser(greater(rows / 32, 256), 1 << 16);
  }

  static std::size_t first_index_bytes(const named_call& call, std::size_t expected_rows) {
    return table_layout<index_type>(call, first_index_capacity(expected_rows), index_load).bytes();
  }

  /// What `bytes()` is after construction.
  static std::size_t bytes_for(const named_call& call, std::size_t row_bytes, std::size_t rows) {
    std::size_t capacity = 0;
    while (capacity < rows + spare_rows(rows)) capacity += row_segments::size_around(capacity);
    return sizeof(directory<Key>) + first_index_bytes(call, rows) + capacity * row_bytes;
  }

  host_table(const call<host_space>& call, std::size_t row_bytes, std::size_t expected_rows,
             const resource_ptr<host_space>& resource, worker_pool& workers)
      : workers_(workers),
        row_bytes_(row_bytes),
        first_capacity_(first_index_capacity(expected_rows)),
        shared_(allocate<directory<Key>>(call, 1, resource)) {
    shared_[0] = {};
    indexes_.reserve(directory<Key>::max_indexes);
    segments_.reserve(row_segments::count);
    auto index = make_index(call, first_capacity_);
    adopt(make_segments(call, expected_rows));
    advance(adopt(std::move(index)));
  }

  [[nodiscard]] const directory<Key>& shared() const { return shared_[0]; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] const index_type& index() const { return owner().get(); }
  [[nodiscard]] const host_buffer<std::byte>& index_bytes() const { return owner().bytes(); }
  [[nodiscard]] row_id find(Key key) const { return shared().find(shared().state, key); }
  [[nodiscard]] std::byte* row(row_id id) const { return shared().address_of(id, row_bytes_); }

  [[nodiscard]] std::size_t bytes() const {
    std::size_t total = sizeof(directory<Key>) + capacity_ * row_bytes_;
    for (const index_owner& each : indexes_) total += each.bytes().size();
    return total;
  }

  /// Enters an index with the first one's shape, whose bytes start at `memory`.
  void set_mirror(std::byte* memory) {
    shared_[0].indexes[directory<Key>::mirror] = indexes_.front().table_over(memory);
  }

  struct changes {
    bool directory = false;
    bool index = false;
  };

  /// Makes sure that a write of `written` keys, `added` of them new, cannot fail. Changes nothing
  /// if it throws.
  changes reserve(const call<host_space>& call, std::size_t written, std::size_t added) {
    const std::size_t rows = size_ + added;
    if (rows > max_table_rows) {
      call.fail<capacity_error>("a store holds at most ", max_table_rows, " rows, not ", rows);
    }
    const std::size_t listed = free_.size() + retired_.size() + written - added;
    for (auto* list : {&free_, &retired_}) {
      if (list->capacity() < listed) list->reserve(2 * listed);
    }
    auto segments = make_segments(call, rows);
    const bool index_full = index().counters->size() + added > owner().capacity();
    const changes made{index_full || !segments.empty(), index_full};
    if (index_full) advance(refilled(empty_index(call, rows)));
    adopt(std::move(segments));
    return made;
  }

  /// Forgets every key, and goes back to the first index. The rows are free once readers have the
  /// new state. A reader that is in that index meanwhile finds a key's own row or none.
  void clear() {
    wipe(indexes_.front());
    advance(1);
    free_.clear();
    retired_.clear();
    untouched_ = 0;
    size_ = 0;
  }

  [[nodiscard]] std::size_t free_rows() const { return free_.size() + capacity_ - untouched_; }

  /// Starts a new epoch. The rows retired so far are free once readers have the new state.
  void recycle() {
    advance(directory<Key>::index_of(shared().state));
    free_.insert(free_.end(), retired_.begin(), retired_.end());
    retired_.clear();
  }

  row_id take_row() {
    ++size_;
    if (free_.empty()) return static_cast<row_id>(untouched_++);
    const row_id taken = free_.back();
    free_.pop_back();
    return taken;
  }

  void retire(row_id id) {
    --size_;
    retired_.push_back(id);
  }

  /// Runs `visit(key, row)` for the stored keys in part of the index.
  template <class Visit>
  void for_each_entry(std::size_t first_slot, std::size_t last_slot, const Visit& visit) const {
    for (std::size_t slot = first_slot; slot < last_slot; ++slot) {
      const auto where = index().at(slot);
      if (where.found() && index().value_at(where) != no_row_id) {
        visit(index().key_at(where), index().value_at(where));
      }
    }
  }

  /// Frees in the order of `stream`, for when nobody can wait for it.
  void free_after(cudaStream_t stream) noexcept {
    shared_.set_stream(stream);
    for (auto& segment : segments_) segment.set_stream(stream);
    for (auto& each : indexes_) each.bytes().set_stream(stream);
  }

 private:
  /// The headroom is for erased keys, which stay until the next rebuild.
  static std::size_t first_index_capacity(std::size_t rows) {
    return greater(rows + rows / 4, 256);
  }

  [[nodiscard]] const index_owner& owner() const {
    return indexes_[directory<Key>::index_of(shared().state) - 1];
  }

  void advance(u32 index_number) {
    const u32 epoch = directory<Key>::epoch_of(shared().state) + 1;
    atomic_store(&shared_[0].state, epoch * directory<Key>::max_indexes + index_number);
  }

  [[nodiscard]] index_owner make_index(const call<host_space>& call, std::size_t capacity) const {
    return {call, capacity, index_load, {}, {}, shared_.resource()};
  }

  /// The number of an empty index, not the current one, with room for `rows`. An old index is never
  /// freed, because a reader may still be in it. There are at most two of each size.
  u32 empty_index(const call<host_space>& call, std::size_t rows) {
    std::size_t capacity = first_capacity_;
    while (capacity - capacity / 10 < rows) capacity *= 2;
    for (std::size_t i = 0; i < indexes_.size(); ++i) {
      index_owner& old = indexes_[i];
      if (&old == &owner() || old.capacity() < capacity || old.capacity() >= 2 * capacity) continue;
      wipe(old);
      return static_cast<u32>(i + 1);
    }
    return adopt(make_index(call, capacity));
  }

  void wipe(index_owner& old) {
    auto* words = reinterpret_cast<u64*>(old.bytes().data());
    const auto* cells = reinterpret_cast<const u64*>(old.get().slots.cells);
    workers_.for_each_piece(old.bytes().size() / 8, 1 << 16, [&](auto first, auto last) {
      for (u64* word = words + first; word != words + last; ++word) {
        atomic_store(word, word < cells ? 0 : largest<u64>);
      }
    });
  }

  u32 refilled(u32 number) {
    const index_type& next = indexes_[number - 1].get();
    workers_.for_each_piece(index().slot_count(), 1 << 14, [&](auto first, auto last) {
      for_each_entry(first, last,
                     [&](Key key, row_id id) { next.template insert<traffic::any>(key, id); });
    });
    return number;
  }

  u32 adopt(index_owner&& index) {
    indexes_.push_back(std::move(index));
    shared_[0].indexes[indexes_.size()] = indexes_.back().get();
    return static_cast<u32>(indexes_.size());
  }

  [[nodiscard]] auto make_segments(const call<host_space>& call, std::size_t rows) const {
    std::vector<host_buffer<std::byte>> made;
    try {
      for (std::size_t end = capacity_; end < rows + spare_rows(rows);) {
        const std::size_t size = row_segments::size_around(static_cast<row_id>(end));
        made.push_back(allocate<std::byte>(call, size * row_bytes_, shared_.resource()));
        end += size;
      }
    } catch (const out_of_memory&) {
      // A pool would otherwise keep nearly all the memory that there is.
      made.clear();
      shared_.resource()->release_unused();
      throw;
    }
    return made;
  }

  void adopt(std::vector<host_buffer<std::byte>>&& made) {
    for (host_buffer<std::byte>& segment : made) {
      atomic_store(&shared_[0].segments[segments_.size()], segment.data());
      capacity_ += segment.size() / row_bytes_;
      segments_.push_back(std::move(segment));
    }
  }

  worker_pool& workers_;
  std::size_t row_bytes_;
  std::size_t first_capacity_;
  host_buffer<directory<Key>> shared_;
  std::vector<index_owner> indexes_;
  std::vector<host_buffer<std::byte>> segments_;
  std::vector<row_id> free_;
  std::vector<row_id> retired_;
  std::size_t capacity_ = 0;
  std::size_t untouched_ = 0;  // No row from here on is in use or on a list.
  std::size_t size_ = 0;
};

}  // namespace cubby::detail
