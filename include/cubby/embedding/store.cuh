/// The embedding store.
#pragma once

#include <cubby/embedding/detail/operations.cuh>
#include <cubby/embedding/gradients.cuh>

namespace cubby {

/// Every key of a store, in no particular order. Row `i` belongs to `keys[i]`.
template <class Key, class T>
struct embedding_entries {
  host_buffer<Key> keys;
  host_buffer<T> rows;
};

/// A table of rows that live in `Space` while they fit its budget. Beyond that, the rarer ones live
/// in host memory, which grows. No key is reserved.
///
/// Any calls may run together, from any threads and streams. A lookup sees every write that
/// returned before the lookup began to run. Of a write that it overlaps, it sees each row whole,
/// from before or from after. Lookups never wait for a write to end. Writes, training steps and
/// exports run one at a time, and throw `invalid_argument` from inside a sink or a further tier's
/// function other than `backing`. The replay of a captured step is a write that the store cannot
/// see coming, so you must order it against the other writes, exports and `flush`.
/// Wait for it before `size`, `steps` or `retrieve_all`, which take no stream.
///
/// A plain write or an export waits for its own stream and for the queued `_async` steps, and so
/// for a lookup on another stream only if such a step is behind it. A write that runs out of memory
/// or has a wrong argument changes nothing. If one of its kernels cannot be launched, it may be
/// partly applied.
///
/// A key that occurs twice in a batch may get its row from before a write once, and from after it
/// once. The tier that answers a key may differ between runs.
///
/// A key that only `restore` has is known to plain lookups, writes, steps and exports. A call that
/// needs a further tier and cannot reach it throws `invalid_argument`, and changes nothing.
///
/// `keys` is a contiguous range of `Key`; 2^32 - 1 of them or more throw `capacity_error`. `rows`,
/// `out` and `gradients` are contiguous ranges of `T`, with `width()` elements a row, or are
/// `strided_rows`. Plain calls take any memory, and `_async` calls take device or pinned memory.
///
/// @tparam Key An integer of 32 or 64 bits.
/// @tparam T `float`, `__half` or `__nv_bfloat16`.
template <class Key, class T, class Space = device_space>
class embedding_store {
  static_assert(std::is_integral_v<Key> && (sizeof(Key) == 4 || sizeof(Key) == 8),
                "cubby: embedding keys must be integers of 32 or 64 bits");
  static_assert(std::is_same_v<T, float> || detail::is_half<T>,
                "cubby: embedding rows must be float, __half or __nv_bfloat16");

  using engine = detail::embedding::store_engine<T, Space>;

 public:
  /// The template arguments.
  using key_type = Key;
  using value_type = T;
  using space_type = Space;

  /// A tier behind the store, for lookups. It gets distinct keys, fills the rows that it has,
  /// and sets their flags. cubby does not keep the rows, but the function may `insert` them.
  using backing_function =
      std::function<void(host_span<const Key> keys, host_span<T> rows, host_span<bool> found)>;

  /// A tier that rows are evicted to, for lookups and writes. It is like `backing_function`, but
  /// also fills in each row's `state_width()` floats of state, which start as the optimiser's
  /// first. Rows that it gives must stay in it until they are erased.
  using restore_function = std::function<void(host_span<const Key> keys, host_span<T> rows,
                                              host_span<float> states, host_span<bool> found)>;

  /// Some entries, and what takes them from an export or an eviction. It may look keys up, but not
  /// write to the store.
  using chunk_type = embedding_chunk<Key, T>;
  using chunk_function = std::function<void(const chunk_type&)>;

