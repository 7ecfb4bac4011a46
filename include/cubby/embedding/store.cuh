#pragma once

#include <cubby/core/detail/device/floats.cuh>
#include <cubby/core/detail/runtime/temporaries.cuh>
#include <cubby/embedding/detail/engine.cuh>
#include <cubby/embedding/detail/lookup/pooling.cuh>

namespace cubby {

/// Every key of a store, in no particular order. Row `i` belongs to `keys[i]`.
template <class Key, class T>
struct embedding_entries {
  host_buffer<Key> keys;
  host_buffer<T> rows;
};

/// A cache of fixed size in `Space`, in front of a host table that grows. No key is reserved.
///
/// Any calls may run together, from any threads and streams. A lookup sees every write that
/// returned before the lookup began to run. Of a write that it overlaps, it sees each row whole,
/// from before or from after. Lookups never wait for writes, and writes take turns.
///
/// `rows` and `out` are contiguous ranges or `strided_rows`. Plain calls take any memory, and
/// `_async` calls take device or pinned memory.
template <class Key, class T, class Space = device_space>
class embedding_store {
  static_assert(std::is_integral_v<Key> && (sizeof(Key) == 4 || sizeof(Key) == 8),
                "cubby: embedding keys must be integers of 32 or 64 bits");
  static_assert(std::is_same_v<T, float> || detail::is_half<T>,
                "cubby: embedding rows must be float, __half or __nv_bfloat16");

  using key_bits = std::make_unsigned_t<Key>;
  using engine = detail::store_engine<key_bits, Space>;
  using call = detail::call<Space>;
  using write_kind = detail::write_kind;
  using groups = detail::key_groups<key_bits>;

 public:
  /// The template arguments.
  using key_type = Key;
  using value_type = T;
  using space_type = Space;

  /// A tier behind the host table. It gets distinct keys, fills the rows that it has, and sets
  /// their flags. cubby does not keep the rows, but the function may `insert` them.
  using backing_function =
      std::function<void(host_span<const Key> keys, host_span<T> rows, host_span<bool> found)>;

  /// Only `width` and `device_bytes` must be set.
  struct options {
    /// The elements in a row, from 1 to 65,536.
    std::size_t width = 0;
    /// Bounds the cache and the key index together.
    std::size_t device_bytes = 0;
    /// The rows that fit without growth. The index is on the device only if it is sized by this.
    std::size_t expected_rows = 0;
    /// The rows to cache, which leaves the rest of the budget to the index. If unset, the index may
    /// take a quarter of the budget, and the cache takes the rest.
    std::optional<std::size_t> cache_rows = {};
    /// The CPU threads that gather misses and apply writes. 0 means one a core, up to 16.
    std::size_t threads = 0;
    /// The row of an unknown key; zeros if empty.
    std::vector<T> default_row = {};
    /// Plain lookups call it for unknown keys, maybe from several threads at once.
    backing_function backing = {};
    /// For the host table. The device space needs pinned memory, which is the default.
    resource_ptr<host_space> host_resource = {};
  };

  /// What a store made with `settings` holds, until it has had more than the expected number of
  /// keys.
  static embedding_memory memory_for(const options& settings) {
    const detail::named_call call("cubby::memory_for", cudaStream_t{});
    auto memory = detail::tiers<key_bits, Space>::memory_for(call, sizing_for(call, settings));
    memory.host_bytes += detail::miss_sample::size;
    return memory;
  }

  /// An empty store. Waits until it is ready. `resource` is for the cache, the index and scratch.
  explicit embedding_store(const options& settings, cuda::stream_ref stream = cudaStream_t{})
      : embedding_store(settings, nullptr, stream) {}

  embedding_store(const options& settings, const resource_ptr<Space>& resource,
                  cuda::stream_ref stream = cudaStream_t{})
      : width_(settings.width) {
    const call call("cubby::embedding_store", detail::any_device, stream);
    memory_ = std::make_unique<engine>(
        call, sizing_for(call, settings),
        settings.default_row.empty() ? nullptr : settings.default_row.data(), settings.threads,
        resource, settings.host_resource);
    if (!settings.backing) return;
    memory_->backing = [fetch = settings.backing, width = width_](
                           const key_bits* keys, std::size_t count, std::byte* rows, bool* found) {
      fetch({reinterpret_cast<const Key*>(keys), count},
            {reinterpret_cast<T*>(rows), count * width}, {found, count});
    };
  }

  /// What the store was made with, after defaults.
  [[nodiscard]] std::size_t width() const { return width_; }
  [[nodiscard]] std::size_t threads() const { return state().workers.threads(); }
  [[nodiscard]] resource_ptr<Space> resource() const { return state().stored.arena().resource(); }
  [[nodiscard]] int device() const { return state().stored.arena().device(); }

