// The bodies of a map's and a set's calls.
#pragma once

#include <optional>

#include <cubby/core/detail/memory/temporaries.cuh>
#include <cubby/core/detail/runtime/deferred_error.cuh>
#include <cubby/hash/detail/bulk/compaction.cuh>
#include <cubby/hash/detail/bulk/narrowing.cuh>
#include <cubby/hash/detail/bulk/visit.cuh>
#include <cubby/hash/detail/container/growth.cuh>

namespace cubby::detail::hashing {

/// Waits, and throws if `table` has rejected keys that the host has not been told of.
template <class Space, class Table>
void check_table_overflow(const call<Space>& call, const Table& table) {
  if (overflow_state* state = table.overflow()) throw_if_rejected(call, call.read(state), state);
}

/// A template argument for a range is its forwarding reference's deduced type, or `none`.
template <class K, class V, class Space, class Hash, class Equal>
class container_impl : public table_owner<K, V, Space, Hash, Equal> {
  template <class Given>
  using argument = std::remove_reference_t<Given>&;
  template <class Given>
  using input = const std::remove_reference_t<Given>&;
  /// A `V` may itself be an array.
  template <class Values>
  static constexpr bool is_one_value = std::is_same_v<Values, V> || !is_range<Values>;

 public:
  using owner = table_owner<K, V, Space, Hash, Equal>;
  using table_type = typename owner::table_type;
  using owner::get;

  container_impl(const char* name, std::size_t entries, const hash_options<Hash, Equal>& settings,
                 const resource_ptr<Space>& resource, cuda::stream_ref stream)
      : container_impl(call<Space>(name, any_device, stream), entries, settings, resource) {}

  explicit container_impl(owner&& copy) : owner(std::move(copy)) {}

  [[nodiscard]] uninterruptible_call<Space> begin(const call_site& site) const {
    if (this->bytes().empty())
      throw invalid_argument(message(site.name, ": the table was moved from"));
    return {site.name, this->bytes().device(), site.stream, site.rule()};
  }

  /// The table, for a view or a graph that may change it at any time. The size is no longer cached.
  [[nodiscard]] const table_type& expose() {
    exposed_ = true;
    cached_size_.reset();
    return get();
  }

  [[nodiscard]] bool is_exposed() const { return exposed_; }

  /// Waits for the stream, and throws for rejected keys that the host has not been told of.
  [[nodiscard]] std::size_t read_size(const call<Space>& call) const {
    const table_counters now = this->counters(call);
    throw_if_rejected(call, now.overflow, get().overflow());
    return now.size();
  }

  [[nodiscard]] std::size_t size(const call_site& site) const { return read_size(begin(site)); }

  /// Throws as `size` does, but waits only if the size is not cached: else nothing was rejected.
  template <class CallSpace>
  void check_overflow(const call<CallSpace>& call) const {
    if (!cached_size_) check_table_overflow(call, get());
  }

  template <class Size>
  void size_async(const call_site& site, argument<Size> size) const {
    const auto call = begin(site);
    for_each_index(call, 1,
                   write_size{get().counters(), output_of<std::size_t>(call, "size", size, 1)});
    finish<Size>(site, call, size);
  }

  void reserve(const call_site& site, std::size_t entries) {
    if (entries > this->capacity()) return rehash(site, entries, this->max_load());
    wait(begin(site));
  }

  void reserve_scratch(const call_site& site, std::size_t keys) {
    const auto call = begin(site);
    check_overflow(call);
    owner::reserve_scratch(call, keys);
  }

  void rehash(const call_site& site, std::size_t entries, double max_load) {
    const auto call = begin(site);
    const std::size_t held = current_size(call);
    this->adopt(call, this->rehashed(call, max(entries, held), max_load));
    exposed_ = false;
    cache_size(held);
  }

  std::size_t take_rejected(const call_site& site) {
    const auto call = begin(site);
    const table_counters now = this->counters(call);
    const u64 rejected = now.total().rejected;
    const u64 count = max(rejected - now.rejections_taken, now.overflow.unreported);
    if (count == 0) return 0;
    call.copy_bytes(&get().counters()->rejections_taken, &rejected, sizeof rejected);
    take_deferred_error(call, &get().overflow()->unreported);
    return count;
  }

