// Parses the bytes of a Matrix Market file, or only its header.
#pragma once

#include <cubby/sparse/detail/market/reader.cuh>

namespace cubby::detail::sparse {

template <class T, class Index, class Offset>
csr_matrix<T, Index, host_space, Offset> parse_market(std::string_view name, std::string_view bytes,
                                                      const market_read_options& options) {
  const call<host_space> call("cubby::read_matrix_market", any_device, cudaStream_t{});
  try {
    std::string utf8;
    market::reader<T, Index, Offset> reader(call, name, to_utf8(name, bytes, utf8), options);
    return adopt(reader.read(), reader.header().rows, reader.header().cols);
  } catch (const std::bad_alloc&) {
    call.fail<out_of_memory>("not enough memory to read ", name);
  }
}

inline market_header parse_market_header(std::string_view name, std::string_view bytes) {
  std::string utf8;
  market::scanner in(name, to_utf8(name, bytes, utf8));
  return market::read_header(in);
}

}  // namespace cubby::detail::sparse