  /// Only `width` and `device_bytes` must be set.
  struct options {
    /// The elements in a row, from 1 to 65,536.
    std::size_t width = 0;
    /// Bounds the rows on the device, and the index of those on the host, together.
    std::size_t device_bytes = 0;
    /// If these will not fit the device, the host has room for the rest from the start, and their
    /// index is on the device if it fits. It moves to the host once the rows there, with the
    /// reserve, have passed the expected number by a quarter, or by a sixth if keys are being
    /// erased.
    std::size_t expected_rows = 0;
    /// The rows that the device holds, rounded up to a multiple of 8, which leaves the rest of the
    /// budget to the index. If unset, the index may take a quarter of it, and rows take the rest.
    std::optional<std::size_t> cache_rows = {};
    /// The CPU threads that gather rows from the host, counting the caller's. 0 means one a core,
    /// up to 16. They start on first use. A stream host function sets them to work, so one of yours
    /// that blocks can delay a lookup.
    std::size_t threads = 0;
    /// The row of an unknown key; zeros if empty.
    std::vector<T> default_row = {};
    /// Plain lookups call it for unknown keys, maybe from several threads at once. Each does so on
    /// the calling thread with no lock held, and passes on what it throws. Its rows are not counted
    /// or exported as the store's. With `max_rows`, the store is a cache of them.
    backing_function backing = {};
    /// For the rows on the host. The device space needs pinned memory, which is the default.
    resource_ptr<host_space> host_resource = {};
    /// How `apply_gradients` changes rows. Its state takes room beside each row, in both tiers.
    embedding_optimizer optimizer = {};
    /// Gives each unknown key a row of its own, in place of `default_row`.
    std::optional<embedding_initializer> initializer = {};
    /// The most keys to hold, or 0 for no limit. A write that would pass it first evicts the
    /// least recently used, and at least a 32nd of the limit. Use is tracked by hash, so a key can
    /// look more recent than it is, but never less. That takes 8 bytes of `device_bytes` for each
    /// row of the limit, up to an eighth of the budget.
    std::size_t max_rows = 0;
    /// Gets the entries that are about to be evicted. If it throws they stay, and the write fails.
    chunk_function evict = {};
    /// Calls ask it for the keys that the store does not hold, maybe from several threads at once.
    /// Writes, steps and creating lookups first bring those rows back, with their state. It takes
    /// the place of `backing`, and may not write to the store.
    restore_function restore = {};
    /// Removes keys, which it may not have, from the tier of `restore` or `backing`. `erase` and
    /// `clear` need it. If it throws, the store keeps its keys, so repeat the call.
    std::function<void(host_span<const Key> keys)> erase = {};
    /// Returns every key of that tier, in any order and maybe repeated. `clear` needs it, and so
    /// does an export of all that `restore` has.
    std::function<std::vector<Key>()> list = {};
    /// Has a step skip a key that has no row and no initializer, rather than throw.
    bool skip_unknown_keys = false;
    /// Host memory that is kept for the new rows of `_async` steps that find the device full, from
    /// the first `_async` step on. It counts the rows, and not their index. By default it is an
    /// eighth of `device_bytes`, up to 64 MiB. That first step waits for the allocation alone, and
    /// may be captured all the same.
    std::optional<std::size_t> reserve_bytes = {};
    /// Has an `_async` step that is not being captured wait to make room if the device might not
    /// take all its keys, rather than count on the reserve. Every key counts as new until a step
    /// waits for its keys to be looked up, and corrects the count. With `max_rows`, or once a step
    /// has been captured, all such steps wait.
    bool waits_for_room = false;
  };

  /// Returns what a store made with `settings` holds, until it has had more than the expected
  /// number of keys or an `_async` step. It checks the settings as the constructor does.
  static embedding_memory memory_for(const options& settings) {
    const detail::named_call call("cubby::embedding_store::memory_for", cudaStream_t{});
    return engine::memory_for(call, detail::embedding::store_settings<Key, T>(call, settings));
  }

  /// Makes an empty store, and waits until it is ready.
  ///
  /// @throws invalid_argument If an option is out of range, if `device_bytes` is too small for
  ///     `cache_rows`, or if `expected_rows` is over `max_rows`. Also if both `default_row` and
  ///     `initializer` are set, or both `backing` and `restore`; if `max_rows` has `restore`
  ///     without `evict`, or `evict` with `backing`; or if `erase` or `list` has no tier.
  /// @throws capacity_error If `expected_rows` or `cache_rows` is more than a store can hold.
  explicit embedding_store(const options& settings, cuda::stream_ref stream = cudaStream_t{})
      : embedding_store(settings, nullptr, stream) {}