  void keep_what_fits(const call_site& site) { waive_overflow(begin(site), get().overflow()); }

  /// Returns the number of keys added.
  template <class Keys, class Values, class Op>
  std::size_t insert(const call_site& site, const Keys& keys, const Values& values, const Op& op) {
    const auto call = begin(site);
    return grow_and_insert(call, batch_of(call, keys, values), op);
  }

  /// Inserts one item for each key: the one whose position `Choose` picks.
  template <class Choose, class Keys, class Values, class Op>
  std::size_t insert_deduplicated(const call_site& site, const Keys& keys, const Values& values,
                                  const Op& op) {
    const auto call = begin(site);
    const auto batch = batch_of(call, keys, values);
    throw_if_narrowing(call, batch, resource());
    const auto [chosen_keys, chosen_values] = deduplicate<Choose>(call, batch);
    return grow_and_insert(call,
                           make_batch<K, V, const K*, const V*>(
                               chosen_keys.data(), chosen_values.data(), chosen_keys.size()),
                           op);
  }

  template <class Keys, class Values, class Outcomes, class Op>
  void insert_async(const call_site& site, input<Keys> keys, input<Values> values, const Op& op,
                    argument<Outcomes> outcomes) {
    refuse_dangling<Keys>();
    if constexpr (!is_one_value<remove_cvref_t<Values>>) refuse_dangling<Values>();
    const auto call = begin(site);
    auto* outcome_data =
        optional_output<insert_outcome>(call, "outcomes", outcomes, std::size(keys));
    const auto batch = batch_of(call, keys, values);
    invalidate_size(call);
    const table_type table = outcome_data == nullptr ? get() : get().without_overflow_state();
    reject_narrowing(call, batch, table, outcome_data);
    if (outcome_data == nullptr) {
      bulk_insert(call, table, batch, op, capturable_workspace());
    } else {
      insert_direct(call, table, batch, op, outcome_data);
    }
    finish<Keys, Values, Outcomes>(site, call, keys, values, outcomes);
  }

  /// `missing` may be null.
  template <class Keys, class Out, class Found>
  void lookup(const call_site& site, input<Keys> keys, argument<Out> out, argument<Found> found,
              const V* missing) const {
    refuse_dangling<Keys>();
    const auto call = begin(site);
    lookup_output<V> to{nullptr, flags_of(call, found, std::size(keys)), missing != nullptr, {}};
    to.values = optional_output<V>(call, "out", out, std::size(keys));
    if (missing != nullptr) std::memcpy(to.missing.bytes, missing, sizeof(V));
    auto queries = batch_of(call, keys, nullptr);
    // The check normally shares the final wait, but an in-place lookup must throw before it writes.
    if constexpr (is_contiguous<input<Keys>> && is_contiguous<argument<Out>>) {
      if (!site.is_async && overlap(keys, out)) check_overflow(call);
    }
    bulk_lookup(call, lookup_op<table_type, decltype(queries)>{get(), queries, to},
                this->const_workspace());
    if (!site.is_async) return wait(call);
    keep_temporaries<Space, Keys, Out, Found>(call.device(), site.stream, keys, out, found);
  }

  /// A plain call returns the number of entries removed.
  template <class Keys>
  std::size_t erase(const call_site& site, input<Keys> keys) {
    refuse_dangling<Keys>();
    const auto call = begin(site);
    const auto batch = batch_of(call, keys, nullptr);
    const std::size_t removed =
        run_eraser(site, call, [&] { bulk_erase(call, get(), batch, capturable_workspace()); });
    keep_temporaries<Space, Keys>(call.device(), site.stream, keys);
    return removed;
  }

  template <class Predicate>
  std::size_t erase_if(const call_site& site, const Predicate& predicate) {
    const auto call = begin(site);
    return run_eraser(site, call, [&] {
      for_each_index(call, get().slot_count(),
                     erase_slot_if<table_type, Predicate>{get(), predicate});
    });
  }

  void clear(const call_site& site) {
    const auto call = begin(site);
    if (!site.is_async) check_overflow(call);
    invalidate_size(call);
    owner::layout::clear_entries(call, get());
    finish(site, call);
    if (!site.is_async) cache_size(0);
  }

