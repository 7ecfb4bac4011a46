// The writer's side of the host table: its memory, its index and its growth. One writer at a time.
#pragma once

#include <algorithm>
#include <optional>

#include <cubby/core/detail/runtime/executor.cuh>
#include <cubby/embedding/detail/host/directory.cuh>
#include <cubby/hash/detail/table_owner.cuh>

namespace cubby::detail::embedding {

inline constexpr std::size_t max_table_rows = 4'000'000'000;

template <class Key>
class host_table {
  using index_owner = hashing::table_owner<Key, row_id, host_space, hash<Key>, equal_to<Key>>;
  static constexpr double index_load = 0.8;

 public:
  using index_type = typename directory<Key>::index_type;

  /// The extra rows that a table of `rows` keeps for copy-on-write, which bound a write's round.
  static std::size_t spare_rows(std::size_t rows) { return min(max(rows / 32, 256), 1 << 16); }

  static std::size_t initial_index_bytes(const named_call& call, std::size_t expected_rows) {
    return hashing::table_layout<index_type>(call, initial_index_capacity(expected_rows),
                                             index_load)
        .bytes();
  }

  /// What `bytes()` is after construction.
  static std::size_t bytes_for(const named_call& call, std::size_t row_bytes, std::size_t rows) {
    std::size_t capacity = 0;
    while (capacity < rows + spare_rows(rows)) capacity += row_segments::segment_size(capacity);
    return sizeof(directory<Key>) + initial_index_bytes(call, rows) + capacity * row_bytes;
  }

  host_table(const call<host_space>& call, std::size_t row_bytes, std::size_t expected_rows,
             const resource_ptr<host_space>& resource, const executor& workers)
      : workers_(workers),
        row_bytes_(row_bytes),
        initial_capacity_(initial_index_capacity(expected_rows)),
        shared_(allocate<directory<Key>>(call, 1, resource)),
        index_(call, initial_capacity_, index_load, {}, {}, resource),
        initial_shape_(index().shape()) {
    shared_[0] = {};

    segments_.reserve(row_segments::count);

    adopt(make_segments(call, expected_rows));
    publish_index(1);
  }

  [[nodiscard]] const directory<Key>& shared() const { return shared_[0]; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t capacity() const { return capacity_; }
  [[nodiscard]] const index_type& index() const { return index_.get(); }
  [[nodiscard]] const host_buffer<std::byte>& index_bytes() const { return index_.bytes(); }
  [[nodiscard]] row_id find(Key key) const { return shared().find(shared().state, key); }
  [[nodiscard]] std::byte* row(row_id id) const { return shared().address_of(id, row_bytes_); }

  [[nodiscard]] std::size_t bytes() const {
    return sizeof(directory<Key>) + capacity_ * row_bytes_ + index_.bytes().size() +
           (old_index_ ? old_index_->bytes().size() : 0);
  }

  /// Registers the device mirror: an index of this one's shape, whose bytes start at `memory`.
  void set_mirror(std::byte* memory) {
    shared_[0].indexes[directory<Key>::mirror] = index_.table_over(memory);
  }

  /// What `reserve` changed, and the device's replica of the directory therefore needs.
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
    const std::size_t listed = unused_.size() + written - added;
    if (unused_.capacity() < listed) unused_.reserve(listed + listed / 4);
    auto segments = make_segments(call, rows);
    const bool index_full = index().counters()->size() + added > index_.capacity();
    const changes made{index_full || !segments.empty(), index_full};
    if (index_full) switch_to(rebuilt_index(call, rows));
    adopt(std::move(segments));
    return made;
  }

  /// Removes every key, and shrinks the index to its initial size if it can. The rows are free once
  /// readers have the new state. A concurrent reader finds a key's own row or none.
  void clear(const call<host_space>& call) {
    if (!try_shrink_index(call)) {
      wipe_index();
      advance(index_number());
    }
    unused_.clear();
    free_count_ = high_water_ = size_ = 0;
  }

  /// The number of the index that was replaced, until it is dropped.
  [[nodiscard]] std::optional<u32> old_index() const {
    return old_index_ ? std::optional(other_number()) : std::nullopt;
  }

  /// Waits for CPU readers to unpin the old index, and frees it. Device readers must have finished.
  void drop_old_index() {
    shared().wait_until_unpinned(other_number());
    old_index_.reset();
  }

  [[nodiscard]] std::size_t free_rows() const { return free_count_ + capacity_ - high_water_; }

  /// Starts a new epoch. The rows retired so far are free once readers have the new state.
  void advance_epoch() {
    advance(index_number());
    free_count_ = unused_.size();
  }

  /// The id of the `index`-th row that the next `take_rows` will allocate. Thread-safe.
  [[nodiscard]] row_id free_row(std::size_t index) const {
    return index < free_count_ ? unused_[free_count_ - 1 - index]
                               : static_cast<row_id>(high_water_ + index - free_count_);
  }

