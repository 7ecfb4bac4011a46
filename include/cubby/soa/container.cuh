#pragma once

#include <cubby/soa/detail/storage_of.cuh>
#include <cubby/soa/view.cuh>

namespace cubby {

/// A structure of arrays with a fixed capacity, in one allocation, with columns aligned to 128
/// bytes. The row count lives with the data, so kernels can add rows without the host knowing how
/// many.
///
/// Kernels and `_async` calls drop the rows that do not fit. The next plain call on the container,
/// on a view of it, or on a container that was filled from it then throws `capacity_error`, once,
/// unless `dropped` or `keep_what_fits` came first.
template <class Layout, class Space = device_space>
class soa {
  using call = detail::call<Space>;
  using storage_type = detail::columnar::soa_storage<Layout>;

 public:
  /// The template arguments, and what `view` and `const_view` return.
  using layout_type = Layout;
  using space_type = Space;
  using view_type = soa_view<Layout, Space>;
  using const_view_type = const_soa_view<Layout, Space>;

  /// A container with no memory. Makes no CUDA call.
  soa() = default;

  /// Makes an empty container, and waits until it is ready. To avoid that wait for each event,
  /// `clear_async` an existing one.
  ///
  /// @param capacity A number of rows, or `{rows, elements}` with a jagged column; see
  ///     `soa_capacity`.
  /// @throws capacity_error If a jagged column would have 2^32 elements or more.
  template <class Stream = cudaStream_t, detail::if_stream<Stream> = 0>
  explicit soa(const soa_capacity<Layout>& capacity, const Stream& stream = {})
      : soa(capacity, resource_ptr<Space>{}, stream) {}

  /// The same with memory from `resource`.
  soa(const soa_capacity<Layout>& capacity, const resource_ptr<Space>& resource,
      cuda::stream_ref stream = cudaStream_t{}) {
    const call call("cubby::soa", detail::any_device, stream);
    *this =
        soa(detail::allocate<std::byte>(call, view_type::bytes_for(capacity), resource), capacity);
    call.fill_bytes(memory_.data(), 0, placement_.zeroed_bytes);
    call.wait();
  }

  soa(soa&& other) noexcept { *this = std::move(other); }
  soa& operator=(soa&& other) noexcept {
    memory_ = std::move(other.memory_);
    placement_ = std::exchange(other.placement_, {});
    return *this;
  }
  ~soa() = default;

  /// For kernels. A view stays valid for as long as the memory does, so a temporary has none.
  [[nodiscard]] view_type view() & { return view_type(placement_.storage); }
  [[nodiscard]] const_view_type view() const& { return const_view(); }
  [[nodiscard]] const_view_type const_view() const& { return const_view_type(placement_.storage); }
  void view() const&& = delete;
  void const_view() const&& = delete;

  /// The number of live rows. A device container waits for `stream`.
  [[nodiscard]] std::size_t size(cuda::stream_ref stream = cudaStream_t{}) const {
    if (memory_.empty()) return 0;
    if (!detail::is_device<Space>) return view().size();
    const call call("cubby::soa::size", device(), stream);
    return placement_.storage.clamped_size(
        detail::columnar::checked_counters(call, counters()).appended);
  }

  /// The rows that there was no room for, since the last `clear`. Plain calls then do not throw
  /// for them. Copies keep the count.
  [[nodiscard]] std::size_t dropped(cuda::stream_ref stream = cudaStream_t{}) const {
    if (memory_.empty()) return 0;
    return detail::columnar::take_dropped(call("cubby::soa::dropped", device(), stream),
                                          counters());
  }

  /// Accepts from now on that rows are dropped, so that plain calls do not throw for them.
  /// `dropped` still counts them. New containers that are made from this one keep the setting.
  void keep_what_fits(cuda::stream_ref stream = cudaStream_t{}) {
    const call call("cubby::soa::keep_what_fits", device(), stream);
    if (memory_.empty()) call.fail("the container has no memory, or was moved from");
    detail::columnar::accept_dropped_rows(call, counters());
  }