  /// The same with device memory and scratch from `resource`.
  embedding_store(const options& settings, const resource_ptr<Space>& resource,
                  cuda::stream_ref stream = cudaStream_t{})
      : width_(settings.width) {
    const detail::call<Space> call("cubby::embedding_store", detail::any_device, stream);
    memory_ = std::make_shared<engine>(
        call, detail::embedding::store_settings<Key, T>(call, settings), resource);
  }

  /// A store can be moved, but not copied. Its destructor waits for the construction stream and for
  /// `_async` steps, but not for lookups and replays on other streams. A store may be a global, and
  /// the program's exit then waits up to 5 seconds for pending lookups.
  embedding_store(embedding_store&&) noexcept = default;
  embedding_store& operator=(embedding_store&&) noexcept = default;
  ~embedding_store() = default;

  /// What the store was made with, after defaults.
  [[nodiscard]] std::size_t width() const { return width_; }
  [[nodiscard]] std::size_t threads() const { return state().workers.threads(); }
  [[nodiscard]] resource_ptr<Space> resource() const { return state().storage.arena().resource(); }
  [[nodiscard]] int device() const { return state().storage.arena().device(); }

  /// The floats of optimiser state beside each row.
  [[nodiscard]] std::size_t state_width() const {
    return state().storage.tables()[table_].format.state_floats;
  }

  /// The steps so far, or what an import has set. It waits for `_async` steps that are queued.
  [[nodiscard]] std::uint64_t steps() const {
    return state().with_counters("cubby::embedding_store::steps",
                                 [&] { return state().storage.counters().steps; });
  }

  /// The number of keys that the store holds, without those that only a further tier has. It
  /// waits for `_async` steps that are queued.
  [[nodiscard]] std::size_t size() const {
    return state().with_counters("cubby::embedding_store::size",
                                 [&] { return state().storage.size_of(table_); });
  }

  /// What the store holds now.
  [[nodiscard]] embedding_memory memory() const { return state().memory(); }

  /// The destructor waits for `stream`, and frees on it, instead of the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    if (memory_) memory_->storage.set_stream(stream);
  }

  /// Whether lookups bring frequent keys from the host to the device, as they do at first. A graph
  /// keeps the setting that it was captured with.
  void set_promotion(bool on) { state().lookups.promotes = on; }
  [[nodiscard]] bool promotion() const { return state().lookups.promotes; }

  /// Changes the numbers of the optimiser for later steps, such as Adam's betas. A graph keeps
  /// those that it was captured with.
  ///
  /// @throws invalid_argument If one is out of range, or if the rule or the initial accumulator
  ///     would change.
  void set_optimizer(const embedding_optimizer& optimizer) {
    state().set_optimizer({"cubby::embedding_store::set_optimizer", cudaStream_t{}}, optimizer);
  }

  /// Throws what the next plain call would for the `_async` calls that have run, and does not wait.
  /// Every plain call that takes a stream throws these errors, as does `retrieve_all`. `size` and
  /// `steps` do not.
  void throw_deferred_errors() const {
    state().storage.errors().report({"cubby::embedding_store", cudaStream_t{}});
  }

  /// Stores a row for each key; the last of a repeated key wins. A known key keeps its optimiser
  /// state, so to start that anew, erase the key first.
  ///
  /// @param keys A contiguous range of `Key`.
  /// @param rows A row for each key: a contiguous range of `T`, or `strided_rows`.
  /// @return The number of keys added.
  /// @throws capacity_error If the batch has more distinct keys than `max_rows`, or the table would
  ///     pass its limit of 4 billion rows.
  template <class Keys, class Rows>
  std::size_t insert(const Keys& keys, const Rows& rows, cuda::stream_ref stream = cudaStream_t{}) {
    return operate({"cubby::embedding_store::insert", stream}).insert(keys, rows);
  }

