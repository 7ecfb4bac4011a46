/// The calls that `hash_map` and `hash_set` share.
#pragma once

#include <optional>

#include <cubby/core/copy.cuh>
#include <cubby/hash/detail/bulk/compaction.cuh>
#include <cubby/hash/detail/bulk/lookup.cuh>
#include <cubby/hash/detail/bulk/narrowing.cuh>
#include <cubby/hash/detail/bulk/visit.cuh>
#include <cubby/hash/detail/table_owner.cuh>

namespace cubby {
namespace detail {

template <class K, class V, class Space, class Hash, class Equal>
class hash_container {
  static_assert(std::is_trivially_copyable_v<K> && std::is_trivially_copyable_v<V>,
                "cubby: keys and values must be trivially copyable");

 public:
  /// The template arguments, and the settings that constructors take.
  using key_type = K;
  using space_type = Space;
  using options = hash_options<Hash, Equal>;

  /// An empty table that takes `expected_entries` without growing. Waits until it is ready.
  template <class Stream = cudaStream_t, if_stream<Stream> = 0>
  explicit hash_container(std::size_t expected_entries, const Stream& stream = {})
      : hash_container(expected_entries, options{}, nullptr, stream) {}

  hash_container(std::size_t expected_entries, const resource_ptr<Space>& resource,
                 cuda::stream_ref stream = cudaStream_t{})
      : hash_container(expected_entries, options{}, resource, stream) {}

  hash_container(std::size_t expected_entries, const options& settings,
                 cuda::stream_ref stream = cudaStream_t{})
      : hash_container(expected_entries, settings, nullptr, stream) {}

  hash_container(std::size_t expected_entries, const options& settings,
                 const resource_ptr<Space>& resource, cuda::stream_ref stream = cudaStream_t{})
      : hash_container(call<Space>(type_name, any_device, stream), expected_entries, settings,
                       resource) {}

  /// The number of entries.
  [[nodiscard]] std::size_t size(cuda::stream_ref stream = cudaStream_t{}) const {
    return memory_.counters(begin("cubby::size", stream)).size();
  }

  /// Writes the number of entries to a range of one `std::size_t`.
  template <class Size>
  void size_async(Size&& size, cuda::stream_ref stream = cudaStream_t{}) const {
    const auto call = begin("cubby::size_async", stream, capture::allowed);
    for_each_index(call, 1,
                   write_size{table().counters, output_of<std::size_t>(call, "size", size, 1)});
    keep<Size>(stream, size);
  }

  /// The number of entries that are sure to fit without growth.
  [[nodiscard]] std::size_t capacity() const { return memory_.capacity(); }
  [[nodiscard]] double max_load() const { return memory_.max_load(); }

  /// The bytes that the table occupies.
  [[nodiscard]] std::size_t memory_bytes() const { return memory_.bytes().size(); }
  [[nodiscard]] resource_ptr<Space> resource() const { return memory_.bytes().resource(); }
  [[nodiscard]] int device() const { return memory_.bytes().device(); }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept { set_streams<Space>(stream, memory_.bytes()); }

  /// Grows, if need be, to a capacity of `entries`.
  void reserve(std::size_t entries, cuda::stream_ref stream = cudaStream_t{}) {
    const auto call = begin("cubby::reserve", stream);
    entries > capacity() ? rebuild(call, entries, max_load()) : call.wait();
  }

  /// Moves to a new table, larger or smaller, for `entries` or for the entries held if they are
  /// more.
  void rehash(std::size_t entries, cuda::stream_ref stream = cudaStream_t{}) {
    rebuild(begin("cubby::rehash", stream), entries, max_load());
  }

  /// Moves to a new table with the same capacity at another maximum load.
  void set_max_load(double max_load, cuda::stream_ref stream = cudaStream_t{}) {
    rebuild(begin("cubby::set_max_load", stream), capacity(), max_load);
  }

  /// The number of keys that `_async` and in-kernel insertions have left out for want of room since
  /// the last call, or since `clear`.
  std::size_t take_rejected(cuda::stream_ref stream = cudaStream_t{}) {
    const auto call = begin("cubby::take_rejected", stream);
    const table_counters counters = memory_.counters(call);
    const u64 rejected = counters.total().rejected;
    if (rejected == counters.rejections_reported) return 0;
    call.copy_bytes(&table().counters->rejections_reported, &rejected, sizeof rejected);
    call.wait();
    return rejected - counters.rejections_reported;
  }

  /// Sets `found[i]` to whether `keys[i]` is present. `found` is a range of `bool` or of bytes.
  template <class Keys, class Found>
  void contains(const Keys& keys, Found&& found, cuda::stream_ref stream = cudaStream_t{}) const {
    const auto call = begin("cubby::contains", stream);
    queue_lookup(call, keys, nullptr, flags_of(call, found, std::size(keys)), nullptr);
    call.wait();
  }