  /// The number of stored keys.
  [[nodiscard]] std::size_t size() const { return state().stored.size(); }

  /// What the store holds now.
  [[nodiscard]] embedding_memory memory() const {
    embedding_memory memory = state().stored.memory();
    memory.host_bytes += detail::miss_sample::size;
    memory.staging_bytes = state().lookups.staging_bytes();
    return memory;
  }

  /// The destructor waits for `stream`, and frees on it, instead of the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept {
    if (memory_) memory_->stored.set_stream(stream);
  }

  /// Whether lookups bring frequent keys into the cache, as they do at first. A graph keeps the
  /// setting that it was captured with.
  void set_promotion(bool on) { state().lookups.promotes = on; }
  [[nodiscard]] bool promotion() const { return state().lookups.promotes; }

  /// Stores a row for each key; the last of a repeated key wins. Returns the number of keys added.
  template <class Keys, class Rows>
  std::size_t insert(const Keys& keys, const Rows& rows, cuda::stream_ref stream = cudaStream_t{}) {
    return write("cubby::insert", write_kind::insert, keys, rows, take_last, stream).added;
  }

  /// Like `insert`, but skips unknown keys. Returns how many of `keys` were known.
  template <class Keys, class Rows>
  std::size_t update(const Keys& keys, const Rows& rows, cuda::stream_ref stream = cudaStream_t{}) {
    return write("cubby::update", write_kind::change, keys, rows, take_last, stream).matched;
  }

  /// Adds each row to its key's, in order and in float, and rounds once. Skips unknown keys.
  /// Returns how many of `keys` were known.
  template <class Keys, class Rows>
  std::size_t accumulate(const Keys& keys, const Rows& rows,
                         cuda::stream_ref stream = cudaStream_t{}) {
    return write("cubby::accumulate", write_kind::change, keys, rows, add_all, stream).matched;
  }

  /// Returns the number of keys removed.
  template <class Keys>
  std::size_t erase(const Keys& keys, cuda::stream_ref stream = cudaStream_t{}) {
    return write("cubby::erase", write_kind::erase, keys, nullptr, take_last, stream).present;
  }

  /// Brings the known ones of `keys` into the cache, however rare they are. A key can push out
  /// another of the same call, which is likely only when they fill much of the cache.
  template <class Keys>
  void prefetch(const Keys& keys, cuda::stream_ref stream = cudaStream_t{}) {
    write("cubby::prefetch", write_kind::prefetch, keys, nullptr, take_last, stream);
  }

  /// Removes every key, and keeps the memory.
  void clear(cuda::stream_ref stream = cudaStream_t{}) {
    const call call = begin("cubby::clear", true, stream);
    call.wait();
    memory_->stored.clear(call);
  }

  /// Copies every key and row out, as they stand between two writes.
  [[nodiscard]] embedding_entries<Key, T> retrieve_all() const {
    embedding_entries<Key, T> entries;
    state().stored.retrieve_all([&](std::size_t count) {
      entries = {host_buffer<Key>(count), host_buffer<T>(count * width_)};
      return std::pair<key_bits*, void*>(reinterpret_cast<key_bits*>(entries.keys.data()),
                                         entries.rows.data());
    });
    return entries;
  }

  /// Sets row `i` of `out` to the row of `keys[i]`, or to the default row.
  template <class Keys, class Out>
  embedding_hits lookup(const Keys& keys, Out&& out,
                        cuda::stream_ref stream = cudaStream_t{}) const {
    return look_up(begin("cubby::lookup", true, stream), true, keys, out);
  }

  /// Also fills `mask`: a range of `embedding_tier`, or of `bool` or bytes for "was found".
  template <class Keys, class Out, class Mask, detail::if_range<Mask> = 0>
  embedding_hits lookup(const Keys& keys, Out&& out, Mask&& mask,
                        cuda::stream_ref stream = cudaStream_t{}) const {
    static_assert(!detail::holds_hits<Mask>, "cubby: a plain lookup returns its hits");
    return look_up(begin("cubby::lookup", true, stream), true, keys, out, mask);
  }

  /// `_async` lookups can be captured, and their graphs stay valid through writes and growth. They
  /// do not ask the backing tier.
  template <class Keys, class Out>
  void lookup_async(Keys&& keys, Out&& out, cuda::stream_ref stream = cudaStream_t{}) const {
    detail::refuse_dangling<Keys>();
    look_up(begin("cubby::lookup_async", false, stream), false, keys, out);
    keep<Keys, Out>(stream, keys, out);
  }

