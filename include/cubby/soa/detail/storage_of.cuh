// Gets the storage of a call's argument, which may be a container or a view.
#pragma once

#include <cubby/soa/view.cuh>

namespace cubby {
template <class Layout, class Space>
class soa;
}  // namespace cubby

namespace cubby::detail::columnar {

/// The elements of a plain range, checked for a call.
template <class Space, class Source, if_range<Source> = 0>
auto storage_of(const call<Space>& call, const char* what, Source& source) {
  if (is_device<space_of<Source>> && !call.owns(source))
    call.check_memory(what, address_of(source), std::size(source));
  return span<element_of<Source>, space_of<Source>>(address_of(source), std::size(source));
}

/// The storage of a container or a view, checked for a call.
template <class Space, class Source, only_if<!is_range<Source>> = 0>
auto storage_of(const call<Space>& call, const char* what, const Source& source) {
  const auto view = source.view();
  if (access::memory(view).counters == nullptr)
    call.fail(what, " has no memory, or was moved from");
  if constexpr (std::is_trivially_copyable_v<Source> && is_device<typename Source::space_type>) {
    call.check_memory(what, access::memory(view).counters, 1);
  }
  return access::memory(view);
}

}  // namespace cubby::detail::columnar