  /// The same without waiting. Can be captured.
  template <class Keys, class Found>
  void contains_async(Keys&& keys, Found&& found, cuda::stream_ref stream = cudaStream_t{}) const {
    refuse_dangling<Keys>();
    const auto call = begin("cubby::contains_async", stream, capture::allowed);
    queue_lookup(call, keys, nullptr, flags_of(call, found, std::size(keys)), nullptr);
    keep<Keys, Found>(stream, keys, found);
  }

  /// Returns the number of entries removed.
  template <class Keys>
  std::size_t erase(const Keys& keys, cuda::stream_ref stream = cudaStream_t{}) {
    const auto call = begin("cubby::erase", stream);
    return erase_now(call, std::size(keys), eraser_of(call, keys));
  }

  /// The same without waiting. Can be captured.
  template <class Keys>
  void erase_async(Keys&& keys, cuda::stream_ref stream = cudaStream_t{}) {
    refuse_dangling<Keys>();
    const auto call = begin_change("cubby::erase_async", stream);
    for_each_index(call, std::size(keys), eraser_of(call, keys));
    compact_table(call, table());
    keep<Keys>(stream, keys);
  }

  /// Removes the entries for which `predicate(key, value)` is true, or `predicate(key)` in a set.
  /// Returns their number.
  template <class Predicate>
  std::size_t erase_if(const Predicate& predicate, cuda::stream_ref stream = cudaStream_t{}) {
    return erase_now(begin("cubby::erase_if", stream), table().slot_count(),
                     erase_slot_if<table_type, Predicate>{table(), predicate});
  }

  /// The same without waiting. Can be captured.
  template <class Predicate>
  void erase_if_async(const Predicate& predicate, cuda::stream_ref stream = cudaStream_t{}) {
    const auto call = begin_change("cubby::erase_if_async", stream);
    for_each_index(call, table().slot_count(),
                   erase_slot_if<table_type, Predicate>{table(), predicate});
    compact_table(call, table());
  }

  /// Removes every entry, and keeps the memory.
  void clear(cuda::stream_ref stream = cudaStream_t{}) {
    const auto call = begin("cubby::clear", stream);
    memory_.clear(call);
    call.wait();
    remember_size(0);
  }

  /// The same without waiting. Can be captured.
  void clear_async(cuda::stream_ref stream = cudaStream_t{}) {
    memory_.clear(begin_change("cubby::clear_async", stream));
  }

  /// Restores the speed that erasing wears away, in place, if enough has been erased to matter.
  /// Bulk erasing does this by itself; call it between kernels that erase through a view.
  void compact(cuda::stream_ref stream = cudaStream_t{}) {
    const auto call = begin("cubby::compact", stream);
    compact_table(call, table());
    call.wait();
  }

  /// The same without waiting. Can be captured.
  void compact_async(cuda::stream_ref stream = cudaStream_t{}) {
    compact_table(begin("cubby::compact_async", stream, capture::allowed), table());
  }

  /// Calls `function(key, value)`, or `function(key)` in a set, for every entry, in parallel.
  /// Unless the map is const, the function may take the value by reference and change it.
  template <class Function>
  void for_each(const Function& function, cuda::stream_ref stream = cudaStream_t{}) {
    const auto call = begin("cubby::for_each", stream);
    visit<true>(call, function);
    call.wait();
  }

  template <class Function>
  void for_each(const Function& function, cuda::stream_ref stream = cudaStream_t{}) const {
    const auto call = begin("cubby::for_each", stream);
    visit<false>(call, function);
    call.wait();
  }

  /// The same without waiting. Can be captured.
  template <class Function>
  void for_each_async(const Function& function, cuda::stream_ref stream = cudaStream_t{}) {
    visit<true>(begin("cubby::for_each_async", stream, capture::allowed), function);
  }

  template <class Function>
  void for_each_async(const Function& function, cuda::stream_ref stream = cudaStream_t{}) const {
    visit<false>(begin("cubby::for_each_async", stream, capture::allowed), function);
  }

 protected:
  friend struct access;
  using owner_type = table_owner<K, V, Space, Hash, Equal>;
  using table_type = typename owner_type::table_type;

  [[nodiscard]] const table_type& table() const { return memory_.get(); }

  /// The table, for a view or a graph that may change it without the host knowing.
  [[nodiscard]] const table_type& expose() {
    exposed_ = true;
    known_size_.reset();
    return table();
  }

  [[nodiscard]] call<Space> begin(const char* name, cuda::stream_ref stream,
                                  capture rule = capture::refused) const {
    if (memory_.bytes().empty())
      throw invalid_argument(message(name, ": the table was moved from"));
    return {name, device(), stream, rule};
  }

  template <class... Given>
  void keep(cuda::stream_ref stream, const std::remove_reference_t<Given>&... arguments) const {
    keep_temporaries<Space, Given...>(device(), stream, arguments...);
  }

  template <class Visit>
  void for_each_buffer(const Visit& visit) const {
    visit(memory_.bytes());
  }

  /// Begins an `_async` call that changes the size.
  [[nodiscard]] call<Space> begin_change(const char* name, cuda::stream_ref stream) {
    known_size_.reset();
    if constexpr (is_device<Space>) exposed_ = exposed_ || is_capturing(stream.get());
    return begin(name, stream, capture::allowed);
  }