  /// Does what `insert` does, but skips unknown keys.
  ///
  /// @return How many of `keys` were known.
  /// @throws invalid_argument With `backing`, if the store lacks a key or has `max_rows`.
  template <class Keys, class Rows>
  std::size_t update(const Keys& keys, const Rows& rows, cuda::stream_ref stream = cudaStream_t{}) {
    return operate({"cubby::embedding_store::update", stream}).template change<false>(keys, rows);
  }

  /// Adds each row to its key's, in order and in float, and rounds once. Skips unknown keys. The
  /// arguments and errors are as for `update`, and the optimiser's state is kept too.
  ///
  /// @return How many of `keys` were known.
  template <class Keys, class Rows>
  std::size_t accumulate(const Keys& keys, const Rows& rows,
                         cuda::stream_ref stream = cudaStream_t{}) {
    return operate({"cubby::embedding_store::accumulate", stream})
        .template change<true>(keys, rows);
  }

  /// Removes these keys, from a further tier too, and keeps their memory for others.
  ///
  /// @return The number of keys removed, apart from any that only `backing` had.
  /// @throws invalid_argument If there is a further tier, and no `options::erase`.
  template <class Keys>
  std::size_t erase(const Keys& keys, cuda::stream_ref stream = cudaStream_t{}) {
    return operate({"cubby::embedding_store::erase", stream}).erase(keys);
  }

  /// Brings those of `keys` that are on the host to the device, however rare they are. It leaves
  /// out a key that could only replace one of this call. A key has only eight slots to choose from,
  /// so a prefetch of as many keys as the cache has slots leaves about 14% of them out.
  template <class Keys>
  void prefetch(const Keys& keys, cuda::stream_ref stream = cudaStream_t{}) {
    operate({"cubby::embedding_store::prefetch", stream})
        .template prefetch<const Keys&>(keys, nullptr);
  }

  /// `prefetch` without waiting. It is no write, so it can run beside a step, and it also spares
  /// the keys of the prefetch before it. Can be captured.
  template <class Keys>
  void prefetch_async(Keys&& keys, cuda::stream_ref stream = cudaStream_t{}) {
    operate({"cubby::embedding_store::prefetch_async", stream, detail::async})
        .template prefetch<Keys>(keys, nullptr);
  }

  /// Removes every key, from a further tier too, and keeps the memory.
  ///
  /// @throws invalid_argument If there is such a tier, and no `options::erase` or `options::list`.
  void clear(cuda::stream_ref stream = cudaStream_t{}) {
    operate({"cubby::embedding_store::clear", stream}).clear();
  }

  /// Copies every key and row into new host buffers, as they stand between two writes.
  ///
  /// @throws invalid_argument If there is a `restore`, and no `options::list`.
  [[nodiscard]] embedding_entries<Key, T> retrieve_all() const {
    embedding_entries<Key, T> entries;
    state().on_own_stream("cubby::embedding_store::retrieve_all", [&](const auto& call) {
      operate({call.name(), call.stream()}).retrieve_all(entries.keys, entries.rows);
    });
    return entries;
  }

  /// Calls `sink` with every entry and its optimiser state, as they stand between two writes.
  /// Lookups go on meanwhile, and writes wait.
  ///
  /// With `max_rows`, the store's own entries come from the least recently used on. Import them in
  /// chunks of a 32nd of the limit, and the new store will evict them in about that order.
  ///
  /// @param sink Gets at least one chunk. A chunk's memory lasts only until it returns.
  /// @return A mark of that moment, from which a later export can start.
  /// @throws invalid_argument If `sink` is empty, or there is a `restore` and no `options::list`.
  embedding_mark export_entries(const chunk_function& sink,
                                cuda::stream_ref stream = cudaStream_t{}) const {
    return export_entries(sink, embedding_export_options{}, stream);
  }

