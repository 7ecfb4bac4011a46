// Interface: `table_owner` holds a table's memory and scratch, and rehashes it to another size.
#pragma once

#include <cubby/hash/detail/bulk/rehash.cuh>
#include <cubby/hash/detail/bulk/route.cuh>

namespace cubby::detail::hashing {

/// Each table gets its own hash order. A program that makes its tables in the same order gets the
/// same ones.
inline u32 next_seed(const table_shape& shape) {
  static u32 tables = 0;
  return mix(shape.seed + atomic_add(&tables, 1) + 1);
}

template <class K, class V, class Space, class Hash, class Equal>
class table_owner {
 public:
  using table_type = table_ref<K, V, Space, Hash, Equal>;
  using layout = table_layout<table_type>;

  /// Queues the allocation and clearing of a table for `entries` entries.
  table_owner(const call<Space>& call, std::size_t entries, double max_load, Hash hash, Equal equal,
              const resource_ptr<Space>& resource)
      : table_owner(call, reseeded(layout(call, entries, max_load).shape()), max_load,
                    std::move(hash), std::move(equal), resource) {
    clear(call);
  }

  /// The memory is not cleared.
  table_owner(const call<Space>& call, const table_shape& shape, double max_load, Hash hash,
              Equal equal, const resource_ptr<Space>& resource)
      : bytes_(allocate<std::byte>(call, layout(shape).bytes(), resource)),
        table_(layout(shape).over(bytes_.data(), hash, equal)),
        max_load_(max_load) {}

  /// Adopts a copy of another table's bytes.
  template <class From>
  table_owner(const table_owner<K, V, From, Hash, Equal>& source, buffer<std::byte, Space> bytes)
      : bytes_(std::move(bytes)),
        table_(layout(source.get().shape())
                   .over(bytes_.data(), source.get().hash_function(), source.get().key_eq())),
        max_load_(source.max_load()),
        shares_seed_(true) {}

  table_owner(table_owner&&) noexcept = default;
  ~table_owner() = default;

  table_owner& operator=(table_owner&& other) noexcept {
    take_table(other);
    scratch_ = std::move(other.scratch_);
    scratch_keys_ = other.scratch_keys_;
    route = other.route;
    return *this;
  }

  [[nodiscard]] const table_type& get() const { return table_; }
  [[nodiscard]] const buffer<std::byte, Space>& bytes() const { return bytes_; }
  [[nodiscard]] buffer<std::byte, Space>& bytes() { return bytes_; }
  [[nodiscard]] const buffer<std::byte, Space>& scratch() const { return scratch_; }
  [[nodiscard]] double max_load() const { return max_load_; }
  [[nodiscard]] std::size_t capacity() const { return table_.shape().capacity; }

  void set_stream(cuda::stream_ref stream) noexcept {
    set_streams<Space>(stream, bytes_, scratch_);
  }

  /// For calls that have the table to themselves.
  [[nodiscard]] bulk_workspace<Space> workspace() {
    return {bytes_.resource(), route, scratch_.view(), scratch_keys_};
  }

  /// For const calls, which may run together and so cannot share the scratch.
  [[nodiscard]] bulk_workspace<Space> const_workspace() const {
    return {bytes_.resource(), route, {}, 0};
  }

  /// This table as it would be if its bytes started at `base`.
  [[nodiscard]] table_type table_over(std::byte* base) const {
    return layout(table_.shape()).over(base, table_.hash_function(), table_.key_eq());
  }

  /// Waits for the stream.
  [[nodiscard]] table_counters counters(const call<Space>& call) const {
    return call.read(table_.counters());
  }

  void clear(const call<Space>& call) { layout::clear(call, table_); }

  /// Waits for the stream. Only a packed table on the device has a use for scratch.
  void reserve_scratch(const call<Space>& call, std::size_t keys) {
    keys = is_device<Space> && table_type::packed ? min(keys, max_chunk) : 0;
    auto scratch = allocate<std::byte>(
        call, scratch_bytes_for(keys, sizeof(typename table_type::cell)), bytes_.resource());
    call.wait();
    set_streams<Space>(bytes_.stream(), scratch);
    scratch_ = std::move(scratch);
    scratch_keys_ = keys;
  }

  /// An empty table like this one, with other values.
  template <class Other>
  [[nodiscard]] auto make_empty_like(const call<Space>& call, std::size_t entries,
                                     double max_load) const {
    table_owner<K, Other, Space, Hash, Equal> made(call, entries, max_load, table_.hash_function(),
                                                   table_.key_eq(), bytes_.resource());
    made.route = route;
    return made;
  }

  /// Allocates the target of a rehash, but does not clear it. `held` are this table's counters.
  [[nodiscard]] table_owner allocate_for_rehash(const call<Space>& call, const table_counters& held,
                                                std::size_t entries, double max_load) const {
    // Keeping the seed lets the rehash stream. In a smaller table it would cluster the keys,
    // though, and long probes show that this seed already does.
    table_shape shape = reseeded(layout(call, entries, max_load).shape());
    if (shape.groups >= table_.shape().groups && held.size() != 0 && held.longest_probe == 0 &&
        !shares_seed_) {
      shape.seed = table_.shape().seed;
    }
    return {call, shape, max_load, table_.hash_function(), table_.key_eq(), bytes_.resource()};
  }

  /// A new table with these entries and this count of rejected keys.
  [[nodiscard]] table_owner rehashed(const call<Space>& call, std::size_t entries,
                                     double max_load) const {
    const table_counters held = counters(call);
    table_owner next = allocate_for_rehash(call, held, entries, max_load);
    move_entries(call, table_, next.table_, held.size());
    if (held.total().rejected != 0 || held.overflow.keeps_what_fits != 0)
      for_each_index(call, 1, copy_rejections{table_.counters(), next.table_.counters()});
    return next;
  }

  /// Waits for the stream, and replaces the table by `next`'s.
  void adopt(const call<Space>& call, table_owner&& next) {
    call.wait();
    next.set_stream(bytes_.stream());
    take_table(next);
  }

  bulk_route route = bulk_route::automatic;

 private:
  static table_shape reseeded(table_shape shape) {
    shape.seed = next_seed(shape);
    return shape;
  }

  /// Uses placement new, because the hash may be a lambda, which cannot be assigned.
  void take_table(table_owner& other) noexcept {
    new (&table_) table_type(other.table_);
    bytes_ = std::move(other.bytes_);
    max_load_ = other.max_load_;
    shares_seed_ = other.shares_seed_;
  }

  buffer<std::byte, Space> bytes_;
  table_type table_;
  double max_load_;
  bool shares_seed_ = false;  // With the table that this is a copy of.
  buffer<std::byte, Space> scratch_;
  std::size_t scratch_keys_ = 0;
};

}  // namespace cubby::detail::hashing