  /// The most rows that there can be.
  [[nodiscard]] std::size_t capacity() const { return placement_.storage.max_rows; }

  /// Does what the view's `operator[]` does. A temporary has no rows to refer to.
  auto operator[](std::size_t index) & { return view()[index]; }
  auto operator[](std::size_t index) const& { return view()[index]; }
  void operator[](std::size_t) const&& = delete;

  /// Does what the view's `get` does. On the host, a device container needs the stream. A temporary
  /// gives up a column as a `buffer`, and a scalar by value.
  template <class Field, class... Stream>
  [[nodiscard]] decltype(auto) get(Stream... stream) & {
    return view().template get<Field>(stream...);
  }
  template <class Field, class... Stream>
  [[nodiscard]] decltype(auto) get(Stream... stream) const& {
    return view().template get<Field>(stream...);
  }
  template <class Field, class... Stream>
  [[nodiscard]] auto get(Stream... stream) && {
    const auto live = get<Field>(stream...);
    if constexpr (detail::columnar::is_scalar_field<Field>) {
      return live;
    } else {
      placement_ = {};
      return detail::keep(std::move(memory_), live);
    }
  }
  template <class Field, class... Stream>
  void get(Stream...) const&& = delete;

  /// Removes every row, and resets `dropped`. Container scalars keep their values.
  void clear(cuda::stream_ref stream = cudaStream_t{}) {
    const call call("cubby::soa::clear", device(), stream);
    if (!memory_.empty()) detail::columnar::checked_counters(call, counters(), /*discards=*/true);
    queue_clear(call);
    call.wait();
  }

  /// The same without waiting. Can be captured.
  void clear_async(cuda::stream_ref stream = cudaStream_t{}) {
    queue_clear({"cubby::soa::clear_async", device(), stream, detail::capture::allowed});
  }

  /// Sets the row count, for rows that are written by index or through Thrust. New rows are
  /// uninitialised. The layout must have no jagged column.
  ///
  /// @throws capacity_error If `rows` is more than `capacity()`.
  void resize(std::size_t rows, cuda::stream_ref stream = cudaStream_t{}) {
    static_assert(Layout::jagged_columns == 0, "cubby: rows with jagged columns must be appended");
    const call call("cubby::soa::resize", device(), stream);
    if (rows > capacity()) {
      call.template fail<capacity_error>(rows, " rows do not fit a capacity of ", capacity());
    }
    if (memory_.empty()) return;
    detail::columnar::checked_counters(call, counters());
    call.copy_bytes(&counters()->appended, &rows, sizeof rows);
    call.wait();
  }

  /// The size of the allocation, its resource, and its device; -1 in the host space.
  [[nodiscard]] std::size_t memory_bytes() const { return memory_.size(); }
  [[nodiscard]] resource_ptr<Space> resource() const { return memory_.resource(); }
  [[nodiscard]] int device() const { return memory_.device(); }

  /// Frees on `stream` instead of on the construction stream.
  void set_stream(cuda::stream_ref stream) noexcept { detail::set_streams<Space>(stream, memory_); }

 private:
  friend struct detail::access;

  template <class Visit>
  void for_each_buffer(const Visit& visit) const {
    visit(memory_);
  }

  /// The caller sets the counters and scalars.
  soa(buffer<std::byte, Space>&& memory, const soa_capacity<Layout>& capacity)
      : memory_(std::move(memory)), placement_(storage_type::place(memory_.data(), capacity)) {}

  [[nodiscard]] detail::columnar::row_counters* counters() const {
    return placement_.storage.counters;
  }

  void queue_clear(const call& call) {
    if (memory_.empty()) return;
    auto* first = reinterpret_cast<std::byte*>(&counters()->unreported.since_clear);
    call.fill_bytes(first, 0, memory_.data() + placement_.counter_bytes - first);
  }

  buffer<std::byte, Space> memory_;
  typename storage_type::placement placement_{};
};

/// A container in host memory, as transfers give.
template <class Layout>
using host_soa = soa<Layout, host_space>;

}  // namespace cubby