  /// `report` is a mask, or a range of one `embedding_hits`.
  template <class Keys, class Out, class Report, detail::if_range<Report> = 0>
  void lookup_async(Keys&& keys, Out&& out, Report&& report,
                    cuda::stream_ref stream = cudaStream_t{}) const {
    detail::refuse_dangling<Keys>();
    look_up(begin("cubby::lookup_async", false, stream), false, keys, out, report);
    keep<Keys, Out, Report>(stream, keys, out, report);
  }

  template <class Keys, class Out, class Mask, class Hits, detail::if_range<Hits> = 0>
  void lookup_async(Keys&& keys, Out&& out, Mask&& mask, Hits&& hits,
                    cuda::stream_ref stream = cudaStream_t{}) const {
    detail::refuse_dangling<Keys>();
    look_up(begin("cubby::lookup_async", false, stream), false, keys, out, mask, hits);
    keep<Keys, Out, Mask, Hits>(stream, keys, out, mask, hits);
  }

  /// Sets row `i` of `out` to the rows of bag `i` combined. An unknown key adds the default row.
  /// Takes scratch for a row of each key.
  template <class Keys, class Out>
  embedding_hits lookup_pooled(const Keys& keys, const bags& grouping, Out&& out,
                               cuda::stream_ref stream = cudaStream_t{}) const {
    return pool(begin("cubby::lookup_pooled", true, stream), true, keys, grouping, out);
  }

  template <class Keys, class Out, class Mask, detail::if_range<Mask> = 0>
  embedding_hits lookup_pooled(const Keys& keys, const bags& grouping, Out&& out, Mask&& mask,
                               cuda::stream_ref stream = cudaStream_t{}) const {
    static_assert(!detail::holds_hits<Mask>, "cubby: a plain lookup returns its hits");
    return pool(begin("cubby::lookup_pooled", true, stream), true, keys, grouping, out, mask);
  }

  /// Does not check the offsets: it cuts a bag to the keys that there are.
  template <class Keys, class Out>
  void lookup_pooled_async(Keys&& keys, const bags& grouping, Out&& out,
                           cuda::stream_ref stream = cudaStream_t{}) const {
    detail::refuse_dangling<Keys>();
    pool(begin("cubby::lookup_pooled_async", false, stream), false, keys, grouping, out);
    keep<Keys, bags, Out>(stream, keys, grouping, out);
  }

  template <class Keys, class Out, class Report, detail::if_range<Report> = 0>
  void lookup_pooled_async(Keys&& keys, const bags& grouping, Out&& out, Report&& report,
                           cuda::stream_ref stream = cudaStream_t{}) const {
    detail::refuse_dangling<Keys>();
    pool(begin("cubby::lookup_pooled_async", false, stream), false, keys, grouping, out, report);
    keep<Keys, bags, Out, Report>(stream, keys, grouping, out, report);
  }

  template <class Keys, class Out, class Mask, class Hits, detail::if_range<Hits> = 0>
  void lookup_pooled_async(Keys&& keys, const bags& grouping, Out&& out, Mask&& mask, Hits&& hits,
                           cuda::stream_ref stream = cudaStream_t{}) const {
    detail::refuse_dangling<Keys>();
    pool(begin("cubby::lookup_pooled_async", false, stream), false, keys, grouping, out, mask,
         hits);
    keep<Keys, bags, Out, Mask, Hits>(stream, keys, grouping, out, mask, hits);
  }

 private:
  friend struct detail::access;

  static detail::store_sizing<key_bits> sizing_for(const detail::named_call& call,
                                                   const options& settings) {
    if (settings.width == 0 || settings.width > detail::max_row_width) {
      call.fail("the width must be from 1 to ", detail::max_row_width, ", not ", settings.width);
    }
    if (!settings.default_row.empty()) {
      call.check_length("default_row", settings.default_row.size(), settings.width);
    }
    if (settings.threads > 1024) call.fail("threads must be at most 1024, not ", settings.threads);
    return {call, settings.width * sizeof(T), settings.device_bytes, settings.expected_rows,
            settings.cache_rows};
  }

  [[nodiscard]] engine& state() const {
    if (!memory_) throw invalid_argument("cubby::embedding_store: the store was moved from");
    return *memory_;
  }

  [[nodiscard]] call begin(const char* name, bool plain, cuda::stream_ref stream) const {
    return {name, device(), stream, plain ? detail::capture::refused : detail::capture::allowed};
  }

  template <class... Given>
  void keep(cuda::stream_ref stream, const std::remove_reference_t<Given>&... arguments) const {
    detail::keep_temporaries<Space, Given...>(device(), stream, arguments...);
  }