  void take_rows(std::size_t count) {
    const std::size_t reused = min(count, free_count_);
    // Move retired rows from the back of `unused_` into the gap that the reused ones leave.
    const std::size_t moved = min(reused, unused_.size() - free_count_);
    free_count_ -= reused;
    std::copy_n(unused_.data() + unused_.size() - moved, moved, unused_.data() + free_count_);
    unused_.resize(unused_.size() - reused);
    high_water_ += count - reused;
    size_ += count;
  }

  /// Frees a row after a grace period: it cannot be reused until the next `recycle`.
  void retire(row_id id) {
    --size_;
    unused_.push_back(id);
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

  /// Frees in stream order, for when the destructor cannot wait.
  void free_after(cudaStream_t stream) noexcept {
    shared_.set_stream(stream);
    for (auto& segment : segments_) segment.set_stream(stream);
    index_.bytes().set_stream(stream);
    if (old_index_) old_index_->bytes().set_stream(stream);
  }

 private:
  /// The headroom is for erased keys, which stay until the next rebuild.
  static std::size_t initial_index_capacity(std::size_t rows) { return max(rows + rows / 4, 256); }

  [[nodiscard]] u32 index_number() const { return directory<Key>::index_of(shared().state); }
  /// The host's two indexes are numbered 1 and 2, since 0 is the device mirror.
  [[nodiscard]] u32 other_number() const { return 3 - index_number(); }

  /// Publishes a new epoch, in which readers use index number `index`.
  void advance(u32 index) {
    const u32 epoch = directory<Key>::epoch_of(shared().state) + 1;
    atomic_store(&shared_[0].state, epoch * directory<Key>::max_indexes + index);
  }

  /// An index of the initial size must also have the initial shape and hash order, to match the
  /// mirror.
  [[nodiscard]] index_owner make_index(const call<host_space>& call, std::size_t capacity) const {
    index_owner made =
        capacity == initial_capacity_
            ? index_owner(call, initial_shape_, index_load, {}, {}, shared_.resource())
            : index_.allocate_for_rehash(call, index_.counters(call), capacity, index_load);
    made.clear(call);
    return made;
  }

  /// The live keys in a new index with room for `rows`. Sizes grow by half, which keeps two indexes
  /// and the smallest rows within six times the size of the entries.
  [[nodiscard]] index_owner rebuilt_index(const call<host_space>& call, std::size_t rows) const {
    std::size_t capacity = initial_capacity_;
    while (capacity - capacity / 12 < rows) capacity += capacity / 2;
    index_owner next = make_index(call, capacity);
    workers_.parallel_for(index().slot_count(), 1 << 14, [&](auto first, auto last) {
      for_each_entry(first, last, [&](Key key, row_id id) {
        next.get().template insert<hashing::concurrent_writes::any>(key, id);
      });
    });
    return next;
  }

  bool try_shrink_index(const call<host_space>& call) {
    if (old_index_ || index_.capacity() < initial_capacity_ + initial_capacity_ / 2) return false;
    try {
      switch_to(make_index(call, initial_capacity_));
    } catch (const out_of_memory&) {
      return false;
    } catch (const std::bad_alloc&) {
      return false;
    }
    return true;
  }

  /// Clears the index word by word, since readers may be probing it.
  void wipe_index() {
    workers_.parallel_for(index_.bytes().size() / sizeof(u64), 1 << 16, [&](auto first, auto last) {
      hashing::table_layout<index_type>::clear_words(index(), first, last);
    });
  }

  void switch_to(index_owner&& next) {
    old_index_.emplace(std::exchange(index_, std::move(next)));
    publish_index(other_number());
  }

  void publish_index(u32 number) {
    shared_[0].indexes[number] = index();
    advance(number);
  }

  [[nodiscard]] auto make_segments(const call<host_space>& call, std::size_t rows) const {
    std::vector<host_buffer<std::byte>> made;
    try {
      for (std::size_t end = capacity_; end < rows + spare_rows(rows);) {
        const std::size_t size = row_segments::segment_size(static_cast<row_id>(end));
        made.push_back(allocate<std::byte>(call, size * row_bytes_, shared_.resource()));
        end += size;
      }
    } catch (const out_of_memory&) {
      // Release the segments made so far, or a pool would keep nearly all of the machine's memory.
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

  const executor& workers_;
  std::size_t row_bytes_;
  std::size_t initial_capacity_;
  host_buffer<directory<Key>> shared_;
  index_owner index_;
  hashing::table_shape initial_shape_;
  std::optional<index_owner> old_index_;
  std::vector<host_buffer<std::byte>> segments_;
  /// Free rows, and then retired ones, which a reader may still be copying.
  std::vector<row_id> unused_;
  std::size_t free_count_ = 0;
  std::size_t capacity_ = 0;
  std::size_t high_water_ = 0;  // No row from here on is in use or on a list.
  std::size_t size_ = 0;
};

}  // namespace cubby::detail::embedding
