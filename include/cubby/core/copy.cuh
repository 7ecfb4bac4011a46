/// Deep copies of containers, views and contiguous ranges. A range is copied into a `buffer`.
#pragma once

#include <cubby/core/detail/memory/background_copy.cuh>
#include <cubby/core/detail/memory/copier.cuh>
#include <cubby/core/detail/memory/temporaries.cuh>

namespace cubby {

/// Makes a deep copy of `source` in `Space`, and waits for it.
///
/// @param source A contiguous range in any memory, a hash map or set, a CSR matrix or view, a SoA
///     container or view, or `together` of those last two.
/// @param resource Where the copy's memory comes from. If it is null, a copy within one space uses
///     the source's, and a copy from the device to the host uses the pinned pool.
/// @return A `buffer` for a range, and otherwise the matching container in `Space`.
/// @throws invalid_argument For a one-based `csr_view`.
template <class Space, class Source>
[[nodiscard]] auto copy_to(const Source& source, detail::non_deduced<resource_ptr<Space>> resource,
                           cuda::stream_ref stream = cudaStream_t{}) {
  return detail::copy_now<Space>("cubby::copy_to", source, std::move(resource), stream);
}

/// The same with a null resource.
template <class Space, class Source>
[[nodiscard]] auto copy_to(const Source& source, cuda::stream_ref stream = cudaStream_t{}) {
  return copy_to<Space>(source, resource_ptr<Space>{}, stream);
}

/// Does what `copy_to<device_space>` does.
template <class Source>
[[nodiscard]] auto to_device(const Source& source, resource_ptr<device_space> resource,
                             cuda::stream_ref stream = cudaStream_t{}) {
  return detail::copy_now<device_space>("cubby::to_device", source, std::move(resource), stream);
}

/// The same with a null resource.
template <class Source>
[[nodiscard]] auto to_device(const Source& source, cuda::stream_ref stream = cudaStream_t{}) {
  return to_device(source, resource_ptr<device_space>{}, stream);
}

/// Does what `copy_to<host_space>` does. For a large or long-lived result, pass
/// `default_resource<host_space>()` to keep it out of pinned memory.
template <class Source>
[[nodiscard]] auto to_host(const Source& source, resource_ptr<host_space> resource,
                           cuda::stream_ref stream = cudaStream_t{}) {
  return detail::copy_now<host_space>("cubby::to_host", source, std::move(resource), stream);
}

/// The same with a null resource, so that a copy from the device lands in pinned memory.
template <class Source>
[[nodiscard]] auto to_host(const Source& source, cuda::stream_ref stream = cudaStream_t{}) {
  return to_host(source, resource_ptr<host_space>{}, stream);
}

/// Queues a copy of `source` into pooled pinned memory. A host-space source is copied at once. It
/// cannot be captured.
///
/// @param source Anything that `copy_to` takes. A cubby owner may be destroyed meanwhile; the
///     memory behind any other source must stay alive.
/// @return A `transfer` of what `to_host` would return.
template <class Source>
[[nodiscard]] auto to_host_async(Source&& source, cuda::stream_ref stream = cudaStream_t{}) {
  detail::refuse_dangling<Source>();
  detail::copier<detail::space_of<Source>, host_space> queue(
      {"cubby::to_host_async", stream, detail::async}, source, nullptr);
  return queue.finish_later(
      detail::copy_traits<detail::remove_cvref_t<Source>>::copy(source, queue));
}

namespace detail {

/// Only a copy from the host to the host can do without CUDA.
template <class Source, class Destination>
using copy_space = std::conditional_t<std::is_same_v<space_of<Source>, host_space> &&
                                          std::is_same_v<space_of<Destination>, host_space>,
                                      host_space, device_space>;

template <class Source, class Destination>
void copy_range(const char* name, const Source& source, Destination& destination, bool wait,
                cuda::stream_ref stream) {
  using T = element_of<Destination>;
  static_assert(std::is_same_v<value_of<const Source>, T>,
                "cubby: the destination is const, or its element type differs from the source's");
  const call<copy_space<Source, Destination>> call(
      name, max(device_of(source), device_of(destination)), stream,
      wait ? capture::refused : capture::allowed);

  const std::size_t count = std::size(source);
  call.check_length("destination", std::size(destination), count);
  if (!wait || is_device<space_of<Source>>)
    call.device_address("source", address_of(source), count);
  if (!wait || is_device<space_of<Destination>>) {
    call.device_address("destination", address_of(destination), count);
  }
  if (overlap(source, destination)) {
    call.fail("source and destination overlap");
  }
  const byte_copy copy{address_of(destination), address_of(source), count * sizeof(T)};
  if (!wait) return call.copy_bytes(copy.to, copy.from, copy.bytes);
  copy_any_memory(call, copy);
  call.wait();
}

}  // namespace detail

/// Copies one range into another, in any direction, and waits.
///
/// It moves 8 MiB or more between pageable and device memory on several CPU threads, if it may use
/// more than two. So do the deep copies that wait, and an embedding store's plain calls.
///
/// @param source,destination Contiguous ranges of one element type and length, in any memory.
/// @throws invalid_argument If the two overlap.
template <class Source, class Destination>
void copy(const Source& source, Destination&& destination,
          cuda::stream_ref stream = cudaStream_t{}) {
  detail::copy_range("cubby::copy", source, destination, true, stream);
}

/// Queues `copy` between device or pinned ranges. Can be captured.
template <class Source, class Destination>
void copy_async(Source&& source, Destination&& destination,
                cuda::stream_ref stream = cudaStream_t{}) {
  detail::refuse_dangling<Source>();
  detail::copy_range("cubby::copy_async", source, destination, false, stream);
  detail::keep_temporaries<detail::copy_space<Source, Destination>, Source, Destination>(
      detail::max(detail::device_of(source), detail::device_of(destination)), stream, source,
      destination);
}

}  // namespace cubby