  template <class Keys>
  static detail::byte_rows keys_of(const call& call, const Keys& keys) {
    static_assert(std::is_same_v<detail::value_of<const Keys>, Key>,
                  "cubby: an input range has the wrong element type");
    if (std::size(keys) >= groups::end) {
      call.template fail<capacity_error>("a batch has at most ", groups::end - 1, " keys, not ",
                                         std::size(keys));
    }
    return detail::bytes_of<Space>(keys);
  }

  static void take_last(const detail::host_input_rows& given, const groups& same_key,
                        detail::u32 first, const detail::row_shape& shape, const T*, T* next) {
    detail::copy_row(shape, given.row<std::byte>(same_key.last(first)),
                     reinterpret_cast<std::byte*>(next));
  }

  static void add_all(const detail::host_input_rows& given, const groups& same_key,
                      detail::u32 first, const detail::row_shape& shape, const T* old, T* next) {
    constexpr std::size_t piece = 256;
    const std::size_t width = shape.bytes() / sizeof(T);
    for (std::size_t done = 0; done < width; done += piece) {
      const std::size_t count = detail::lesser(width - done, piece);
      float sums[piece];
      for (std::size_t j = 0; j < count; ++j) sums[j] = static_cast<float>(old[done + j]);
      for (detail::u32 at = first; at != groups::end; at = same_key.next(at)) {
        const T* row = given.row<T>(at) + done;
        for (std::size_t j = 0; j < count; ++j) sums[j] += static_cast<float>(row[j]);
      }
      using bits = detail::uint_of<sizeof(T)>;
      for (std::size_t j = 0; j < count; ++j) {
        detail::atomic_store(reinterpret_cast<bits*>(next + done + j),
                             detail::copy_bits<bits>(static_cast<T>(sums[j])));
      }
    }
  }

  template <class Keys, class Rows, class MakeRow>
  detail::write_counts write(const char* name, write_kind kind, const Keys& keys,
                             [[maybe_unused]] const Rows& rows, const MakeRow& make_row,
                             cuda::stream_ref stream) {
    const call call = begin(name, true, stream);
    detail::byte_rows given;
    if constexpr (!std::is_null_pointer_v<Rows>) {
      given = detail::rows_of<const T>(call, "rows", rows, std::size(keys), width_);
    }
    const detail::host_input_rows host_keys(call, "keys", keys_of(call, keys));
    const detail::host_input_rows host_rows(call, "rows", given);
    call.wait();
    const auto shape = detail::row_shape::of(
        width_ * sizeof(T), reinterpret_cast<std::uintptr_t>(given.data) | given.stride);
    return memory_->stored.write(
        call, kind, host_keys.row<key_bits>(), std::size(keys),
        [&](const groups& same_key, detail::u32 first, const std::byte* old, std::byte* next) {
          make_row(host_rows, same_key, first, shape, reinterpret_cast<const T*>(old),
                   reinterpret_cast<T*>(next));
        });
  }

  template <class Keys, class Out, class... Reports>
  embedding_hits look_up(const call& call, bool plain, const Keys& keys, Out& out,
                         Reports&... reports) const {
    const detail::byte_rows given = detail::rows_of<T>(call, "out", out, std::size(keys), width_);
    const detail::reachable_rows<Space> rows(call, "out", given, plain, resource());
    return memory_->look_up(call, plain, keys_of(call, keys), rows.get(),
                            detail::reports_of(call, std::size(keys), reports...),
                            [&] { rows.take_out(call); });
  }

  template <class Keys, class Out, class... Reports>
  embedding_hits pool(const call& call, bool plain, const Keys& keys, const bags& grouping,
                      Out& out, Reports&... reports) const {
    const std::size_t count = std::size(keys);
    const detail::byte_rows given_keys = keys_of(call, keys);
    const detail::checked_bags<Space> checked(call, grouping, count, plain, resource());
    const detail::reachable_rows<Space> pooled(
        call, "out", detail::rows_of<T>(call, "out", out, checked.size(), width_), plain,
        resource());
    auto rows = detail::allocate<T>(call, count * width_, resource());
    return memory_->look_up(call, plain, given_keys,
                            detail::rows_of<T>(call, "rows", rows, count, width_),
                            detail::reports_of(call, count, reports...), [&] {
                              checked.queue(call, rows.data(), width_, pooled.get());
                              pooled.take_out(call);
                            });
  }

  std::size_t width_;
  std::unique_ptr<engine> memory_;
};

/// The same cache and bookkeeping with no GPU.
template <class Key, class T>
using host_embedding_store = embedding_store<Key, T, host_space>;

}  // namespace cubby
