// A table's memory, and its growth.
#pragma once

#include <cubby/hash/detail/bulk/insert.cuh>
#include <cubby/hash/detail/layout.cuh>

namespace cubby::detail {

template <class K, class V, class Space, class Hash, class Equal>
class table_owner {
 public:
  using table_type = table<K, V, Space, Hash, Equal>;
  using layout = table_layout<table_type>;

  /// Queues the making of an empty table for `entries` entries.
  table_owner(const call<Space>& call, std::size_t entries, double max_load, Hash hash, Equal equal,
              const resource_ptr<Space>& resource)
      : bytes_(allocate<std::byte>(call, layout(call, entries, max_load).bytes(), resource)),
        table_(layout(call, entries, max_load).over(bytes_.data(), hash, equal)),
        max_load_(max_load) {
    clear(call);
  }

  /// Adopts a copy of another table's bytes.
  template <class From>
  table_owner(const table_owner<K, V, From, Hash, Equal>& source, buffer<std::byte, Space> bytes)
      : bytes_(std::move(bytes)),
        table_(layout(source.get().shape())
                   .over(bytes_.data(), source.get().hash_function(), source.get().key_eq())),
        max_load_(source.max_load()) {}

  table_owner(table_owner&&) noexcept = default;
  ~table_owner() = default;

  /// Lambdas make good hashes, and cannot be assigned.
  table_owner& operator=(table_owner&& other) noexcept {
    new (&table_) table_type(other.table_);
    bytes_ = std::move(other.bytes_);
    max_load_ = other.max_load_;
    route = other.route;
    return *this;
  }

  [[nodiscard]] const table_type& get() const { return table_; }
  [[nodiscard]] const buffer<std::byte, Space>& bytes() const { return bytes_; }
  [[nodiscard]] buffer<std::byte, Space>& bytes() { return bytes_; }
  [[nodiscard]] double max_load() const { return max_load_; }
  [[nodiscard]] std::size_t capacity() const { return table_.shape().capacity; }

  /// This table as it would be if its bytes started at `base`.
  [[nodiscard]] table_type table_over(std::byte* base) const {
    return layout(table_.shape()).over(base, table_.hash_function(), table_.key_eq());
  }

  /// Waits for the stream.
  [[nodiscard]] table_counters counters(const call<Space>& call) const {
    return call.read(table_.counters());
  }

  void clear(const call<Space>& call) { layout::clear(call, table_); }

  /// An empty table like this one, with other values.
  template <class Other>
  [[nodiscard]] auto sibling(const call<Space>& call, std::size_t entries, double max_load) const {
    return table_owner<K, Other, Space, Hash, Equal>(
        call, entries, max_load, table_.hash_function(), table_.key_eq(), bytes_.resource());
  }

  /// Moves the entries to a new table, and waits. Changes nothing if it throws.
  void rebuild(const call<Space>& call, std::size_t entries, double max_load) {
    table_owner next = sibling<V>(call, entries, max_load);
    // Homes keep their order in a table of any size, so this streams rather than scatters.
    insert_direct(call, next.table_, table_batch<table_type>{table_}, table_.slot_count(),
                  keep_existing{});
    for_each_index(call, 1, carry_rejections{table_.counters(), next.table_.counters()});
    call.wait();
    set_streams<Space>(bytes_.stream(), next.bytes_);
    next.route = route;
    *this = std::move(next);
  }

  /// Grows until all of `batch` is sure to fit beside the `size` entries held. Returns whether the
  /// table moved.
  template <class Batch>
  bool make_room(const call<Space>& call, std::size_t size, const Batch& batch) {
    if (size + batch.size() <= capacity()) return false;
    const std::size_t room = capacity() - lesser(size, capacity());
    const std::size_t needed = size + count_new_keys(call, batch, greater(room, batch.size() / 4));
    if (needed <= capacity()) return false;
    try {
      rebuild(call, greater(needed, 2 * capacity()), max_load_);
    } catch (const out_of_memory&) {
      if (needed >= 2 * capacity()) throw;
      rebuild(call, needed, max_load_);
    }
    return true;
  }

  bulk_route route = bulk_route::automatic;

 private:
  /// The number of distinct keys that `batch` would add, or the batch's size if that is more than
  /// `limit`. A scratch set collects them from slices of doubling length, and grows between slices.
  template <class Batch>
  [[nodiscard]] std::size_t count_new_keys(const call<Space>& call, const Batch& batch,
                                           std::size_t limit) const {
    using new_keys = absent_keys<batch_slice<Batch>, table_type>;
    constexpr std::size_t first_slice = 1 << 16;
    auto seen = sibling<no_value>(call, lesser(batch.size(), first_slice), 0.5);
    std::size_t count = 0;
    u64 rejected = 0;
    for (std::size_t done = 0; done < batch.size();) {
      const std::size_t slice = lesser(batch.size() - done, greater(done, first_slice));
      if (count + lesser(count, slice) > seen.capacity()) seen.rebuild(call, 2 * count, 0.5);
      insert_direct(call, seen.get(), new_keys{{batch, done, slice}, table_}, slice,
                    keep_existing{});

      const table_counters::stripe total = seen.counters(call).total();
      count = total.inserted;
      const bool complete = std::exchange(rejected, total.rejected) == total.rejected;
      if (complete) done += slice;
      if (count > limit && done < batch.size()) return batch.size();
    }
    return count;
  }

  buffer<std::byte, Space> bytes_;
  table_type table_;
  double max_load_;
};

}  // namespace cubby::detail
