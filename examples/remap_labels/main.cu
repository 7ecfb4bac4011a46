// Remaps a .npy label array of any size through a table, a slab at a time.
//
// To a lookup, labels and values are only bits. So each is handled as the unsigned integer of its
// width, which needs 16 versions of the kernels where the real types would need 80.
#include <unordered_map>

#include <cubby/hash/remap.cuh>
#include <cubby/hash/set.cuh>

#include "example.cuh"
#include "options.hpp"

namespace {

using bits = std::uint64_t;

/// Calls `use` with a zero of the C++ type that `type` stands for.
template <class Use>
auto with_type(const npy::dtype& type, const Use& use) {
  const bool is_signed = type.kind == 'i';
  if (type.kind == 'f') return type.bytes == 4 ? use(float{}) : use(double{});
  if (type.bytes == 1) return is_signed ? use(std::int8_t{}) : use(std::uint8_t{});
  if (type.bytes == 2) return is_signed ? use(std::int16_t{}) : use(std::uint16_t{});
  if (type.bytes == 4) return is_signed ? use(std::int32_t{}) : use(std::uint32_t{});
  return is_signed ? use(std::int64_t{}) : use(std::uint64_t{});
}

template <class Use>
void with_width(std::size_t bytes, const Use& use) {
  if (bytes <= 2) return bytes == 1 ? use(std::uint8_t{}) : use(std::uint16_t{});
  return bytes == 4 ? use(std::uint32_t{}) : use(std::uint64_t{});
}

/// Nothing if `type` cannot hold the number. A float may round a fraction, but not a whole number.
std::optional<bits> encode(const std::string& number, const npy::dtype& type) {
  using namespace cubby::detail;
  return with_type(type, [&](auto zero) -> std::optional<bits> {
    using T = decltype(zero);
    std::optional<T> value;
    if constexpr (std::is_integral_v<T>) {
      value = parse_integer<T>(number);
    } else {
      const auto whole = parse_integer<bits>(number.substr(number[0] == '-' ? 1 : 0));
      if (!whole || fits<T>(*whole)) value = parse_real<T>(number);
    }
    return value ? std::optional(copy_bits<bits>(*value)) : std::nullopt;
  });
}

std::string decode(bits label, const npy::dtype& type) {
  return with_type(type, [&](auto zero) {
    return std::to_string(cubby::detail::copy_bits<decltype(zero)>(label));
  });
}

struct job {
  explicit job(const options& given)
      : chosen(given), file(given.labels), input(npy::parse_header(given.labels, file.bytes())) {
    table::reader reader(chosen.table, chosen.mark);
    std::vector<table::row> rows = reader.read();
    const auto unreachable = [&](const table::row& row) {
      if (!encode(row.label, {'i', 8}) && !encode(row.label, {'u', 8})) {
        reader.fail(row.line, "the label " + table::quoted(row.label) + " is not a whole number");
      }
      return !encode(row.label, input.type);  // Label 300 is not label 44 of an 8-bit image.
    };
    rows.erase(std::remove_if(rows.begin(), rows.end(), unreachable), rows.end());
    output_type = chosen.type ? *chosen.type : choose_type(rows);
    if (chosen.fills() && !encode(chosen.missing, output_type)) {
      throw std::runtime_error("--missing " + chosen.missing + " does not fit " +
                               output_type.name());
    }
    for (const table::row& row : rows) {
      const auto value = encode(row.value, output_type);
      if (!value)
        reader.fail(row.line, table::quoted(row.value) + " does not fit " + output_type.name());
      if (values.emplace(encode(row.label, input.type).value_or(0), *value).first->second !=
          *value) {
        reader.fail(row.line, "label " + row.label + " already has another value");
      }
    }
  }

  [[nodiscard]] npy::dtype choose_type(const std::vector<table::row>& rows) const {
    const npy::dtype own = input.type.kind == 'b' ? npy::dtype{'u', 1} : input.type;
    for (const npy::dtype& type : {own, {'i', 8}, {'u', 8}}) {
      const auto holds = [&](const table::row& row) { return encode(row.value, type).has_value(); };
      if (std::all_of(rows.begin(), rows.end(), holds) &&
          (!chosen.fills() || encode(chosen.missing, type)))
        return type;
    }
    return {'f', 8};
  }