  /// Grows first, so that a failure changes nothing. Returns the number of keys added.
  template <class Batch, class Op>
  std::size_t insert_now(const call<Space>& call, const Batch& batch, const Op& op) {
    refuse_unfit(call, batch, resource());
    const std::size_t before = current_size(call);
    if (memory_.make_room(call, before, batch)) exposed_ = false;
    known_size_.reset();
    insert_batch(call, table(), batch, op, resource(), memory_.route);
    return remember_size(memory_.counters(call).size()) - before;
  }

  template <class Batch, class Op>
  void queue_insert(const call<Space>& call, const Batch& batch, const Op& op,
                    insert_outcome* outcomes) {
    reject_unfit(call, batch, table().counters, outcomes);
    if (outcomes == nullptr) {
      insert_batch(call, table(), batch, op, resource(), memory_.route);
    } else {
      insert_direct(call, table(), batch, batch.size(), op, outcomes);
    }
  }

  template <class Keys>
  static auto key_batch(const call<Space>& call, const Keys& keys) {
    return make_batch<K, no_value>(input_of<K>(call, "keys", keys, std::size(keys)),
                                   repeated<no_value>{}, std::size(keys));
  }

  template <class Found>
  static u8* flags_of(const call<Space>& call, Found& found, std::size_t count) {
    static_assert(is_flag_range<Found>, "cubby: flags must be a range of bool or of bytes");
    return reinterpret_cast<u8*>(output_of<value_of<Found>>(call, "found", found, count));
  }

  template <class Keys>
  void queue_lookup(const call<Space>& call, const Keys& keys, V* values, u8* found,
                    const V* missing) const {
    auto queries = key_batch(call, keys);
    lookup_output<V> out{values, found, missing != nullptr, {}};
    if (missing != nullptr) std::memcpy(out.missing.bytes, missing, sizeof(V));
    lookup_batch(call, lookup_one<table_type, decltype(queries)>{table(), queries, out}, resource(),
                 memory_.route);
  }

  void queue_retrieval(const call<Space>& call, K* keys, V* values, std::size_t room,
                       std::size_t* count) const {
    call.fill_bytes(count, 0, sizeof *count);
    retrieve_entries(
        call, retrieval<table_type>{{table()}, keys, values, room, reinterpret_cast<u64*>(count)});
  }

  /// Copies all `size` entries out, and waits.
  void retrieve_now(const call<Space>& call, K* keys, V* values, std::size_t size) const {
    auto count = allocate<std::size_t>(call, 1, resource());
    queue_retrieval(call, keys, values, size, count.data());
    call.wait();
  }

  explicit hash_container(owner_type&& copy) : memory_(std::move(copy)) {}

  owner_type memory_;

 private:
  static constexpr const char* type_name =
      std::is_same_v<V, no_value> ? "cubby::hash_set" : "cubby::hash_map";

  hash_container(const call<Space>& call, std::size_t entries, const options& settings,
                 const resource_ptr<Space>& resource)
      : memory_(call, entries, settings.max_load, settings.hash, settings.equal, resource),
        known_size_(0) {
    call.wait();
  }

  [[nodiscard]] std::size_t current_size(const call<Space>& call) const {
    return known_size_ ? *known_size_ : memory_.counters(call).size();
  }

  std::size_t remember_size(std::size_t size) {
    if (!exposed_) known_size_ = size;
    return size;
  }

  void rebuild(const call<Space>& call, std::size_t entries, double max_load) {
    const std::size_t size = current_size(call);
    memory_.rebuild(call, greater(entries, size), max_load);
    exposed_ = false;
    remember_size(size);
  }

  template <class Keys>
  auto eraser_of(const call<Space>& call, const Keys& keys) const {
    auto first = input_of<K>(call, "keys", keys, std::size(keys));
    return erase_one<table_type, decltype(first)>{table(), first};
  }

  template <class Eraser>
  std::size_t erase_now(const call<Space>& call, std::size_t count, const Eraser& eraser) {
    const std::size_t before = current_size(call);
    known_size_.reset();
    for_each_index(call, count, eraser);
    const table_counters after = memory_.counters(call);
    if (is_worn(table(), after)) {
      compact_table(call, table());
      call.wait();
    }
    return before - remember_size(after.size());
  }

  template <bool Mutable, class Function>
  void visit(const call<Space>& call, const Function& function) const {
    for_each_index(call, table().slot_count(),
                   visit_slot<table_type, Function, Mutable>{table(), function});
  }

  /// Saves a plain call one round trip, while nothing else can have changed the size.
  std::optional<std::size_t> known_size_;
  bool exposed_ = false;
};

/// Copies a map or a set as the bytes of its table.
template <class Result, class Container, class Copier>
Result copy_table(const Container& source, Copier& copier) {
  const auto& owner = access::memory(source);
  if (owner.bytes().empty()) copier.call().fail("the table was moved from");
  using result_owner = remove_cvref_t<decltype(access::memory(std::declval<Result&>()))>;
  return access::make<Result>(result_owner(owner, copier(owner.bytes())));
}

}  // namespace detail
}  // namespace cubby
