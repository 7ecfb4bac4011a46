// Remaps a .npy label array of any size through a table, a slab at a time.
//
// A lookup treats labels and values as plain bits. So each is handled as the unsigned integer of
// its width, which needs 16 instantiations of the kernels where the real types would need 80.
#include <cubby/core/files.cuh>
#include <cubby/hash/remap.cuh>
#include <cubby/hash/set.cuh>

#include "example.cuh"
#include "mapping.hpp"
#include "npy.hpp"

namespace {

template <class Use>
void with_width(int bytes, const Use& use) {
  if (bytes <= 2) return bytes == 1 ? use(std::uint8_t{}) : use(std::uint16_t{});
  return bytes == 4 ? use(std::uint32_t{}) : use(std::uint64_t{});
}

/// `cubby::remap` compares labels with keys by value, so one type of key serves every width.
template <class Value, class Space>
class slab_remapper {
 public:
  slab_remapper(const mapping& given, dtype label_type, bool keep_missing)
      : given_(given),
        label_type_(label_type),
        keep_missing_(keep_missing),
        map_(given.values.size()),
        table_(map_) {
    std::vector<bits> labels;
    std::vector<Value> values;
    for (const auto& [label, value] : given.values) {
      labels.push_back(label);
      values.push_back(static_cast<Value>(value));
    }
    add(labels, values);
  }

  /// `offset` is the slab's index in the whole array, for error messages.
  template <class Label>
  void remap(const cubby::host_buffer<Label>& labels, cubby::host_buffer<Value>& out,
             std::size_t offset) {
    if (given_.fill) {
      const cubby::fill_missing fill(static_cast<Value>(*given_.fill));
      return cubby::remap(table_, labels, out, fill);
    }
    try {
      cubby::remap(table_, labels, out, cubby::throw_on_missing);
    } catch (const cubby::missing_label& missing) {
      if (!keep_missing_) {
        throw std::runtime_error("label " + label_type_.decode(labels[missing.index()]).text +
                                 ", at flat index " + std::to_string(offset + missing.index()) +
                                 ", is not in the table; see --missing");
      }
      add_missing(labels);
      cubby::remap(table_, labels, out, cubby::throw_on_missing);
    }
  }

 private:
  void add(const std::vector<bits>& labels, const std::vector<Value>& values) {
    map_.insert(cubby::copy_to<Space>(labels), cubby::copy_to<Space>(values));
    table_ = cubby::remap_table(map_);
  }

  /// `cubby::keep_missing` would copy a label's bits, which is wrong if the output has another
  /// type. So each missing label is added to the table, converted by value.
  template <class Label>
  void add_missing(const cubby::host_buffer<Label>& labels) {
    cubby::host_hash_set<Label> distinct(0);
    distinct.insert(labels);
    std::vector<bits> missing;
    std::vector<Value> values;
    for (const Label label : distinct.retrieve_all()) {
      if (given_.values.count(label) != 0) continue;
      const example::number number = label_type_.decode(label);
      const auto value = given_.output_type.encode(number);
      if (!value) {
        throw std::runtime_error("label " + number.text + " cannot be kept: it does not fit " +
                                 given_.output_type.name());
      }
      missing.push_back(label);
      values.push_back(static_cast<Value>(*value));
    }
    add(missing, values);
  }

  const mapping& given_;
  dtype label_type_;
  bool keep_missing_;
  cubby::hash_map<bits, Value, Space> map_;
  cubby::remap_table<bits, Value, Space> table_;
};

template <class Label, class Value, class Space>
void remap_file(const options& chosen, npy_reader& input, const mapping& table) {
  cubby::output_file output(chosen.output == "-" ? "/dev/stdout" : chosen.output);
  const std::string header = input.header_for(table.output_type);
  output.write(header.data(), header.size());

  const std::size_t count = input.size();
  const std::size_t slab = std::min(count, std::size_t{1} << 24);
  const auto memory = example::on_gpu<Space> ? cubby::pinned_resource() : nullptr;
  cubby::host_buffer<Label> labels(slab, memory);
  cubby::host_buffer<Value> values(slab, memory);
  slab_remapper<Value, Space> remapper(table, input.type(), chosen.keep_missing);

  const example::stopwatch watch;
  double last_report = 0;
  for (std::size_t done = 0; done < count; done += slab) {
    if (watch.seconds() > last_report + 1) {
      last_report = watch.seconds();
      std::fprintf(stderr, "%3zu%%, about %.0f s left\n", 100 * done / count,
                   last_report * static_cast<double>(count - done) / static_cast<double>(done + 1));
    }
    labels.truncate(count - done);
    values.truncate(count - done);
    input.read(labels.data(), labels.size());
    remapper.remap(labels, values, done);
    output.write(values.data(), values.size() * sizeof(Value));
  }
  output.commit();
  std::fprintf(stderr, "Wrote %zu %s values through %zu table rows in %.2f s\n", count,
               table.output_type.name().c_str(), table.values.size(), watch.seconds());
}

}  // namespace

int main(int argc, char** argv) {
  const options chosen = parse_options(argc, argv);
  return example::run_in_best_space([&](auto space) {
    npy_reader input(chosen.labels);
    const mapping table = read_mapping(chosen, input.type());
    with_width(input.type().bytes, [&](auto label) {
      with_width(table.output_type.bytes, [&](auto value) {
        remap_file<decltype(label), decltype(value), decltype(space)>(chosen, input, table);
      });
    });
  });
}