  const options& chosen;
  cubby::detail::file_contents file;
  npy::header input;
  npy::dtype output_type{};
  std::unordered_map<bits, bits> values;
};

template <class Label, class Value, class Space>
class slab_remapper {
 public:
  explicit slab_remapper(const job& work) : work_(work), map_(work.values.size()), table_(map_) {
    std::vector<Label> labels;
    std::vector<Value> values;
    for (const auto& [label, value] : work.values) {
      labels.push_back(static_cast<Label>(label));
      values.push_back(static_cast<Value>(value));
    }
    add(labels, values);
  }

  void remap(cubby::host_span<const Label> labels, cubby::host_span<Value> out,
             std::size_t offset) {
    if (work_.chosen.fills()) {
      const auto fill =
          static_cast<Value>(encode(work_.chosen.missing, work_.output_type).value_or(0));
      return cubby::remap(table_, labels, out, cubby::fill_missing(fill));
    }
    try {
      cubby::remap(table_, labels, out, cubby::throw_on_missing);
    } catch (const cubby::missing_label& missing) {
      if (work_.chosen.missing == "error") {
        throw std::runtime_error("label " + decode(labels[missing.index()], work_.input.type) +
                                 ", at flat index " + std::to_string(offset + missing.index()) +
                                 ", is not in the table; see --missing");
      }
      keep_missing(labels);
      cubby::remap(table_, labels, out, cubby::throw_on_missing);
    }
  }

 private:
  void add(const std::vector<Label>& labels, const std::vector<Value>& values) {
    map_.insert(cubby::copy_to<Space>(labels), cubby::copy_to<Space>(values));
    table_ = cubby::remap_table(map_);
  }

  /// `cubby::keep_missing` would copy bits, but these stand for other types. So each missing label
  /// joins the table, converted as a number.
  void keep_missing(cubby::host_span<const Label> labels) {
    cubby::host_hash_set<Label> distinct(0);
    distinct.insert(labels);
    std::vector<Label> missing;
    std::vector<Value> values;
    for (const Label label : distinct.retrieve_all()) {
      if (work_.values.count(label) != 0) continue;
      const std::string number = decode(label, work_.input.type);
      const auto value = encode(number, work_.output_type);
      if (!value)
        throw std::runtime_error("label " + number + " cannot be kept: it does not fit " +
                                 work_.output_type.name());
      missing.push_back(label);
      values.push_back(static_cast<Value>(*value));
    }
    add(missing, values);
  }

  const job& work_;
  cubby::hash_map<Label, Value, Space> map_;
  cubby::remap_table<Label, Value, Space> table_;
};

template <class Label, class Value, class Space>
void remap_file(const job& work) {
  const std::size_t count = work.input.count;
  const std::size_t slab = std::min(count, std::size_t{1} << 24);
  const auto memory = example::on_gpu<Space> ? cubby::pinned_resource() : nullptr;
  cubby::host_buffer<Label> labels(slab, memory);
  cubby::host_buffer<Value> values(slab, memory);
  slab_remapper<Label, Value, Space> remapper(work);
  cubby::detail::file_writer output(work.chosen.output);
  output.write(npy::format_header(work.output_type, work.input.order_and_shape));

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
    auto* bytes = reinterpret_cast<char*>(labels.data());
    work.file.bytes().copy(bytes, labels.size() * sizeof(Label),
                           work.input.data_offset + done * sizeof(Label));
    for (std::size_t i = 0; work.input.big_endian && i < labels.size(); ++i) {
      std::reverse(bytes + i * sizeof(Label), bytes + (i + 1) * sizeof(Label));
    }
    remapper.remap(labels.view(), values.view(), done);
    output.write({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value)});
  }
  output.commit();
  std::fprintf(stderr, "Wrote %zu %s values through %zu table rows in %.2f s\n", count,
               work.output_type.name().c_str(), work.values.size(), watch.seconds());
}

}  // namespace

int main(int argc, char** argv) try {
  const options chosen = parse_arguments({argv + 1, argv + argc});
  if (chosen.help) return std::fputs(usage, stdout) < 0 ? 1 : 0;
  return example::run_in_best_space([&](auto space) {
    const job work(chosen);
    with_width(work.input.type.bytes, [&](auto label) {
      with_width(work.output_type.bytes, [&](auto value) {
        remap_file<decltype(label), decltype(value), decltype(space)>(work);
      });
    });
  });
} catch (const std::exception& failure) {
  std::fprintf(stderr, "error: %s\n%s", failure.what(), usage);
  return 2;
}