  void compact(const call_site& site) {
    const auto call = begin(site);
    if (!site.is_async) check_overflow(call);
    compact_table(call, get());
    finish(site, call);
  }

  template <bool Mutable, class Function>
  void for_each(const call_site& site, const Function& function) const {
    const auto call = begin(site);
    if (!site.is_async) check_overflow(call);
    for_each_index(call, get().slot_count(),
                   visit_slot<table_type, Function, Mutable>{get(), function});
    finish(site, call);
  }

  /// `values` is null for a set. One pass fills buffers for every entry, which are then cut down.
  template <class Predicate>
  void retrieve(const call_site& site, const Predicate& predicate, buffer<K, Space>& keys,
                buffer<V, Space>* values) const {
    const auto call = begin(site);
    keys = allocate<K>(call, read_size(call), resource());
    if (values != nullptr) *values = allocate<V>(call, keys.size(), resource());
    auto count = allocate_zeroed<u64>(call, resource());
    compact_unordered(
        call,
        retrieve_entry<table_type, Predicate>{{get()},
                                              predicate,
                                              keys.data(),
                                              values != nullptr ? values->data() : nullptr,
                                              keys.size()},
        count.data());
    if constexpr (!std::is_same_v<Predicate, every_entry>) {
      const std::size_t chosen = call.read(count.data());
      shrink(call, keys, chosen);
      if (values != nullptr) shrink(call, *values, chosen);
    }
    call.wait();
  }

  template <class Keys, class Values, class Count, class Predicate>
  void retrieve_async(const call_site& site, const Predicate& predicate, argument<Keys> keys,
                      argument<Values> values, argument<Count> count) const {
    const auto call = begin(site);
    const std::size_t capacity = std::size(keys);
    const retrieve_entry<table_type, Predicate> to{
        {get()},
        predicate,
        output_of<K>(call, "keys", keys, capacity),
        optional_output<V>(call, "values", values, capacity),
        capacity};
    auto* total = output_of<u64>(call, "count", count, 1);
    call.fill_bytes(total, 0, sizeof *total);
    compact_unordered(call, to, total);
    finish<Keys, Values, Count>(site, call, keys, values, count);
  }

  template <class Visit>
  void for_each_buffer(const Visit& visit) const {
    visit(this->bytes());
    visit(this->scratch());
  }

 private:
  container_impl(const call<Space>& call, std::size_t entries,
                 const hash_options<Hash, Equal>& settings, const resource_ptr<Space>& resource)
      : owner(call, entries, settings.max_load, settings.hash, settings.equal, resource),
        cached_size_(0) {
    call.wait();
  }

  [[nodiscard]] resource_ptr<Space> resource() const { return this->bytes().resource(); }

  /// Reserved scratch is also a limit.
  [[nodiscard]] bulk_workspace<Space> capturable_workspace() {
    bulk_workspace<Space> memory = this->workspace();
    if (memory.reserved_keys == 0) memory.of_graphs = &graph_scratch_;
    return memory;
  }

  void wait(const call<Space>& call) const { cached_size_ ? call.wait() : check_overflow(call); }

  template <class... Given>
  static void finish(const call_site& site, const call<Space>& call, input<Given>... arguments) {
    if (!site.is_async) return call.wait();
    keep_temporaries<Space, Given...>(call.device(), site.stream, arguments...);
  }

  template <class Keys, class Values>
  static auto batch_of(const call<Space>& call, const Keys& keys,
                       [[maybe_unused]] const Values& values) {
    if constexpr (!is_iterator_range<Keys>) static_assert(require_contiguous<Keys>());
    const std::size_t count = std::size(keys);
    auto first = input_of<K>(call, "keys", keys, count);
    if constexpr (std::is_null_pointer_v<Values>) {
      return make_batch<K, no_value>(first, constant_input<no_value>{}, count);
    } else if constexpr (is_one_value<Values>) {
      static_assert(
          std::is_convertible_v<Values, V> && std::is_pointer_v<Values> == std::is_pointer_v<V>,
          "cubby: the values must be a range, or one value for all keys");
      if constexpr (std::is_integral_v<V> && std::is_arithmetic_v<Values>) {
        if (!fits<V>(values)) call.fail("the value ", +values, " does not fit the table's type");
      }
      return make_batch<K, V>(first, constant_input<V>{static_cast<V>(values)}, count);
    } else {
      return make_batch<K, V>(first, input_of<V>(call, "values", values, count), count);
    }
  }