  /// The same for only the changes since a mark or the rows that the store holds, neither of which
  /// needs `options::list`, or in chunks of another size.
  ///
  /// @throws invalid_argument Also if the mark belongs to another store, or to one with both
  ///     `backing` and `max_rows`.
  embedding_mark export_entries(const chunk_function& sink,
                                const embedding_export_options& settings,
                                cuda::stream_ref stream = cudaStream_t{}) const {
    if (!sink)
      throw invalid_argument("cubby::embedding_store::export_entries: the function is empty");
    return operate({"cubby::embedding_store::export_entries", stream})
        .export_entries(sink, settings);
  }

  /// A mark of this moment, with no export.
  [[nodiscard]] embedding_mark mark(cuda::stream_ref stream = cudaStream_t{}) const {
    return operate({"cubby::embedding_store::mark", stream}).export_entries(nullptr, {});
  }

  /// Erases the chunk's `erased` keys, and then stores its entries. If it has no states, their
  /// optimiser starts anew.
  ///
  /// @return The number of keys added.
  /// @throws invalid_argument If the chunk has another width, or another optimiser's amount of
  ///     state, or as for `erase`.
  /// @throws capacity_error As for `insert`.
  std::size_t import_entries(const chunk_type& chunk, cuda::stream_ref stream = cudaStream_t{}) {
    return operate({"cubby::embedding_store::import_entries", stream}).import_entries(chunk);
  }

  /// Takes one optimiser step. A repeated key's gradients are summed first, in float, and its new
  /// row is rounded once. An unknown key starts from the initializer's row. It takes about 60 bytes
  /// of scratch for each key, and a row of floats for every 16 keys.
  ///
  /// @param gradients A row for each key: the gradient of that row of `lookup(keys, out)`.
  /// @return The number of keys added.
  /// @throws invalid_argument If `learning_rate` is negative or not finite; if a key is unknown,
  ///     with no initializer and no `skip_unknown_keys`; if the optimiser's finite check fails; or
  ///     as for `update`.
  /// @throws capacity_error As for `insert`, if the step adds keys.
  template <class Keys, class Gradients>
  std::size_t apply_gradients(const Keys& keys, const Gradients& gradients, double learning_rate,
                              cuda::stream_ref stream = cudaStream_t{}) {
    return train({"cubby::embedding_store::apply_gradients", stream})
        .step(keys, nullptr, gradients, learning_rate);
  }

  /// The same with a row of `gradients` for each bag of `lookup_pooled(keys, grouping, out)`.
  /// After max pooling, each goes to the first key that has the greatest value when the step runs.
  template <class Keys, class Gradients>
  std::size_t apply_gradients(const Keys& keys, const bags& grouping, const Gradients& gradients,
                              double learning_rate, cuda::stream_ref stream = cudaStream_t{}) {
    return train({"cubby::embedding_store::apply_gradients", stream})
        .step(keys, &grouping, gradients, learning_rate);
  }

  /// The same by gradients that have been summed.
  std::size_t apply_gradients(const embedding_gradients_view<Key, Space>& summed,
                              double learning_rate, cuda::stream_ref stream = cudaStream_t{}) {
    return train({"cubby::embedding_store::apply_gradients", stream})
        .step(detail::access::memory(summed), learning_rate);
  }

  /// `apply_gradients` without waiting. Can be captured, and the graph stays valid through writes
  /// and growth. You must order its replays against other writes.
  ///
  /// New rows that the device has no room for go to the reserve. A step that would pass that too,
  /// or that the plain call would refuse, changes nothing. The store's next plain call then throws,
  /// once: `capacity_error` for lack of room, and otherwise `invalid_argument`.
  ///
  /// @param learning_rate A number, or a range of one `float` that is read when the step runs.
  /// @throws invalid_argument If the store has a further tier, or has `max_rows` and may not wait
  ///     for room.
  template <class Keys, class Gradients, class Rate, detail::embedding::if_number<Rate> = 0>
  void apply_gradients_async(Keys&& keys, Gradients&& gradients, Rate&& learning_rate,
                             cuda::stream_ref stream = cudaStream_t{}) {
    train({"cubby::embedding_store::apply_gradients_async", stream, detail::async})
        .template step_async<Keys, Gradients, Rate>(keys, nullptr, gradients, learning_rate);
  }

