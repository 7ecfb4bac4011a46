// Puts two columns of one type end to end.
#pragma once

#include <cubby/relational/detail/keys/gather.cuh>

namespace cubby::detail::relational {

struct column_pair {
  general_column front;
  general_column back;
  std::size_t front_rows;

  CUBBY_HD bool operator()(std::size_t i) const {
    return i < front_rows ? front.passes_mask(i) : back.passes_mask(i - front_rows);
  }
};

struct write_joined_offset {
  column_pair both;
  void* out;

  CUBBY_HD void operator()(std::size_t i) const {
    const u64 in_back = i > both.front_rows ? both.back.offset(i - both.front_rows) : 0;
    store_bits(out, both.front.format.bytes, i,
               both.front.offset(min(i, both.front_rows)) + in_back);
  }
};

/// For columns that the library has made, whose strings start at offset 0 and fit their offsets.
template <class Space>
any_buffer<Space> concatenate(const call<Space>& call, const any_buffer<Space>& front,
                              const any_buffer<Space>& back, const resource_ptr<Space>& resource) {
  const column_pair both{trusted_column(front.view()), trusted_column(back.view()), front.size};
  any_buffer<Space> out = allocate_column(call, front.type, front.size + back.size, resource);
  if (both.front.format.is_string()) {
    out.data = allocate<std::byte>(call, front.data.size() + back.data.size(), resource);
    for_each_index(call, out.size + 1, write_joined_offset{both, out.offsets.data()});
  }
  call.copy_bytes(out.data.data(), front.data.data(), front.data.size());
  call.copy_bytes(out.data.data() + front.data.size(), back.data.data(), back.data.size());
  if (!front.validity.empty() || !back.validity.empty())
    out.validity = make_mask(call, out.size, both, resource);
  return out;
}

}  // namespace cubby::detail::relational