  /// A result holds on to at most twice the memory that it needs.
  template <class T>
  void shrink(const call<Space>& call, buffer<T, Space>& items, std::size_t size) const {
    if (size >= items.size() / 2) return items.truncate(size);
    auto smaller = allocate<T>(call, size, resource());
    call.copy_bytes(smaller.data(), items.data(), size * sizeof(T));
    items = std::move(smaller);
  }

  [[nodiscard]] std::size_t current_size(const call<Space>& call) const {
    return cached_size_ ? *cached_size_ : read_size(call);
  }

  std::size_t cache_size(std::size_t now) {
    if (!exposed_) cached_size_ = now;
    return now;
  }

  void invalidate_size(const call<Space>& call) {
    cached_size_.reset();
    exposed_ = exposed_ || call.capturing();
  }

  /// Deduplicates a batch, through a scratch map from key to position that is freed before this
  /// table grows.
  template <class Choose, class Batch>
  auto deduplicate(const call<Space>& call, const Batch& batch) const {
    auto positions_by_key = this->template make_empty_like<u64>(call, min(batch.size(), 1024), 0.5);
    const std::size_t count =
        insert_growing(call, positions_by_key, 0,
                       make_batch<K, u64>(batch.keys, counting_input{}, batch.size()), Choose{});
    std::pair chosen(allocate<K>(call, count, resource()), allocate<V>(call, count, resource()));
    auto gathered = allocate_zeroed<u64>(call, resource());
    using gather = gather_by_position<typename decltype(positions_by_key)::table_type, Batch, V>;
    compact_unordered(
        call, gather{{positions_by_key.get()}, batch, chosen.first.data(), chosen.second.data()},
        gathered.data());
    return chosen;
  }

  template <class Batch, class Op>
  std::size_t grow_and_insert(const call<Space>& call, const Batch& batch, const Op& op) {
    throw_if_narrowing(call, batch, resource());
    const std::size_t before = current_size(call);
    const std::size_t old_capacity = this->capacity();
    invalidate_size(call);
    const std::size_t after = insert_growing<Space, owner>(call, *this, before, batch, op);
    if (this->capacity() != old_capacity) exposed_ = false;
    return cache_size(after) - before;
  }

  template <class Eraser>
  std::size_t run_eraser(const call_site& site, const call<Space>& call, const Eraser& eraser) {
    const std::size_t before = site.is_async ? 0 : current_size(call);
    invalidate_size(call);
    eraser();
    if (site.is_async) {
      compact_table(call, get());
      return 0;
    }
    const table_counters after = this->counters(call);
    if (needs_compaction(get(), after)) {
      compact_table(call, get());
      call.wait();
    }
    return before - cache_size(after.size());
  }

  /// Saves a plain call one round trip. Empty if queued work or a view may have changed the size.
  std::optional<std::size_t> cached_size_;
  bool exposed_ = false;
  graph_block::weak_type graph_scratch_;
};

/// Copies a map or a set as the bytes of its table.
template <class Result, class Container, class Copier>
Result copy_container(const Container& source, Copier& copier) {
  const auto& owner = access::memory(source);
  if (owner.bytes().empty()) copier.call().fail("the table was moved from");
  if (copier.waits()) owner.check_overflow(copier.call());
  using result_owner =
      typename remove_cvref_t<decltype(access::memory(std::declval<Result&>()))>::owner;
  result_owner copy(owner, copier(owner.bytes()));
  if (owner.is_exposed()) {
    const empty_rooms step{copy.get().counters()};
    if (is_device<typename Copier::to_space> || !copier.waits()) {
      for_each_index(copier.call(), 1, step);
    } else {
      copier.call().wait();  // A kernel may not reach this copy.
      step(0);
    }
  }
  return access::make<Result>(std::move(copy));
}

}  // namespace cubby::detail::hashing