  /// The same with a row of `gradients` for each bag.
  template <class Keys, class Gradients, class Rate, detail::embedding::if_number<Rate> = 0>
  void apply_gradients_async(Keys&& keys, const bags& grouping, Gradients&& gradients,
                             Rate&& learning_rate, cuda::stream_ref stream = cudaStream_t{}) {
    train({"cubby::embedding_store::apply_gradients_async", stream, detail::async})
        .template step_async<Keys, Gradients, Rate>(keys, &grouping, gradients, learning_rate);
  }

  /// The same by gradients that have been summed, which must last until the step has run.
  template <class Rate, detail::embedding::if_number<Rate> = 0>
  void apply_gradients_async(const embedding_gradients_view<Key, Space>& summed,
                             Rate&& learning_rate, cuda::stream_ref stream = cudaStream_t{}) {
    train({"cubby::embedding_store::apply_gradients_async", stream, detail::async})
        .template step_async<Rate>(detail::access::memory(summed), learning_rate);
  }

  /// Sums the gradients of `lookup(keys, out)` by key, and changes no row. A step by the sums of
  /// one batch gives the bits that a step by that batch does.
  ///
  /// @param summed An `embedding_gradients` to add to, or an `embedding_gradients_view` to
  /// overwrite.
  /// @throws invalid_argument If `summed` is for a store of another width, or is too short a view.
  template <class Keys, class Gradients, class Summed>
  void sum_gradients(const Keys& keys, const Gradients& gradients, Summed&& summed,
                     cuda::stream_ref stream = cudaStream_t{}) const {
    train({"cubby::embedding_store::sum_gradients", stream})
        .template sum<const Keys&, const Gradients&>(keys, nullptr, gradients,
                                                     detail::access::memory(summed));
  }

  /// The same with a row of `gradients` for each bag.
  template <class Keys, class Gradients, class Summed>
  void sum_gradients(const Keys& keys, const bags& grouping, const Gradients& gradients,
                     Summed&& summed, cuda::stream_ref stream = cudaStream_t{}) const {
    train({"cubby::embedding_store::sum_gradients", stream})
        .template sum<const Keys&, const Gradients&>(keys, &grouping, gradients,
                                                     detail::access::memory(summed));
  }

  /// `sum_gradients` without waiting. With a view, it can be captured.
  template <class Keys, class Gradients, class Summed>
  void sum_gradients_async(Keys&& keys, Gradients&& gradients, Summed&& summed,
                           cuda::stream_ref stream = cudaStream_t{}) const {
    train({"cubby::embedding_store::sum_gradients_async", stream, detail::async})
        .template sum<Keys, Gradients>(keys, nullptr, gradients, detail::access::memory(summed));
  }

  /// The same for bags. If their offsets are bad it adds nothing, and the next plain call throws.
  ///
  /// @throws invalid_argument After max pooling, if the store has a further tier.
  template <class Keys, class Gradients, class Summed>
  void sum_gradients_async(Keys&& keys, const bags& grouping, Gradients&& gradients,
                           Summed&& summed, cuda::stream_ref stream = cudaStream_t{}) const {
    train({"cubby::embedding_store::sum_gradients_async", stream, detail::async})
        .template sum<Keys, Gradients>(keys, &grouping, gradients, detail::access::memory(summed));
  }

  /// Makes the rows that `_async` steps have put in the reserve part of the host tier, and refills
  /// the reserve. Lookups and prefetches can then bring those rows to the device. Every plain write
  /// does that too.
  ///
  /// @throws capacity_error If an earlier `_async` step found no room. The reserve is refilled
  ///     first, so the step can be taken again.
  void flush(cuda::stream_ref stream = cudaStream_t{}) {
    operate({"cubby::embedding_store::flush", stream}).flush();
  }

