// The host side of a `join_table`'s calls: checks their arguments, and probes the table.
#pragma once

#include <cubby/core/detail/memory/temporaries.cuh>
#include <cubby/relational/detail/join/probe.cuh>

namespace cubby::detail::relational {

template <class K, class Row, class Space, class Keys>
join_build<K, Row, Space> build_join(const Keys& keys, const resource_ptr<Space>& resource,
                                     cuda::stream_ref stream) {
  const call<Space> call("cubby::join_table", any_device, stream);
  check_row_count<Row>(call, std::size(keys), "build rows");
  auto batch = read_keys_as<K>(call, keys, resource);
  const auto interned = intern_strings(call, resource, batch);
  return {call, batch, resource};
}

/// One call that probes a table.
template <class K, class Row, class Space>
class join_call {
 public:
  join_call(const join_build<K, Row, Space>& build, const call_site& site, join_kind kind)
      : call_(begin_call<detail::call<Space>>(site, build.owner(), "table")),
        build_(build),
        is_async_(site.is_async),
        kind_(kind) {}

  template <class Keys>
  [[nodiscard]] std::size_t count(const Keys& keys) const {
    return probe(keys).size();
  }

  template <class Keys>
  [[nodiscard]] row_pairs<Row, Space> join(const Keys& keys) const {
    pair_buffers<Row, Space> pairs = probe(keys).pairs();
    call_.wait();
    return access::make<row_pairs<Row, Space>>(std::move(pairs.probe), std::move(pairs.build));
  }

  /// The arguments are forwarded only so that temporaries can be told apart.
  template <class Keys, class ProbeRows, class BuildRows, class Size>
  void join_async(Keys&& keys, ProbeRows&& probe_rows, BuildRows&& build_rows,
                  Size&& needed) const {
    refuse_dangling<Keys>();
    const std::size_t capacity = std::size(probe_rows);
    const join_output<Row> out{output_of<Row>(call_, "probe_rows", probe_rows, capacity),
                               optional_output<Row>(call_, "build_rows", build_rows, capacity),
                               capacity};
    auto* size = output_of<std::size_t>(call_, "needed", needed, 1);
    auto matches = probe(keys);
    call_.copy_bytes(size, matches.total(), sizeof *size);
    if (capacity != 0) matches.write(out);
    keep_temporaries<Space, Keys, ProbeRows, BuildRows, Size>(call_.device(), call_.stream(), keys,
                                                              probe_rows, build_rows, needed);
  }

 private:
  [[nodiscard]] resource_ptr<Space> resource() const { return build_.owner().bytes().resource(); }

  template <class Keys>
  [[nodiscard]] join_probe<Row, Space> probe(const Keys& keys) const {
    check_row_count<Row>(call_, std::size(keys), "probe rows");
    atomic_minimum* bad_string = build_.bad_string();
    if (!is_async_ && bad_string != nullptr)
      throw_if_bad_string(call_, call_.read(bad_string), bad_string);
    auto batch = read_keys_as<K>(call_, keys, resource(), is_async_ ? bad_string : nullptr);
    const auto interned =
        intern_for_table(call_, build_.owner(), build_.holds_long_strings(),
                         is_async_ ? batch_use::lookup_async : batch_use::lookup, batch);
    auto found = allocate<Row>(call_, batch.size(), resource());
    look_up_ids(call_, build_.owner(), batch, found.data());
    return {call_, std::move(found), build_.side(), kind_, resource()};
  }

  call<Space> call_;
  const join_build<K, Row, Space>& build_;
  bool is_async_;
  join_kind kind_;
};

}  // namespace cubby::detail::relational