  /// Sets row `i` of `out` to the row of `keys[i]`. An unknown key gets its row from `backing` or
  /// `restore`, or else the initializer's or the default row.
  ///
  /// @param keys A contiguous range of `Key`.
  /// @param out Room for a row for each key: a contiguous range of `T`, or `strided_rows`.
  /// @return How many keys each tier answered.
  template <class Keys, class Out>
  embedding_hits lookup(const Keys& keys, Out&& out,
                        cuda::stream_ref stream = cudaStream_t{}) const {
    return operate({"cubby::embedding_store::lookup", stream})
        .template lookup<const Keys&, Out&>(false, keys, nullptr, out);
  }

  /// The same, and stores each unknown key with the row that it was given. The hits count a new row
  /// as missing.
  ///
  /// @throws capacity_error As for `insert`.
  template <class Keys, class Out>
  embedding_hits lookup(const Keys& keys, Out&& out, create_missing_t,
                        cuda::stream_ref stream = cudaStream_t{}) {
    return operate({"cubby::embedding_store::lookup", stream})
        .template lookup<const Keys&, Out&>(true, keys, nullptr, out);
  }

  /// The same as the first form, and tells where each row came from.
  ///
  /// @param mask A range with an element for each key: an `embedding_tier`, or a `bool` or a
  ///     one-byte integer for whether the key was found.
  template <class Keys, class Out, class Mask, detail::if_range<Mask> = 0>
  embedding_hits lookup(const Keys& keys, Out&& out, Mask&& mask,
                        cuda::stream_ref stream = cudaStream_t{}) const {
    static_assert(!detail::embedding::holds_hits<Mask>, "cubby: a plain lookup returns its hits");
    return operate({"cubby::embedding_store::lookup", stream})
        .template lookup<const Keys&, Out&, Mask&>(false, keys, nullptr, out, mask);
  }

  /// `lookup` without waiting. Can be captured, and the graph stays valid through writes and
  /// growth.
  ///
  /// A graph keeps its route. One that is captured while all the rows fit the device always reads
  /// its misses in one kernel. With rows on the host, one of 16,384 keys or more has memory nodes,
  /// and with several `threads` a host node and its own staging memory, so instantiate it only
  /// once. `hits`, and rows too wide to pool in shared memory, also need memory nodes.
  ///
  /// @throws invalid_argument If there is a further tier, which it cannot ask.
  template <class Keys, class Out>
  void lookup_async(Keys&& keys, Out&& out, cuda::stream_ref stream = cudaStream_t{}) const {
    operate({"cubby::embedding_store::lookup_async", stream, detail::async})
        .template lookup<Keys, Out>(false, keys, nullptr, out);
  }

  /// The same with one report. It does not throw for a further tier, but reports the keys that
  /// the store does not hold as missing.
  ///
  /// @param report A mask as for `lookup`, or a range of one `embedding_hits`.
  template <class Keys, class Out, class Report, detail::if_range<Report> = 0>
  void lookup_async(Keys&& keys, Out&& out, Report&& report,
                    cuda::stream_ref stream = cudaStream_t{}) const {
    operate({"cubby::embedding_store::lookup_async", stream, detail::async})
        .template lookup<Keys, Out, Report>(false, keys, nullptr, out, report);
  }

  /// The same with both a mask and a range of one `embedding_hits`.
  template <class Keys, class Out, class Mask, class Hits, detail::if_range<Hits> = 0>
  void lookup_async(Keys&& keys, Out&& out, Mask&& mask, Hits&& hits,
                    cuda::stream_ref stream = cudaStream_t{}) const {
    operate({"cubby::embedding_store::lookup_async", stream, detail::async})
        .template lookup<Keys, Out, Mask, Hits>(false, keys, nullptr, out, mask, hits);
  }

  /// Sets row `i` of `out` to the rows of bag `i` combined. An unknown key counts, with the row
  /// that `lookup` would give it. It takes up to 128 MiB of scratch for rows that are on the host,
  /// and up to 64 MiB for a few long bags, or if rows are too wide for shared memory.
  ///
  /// @param out Room for a row for each bag: a contiguous range of `T`, or `strided_rows`.
  /// @return How many keys each tier answered.
  /// @throws invalid_argument If the keys do not make whole bags, if the offsets do not rise from 0
  ///     to the number of keys, or if max pooling has weights.
  template <class Keys, class Out>
  embedding_hits lookup_pooled(const Keys& keys, const bags& grouping, Out&& out,
                               cuda::stream_ref stream = cudaStream_t{}) const {
    return operate({"cubby::embedding_store::lookup_pooled", stream})
        .template lookup<const Keys&, Out&>(false, keys, &grouping, out);
  }

  /// The same, and fills a mask as `lookup` does, with an element for each key.
  template <class Keys, class Out, class Mask, detail::if_range<Mask> = 0>
  embedding_hits lookup_pooled(const Keys& keys, const bags& grouping, Out&& out, Mask&& mask,
                               cuda::stream_ref stream = cudaStream_t{}) const {
    static_assert(!detail::embedding::holds_hits<Mask>, "cubby: a plain lookup returns its hits");
    return operate({"cubby::embedding_store::lookup_pooled", stream})
        .template lookup<const Keys&, Out&, Mask&>(false, keys, &grouping, out, mask);
  }

  /// The same as the first form, and stores each unknown key as `lookup` does.
  template <class Keys, class Out>
  embedding_hits lookup_pooled(const Keys& keys, const bags& grouping, Out&& out, create_missing_t,
                               cuda::stream_ref stream = cudaStream_t{}) {
    return operate({"cubby::embedding_store::lookup_pooled", stream})
        .template lookup<const Keys&, Out&>(true, keys, &grouping, out);
  }

  /// `lookup_pooled` under the rules of `lookup_async`. If the offsets are bad, it stays in bounds
  /// but gives wrong rows, also for some good bags, and the store's next plain call after it has
  /// run throws `invalid_argument`, once.
  template <class Keys, class Out>
  void lookup_pooled_async(Keys&& keys, const bags& grouping, Out&& out,
                           cuda::stream_ref stream = cudaStream_t{}) const {
    operate({"cubby::embedding_store::lookup_pooled_async", stream, detail::async})
        .template lookup<Keys, Out>(false, keys, &grouping, out);
  }

  /// The same with a mask, or with a range of one `embedding_hits`.
  template <class Keys, class Out, class Report, detail::if_range<Report> = 0>
  void lookup_pooled_async(Keys&& keys, const bags& grouping, Out&& out, Report&& report,
                           cuda::stream_ref stream = cudaStream_t{}) const {
    operate({"cubby::embedding_store::lookup_pooled_async", stream, detail::async})
        .template lookup<Keys, Out, Report>(false, keys, &grouping, out, report);
  }

  /// The same with both a mask and a range of one `embedding_hits`.
  template <class Keys, class Out, class Mask, class Hits, detail::if_range<Hits> = 0>
  void lookup_pooled_async(Keys&& keys, const bags& grouping, Out&& out, Mask&& mask, Hits&& hits,
                           cuda::stream_ref stream = cudaStream_t{}) const {
    operate({"cubby::embedding_store::lookup_pooled_async", stream, detail::async})
        .template lookup<Keys, Out, Mask, Hits>(false, keys, &grouping, out, mask, hits);
  }

 private:
  friend struct detail::access;

  embedding_store(std::shared_ptr<engine> shared, detail::u32 table)
      : width_(shared->storage.tables()[table].width), table_(table), memory_(std::move(shared)) {}

  [[nodiscard]] engine& state() const {
    if (!memory_) throw invalid_argument("cubby::embedding_store: the store was moved from");
    return *memory_;
  }

  [[nodiscard]] auto operate(const detail::call_site& site) const {
    return detail::embedding::store_operations<Key, T, Space>(state(), table_, site);
  }

  [[nodiscard]] auto train(const detail::call_site& site) const {
    return detail::embedding::trainer<Key, T, Space>(state(), table_, site);
  }

  std::size_t width_;
  /// Among a collection's.
  detail::u32 table_ = 0;
  std::shared_ptr<engine> memory_;
};

/// The same tiers and bookkeeping with no GPU.
template <class Key, class T>
using host_embedding_store = embedding_store<Key, T, host_space>;

}  // namespace cubby
