// The typed `group_by`: describes its columns to the engine, and gives the results their types.
#pragma once

#include <cubby/relational/detail/group/deduce_space.cuh>
#include <cubby/relational/detail/group/engine.cuh>
#include <cubby/relational/detail/group/reduction.cuh>
#include <cubby/relational/detail/keys/output_columns.cuh>

namespace cubby::detail::relational {

template <class Aggregate>
using operation_member = decltype(Aggregate::op);
template <class Aggregate>
using ddof_member = decltype(Aggregate::ddof);

template <class Aggregate>
inline constexpr bool is_reduction = detected<operation_member, remove_cvref_t<Aggregate>>;

/// For a reduction, the engine finds each row's group.
template <class Aggregate>
constexpr aggregate_kind kind_of() {
  if constexpr (is_reduction<Aggregate>) {
    return aggregate_kind::group_of_row;
  } else {
    return remove_cvref_t<Aggregate>::kind;
  }
}

/// A type that `result_type` can give for a column of `T`.
template <aggregate_kind Kind, class T, class Row,
          data_type Type = result_type(Kind, data_type_of<T>(), data_type_of<Row>())>
using result_of = std::conditional_t<
    picks_value(Kind), T,
    std::conditional_t<
        result_type(Kind, data_type::int8, data_type::boolean) == data_type::boolean, Row,
        std::conditional_t<
            Type == data_type::int64, std::int64_t,
            std::conditional_t<Type == data_type::uint64, std::uint64_t,
                               std::conditional_t<Type == data_type::float32, float, double>>>>>;

template <class Reader>
using offsets_member = decltype(Reader::offsets);

/// Whether the engine has a `data_type` for the column.
template <class Reader>
inline constexpr bool has_data_type =
    is_number<typename Reader::value_type> || detected<offsets_member, Reader>;

template <class Batch>
inline constexpr bool has_data_types = false;
template <null_rows Nulls, class Indices, class... Readers>
inline constexpr bool has_data_types<row_keys_of<Nulls, Indices, Readers...>> =
    (has_data_type<Readers> && ...);

template <class Batch>
struct key_bits_reader {
  Batch batch;

  CUBBY_HD auto operator[](std::size_t row) const { return hashing::key_bits(batch.key(row)); }
};

template <class Batch, class Row>
struct key_of_row {
  Batch batch;
  const Row* rows;

  CUBBY_HD auto operator[](std::size_t i) const { return batch.key(rows[i]); }
};

template <class Row, class Space, bool InOrder>
class typed_group_by {
 public:
  typed_group_by(const call<Space>& call, std::size_t rows, const resource_ptr<Space>& resource)
      : call_(call),
        resource_(resource),
        check_{call, rows, nullptr, resource},
        query_{{}, {}, rows, {InOrder, InOrder, false}} {}

  template <class Keys, class... Each, std::size_t... I>
  auto run(const Keys& keys, const std::tuple<Each...>& wanted, std::index_sequence<I...>) {
    [[maybe_unused]] const std::tuple<decltype(reader_of(std::get<I>(wanted)))...> readers{
        reader_of(std::get<I>(wanted))...};
    auto batch = read_keys<null_rows::kept>(check_, keys);
    using Batch = decltype(batch);
    (request(std::get<I>(wanted), std::get<I>(readers)), ...);
    (request_validity<Each>(std::get<I>(readers)), ...);
    describe_keys(batch);

    // A reduction may add a maximum, and a key of the user's type adds its first row.
    constexpr std::size_t most = sizeof...(I) + (std::size_t{is_reduction<Each>} + ... + 1);
    using needed = stages<InOrder || (most > aggregation_plan::max_aggregates),
                          ((kind_of<Each>() == aggregate_kind::group_of_row) || ...), InOrder,
                          (takes_sort(kind_of<Each>()) || ...)>;
    found_ = group_by_engine<Row, Space, needed>(call_, query_, resource_).run();

    using Columns = typename output_columns_for<Batch, Space>::type;
    Columns columns = key_columns_of<Columns>(batch);
    next_mask_ = sizeof...(I);
    auto results = std::tuple<decltype(result(I, std::get<I>(wanted), std::get<I>(readers)))...>{
        result(I, std::get<I>(wanted), std::get<I>(readers))...};
    if constexpr (!has_data_types<Batch> || (is_reduction<Each> || ...)) call_.wait();
    return access::make<groups<Columns, decltype(results)>>(
        std::move(columns), std::move(results),
        std::array<buffer<u8, Space>, sizeof...(I)>{std::move(found_.results[I].validity)...});
  }

 private:
  template <class Aggregate>
  auto reader_of([[maybe_unused]] const Aggregate& wanted) const {
    if constexpr (is_reduction<Aggregate>) {
      return check_("the column of reduction_of", wanted.column);
    } else if constexpr (takes_column(Aggregate::kind)) {
      auto reader =
          check_(message("the column of ", type_name(Aggregate::kind)).c_str(), wanted.column);
      static_assert(is_number<typename decltype(reader)::value_type>,
                    "cubby: this aggregate takes integers, or floats of up to 64 bits");
      return reader;
    } else {
      return value_reader<Row, const Row*>{};
    }
  }

  static const char* type_name(aggregate_kind kind) {
    constexpr const char* names[] = {
        "count_of", "sum_of",    "mean_of",          "variance_of", "standard_deviation_of",
        "min_of",   "max_of",    "argmin_of",        "argmax_of",   "first_of",
        "last_of",  "median_of", "distinct_count_of"};
    return names[static_cast<int>(kind) - static_cast<int>(aggregate_kind::count)];
  }

  /// Kernels cannot call an iterator whose type they do not know, so its values are copied.
  template <class T, class Reader>
  const T* copied(const Reader& reader) {
    auto values = value_column<T, Space>(call_, reader, query_.rows, resource_).release();
    copies_.push_back(share(values));
    return values.data();
  }

  template <class Reader>
  general_column describe(const Reader& reader) {
    using T = typename Reader::value_type;
    any_column column{};
    if constexpr (detected<offsets_member, Reader>) {
      column.type = sizeof *reader.offsets == 4 ? data_type::string : data_type::large_string;
      column.data = reader.bytes;
      column.offsets = reader.offsets;
      column.bytes = reader.byte_count;
    } else if constexpr (std::is_convertible_v<decltype(reader.first), const T*>) {
      column = {data_type_of<T>(), reader.first};
    } else if constexpr (is_number<T>) {
      column = {data_type_of<T>(), copied<T>(reader)};
    }
    if constexpr (Reader::has_mask) {
      column.validity = reader.mask;
      column.first_bit = reader.first_bit;
    }
    general_column described = trusted_column(column);
    if constexpr (is_string_reader<Reader>) described.has_long_strings = reader.has_long_strings;
    return described;
  }

  template <class Aggregate, class Reader>
  void request([[maybe_unused]] const Aggregate& wanted, [[maybe_unused]] const Reader& reader) {
    checked_aggregate each{
        kind_of<Aggregate>(), {}, 1, message("aggregate ", query_.wanted.size())};
    if constexpr (takes_column(kind_of<Aggregate>()) && has_data_type<Reader>)
      each.column = describe(reader);
    if constexpr (detected<ddof_member, Aggregate>) each.ddof = wanted.ddof;
    query_.wanted.push_back(std::move(each));
  }

  /// A reduction is null where the maximum of zeros under its mask is.
  template <class Aggregate, class Reader>
  void request_validity([[maybe_unused]] const Reader& reader) {
    if constexpr (is_reduction<Aggregate> && Reader::has_mask) {
      const any_column flags{data_type::uint8, copied<u8>(hashing::constant_input<u8>{0}),
                             query_.rows, reader.mask, reader.first_bit};
      query_.wanted.push_back({aggregate_kind::max, trusted_column(flags), 1, {}});
    }
  }

  template <null_rows Nulls, std::size_t... I, class... Readers>
  void describe_keys(const row_keys_of<Nulls, std::index_sequence<I...>, Readers...>& batch) {
    using Batch = remove_cvref_t<decltype(batch)>;
    using K = typename Batch::key_type;
    if constexpr (has_data_types<Batch>) {
      query_.keys = column_list{describe(field_at<I>(batch.columns))...};
    } else {
      if constexpr (hashing::is_bitwise_comparable<K> && sizeof(K) <= 8) {
        query_.keys = column_list{column_over(copied<sort_word<K>>(key_bits_reader<Batch>{batch}))};
      } else {
        auto codes =
            find_representatives<Row>(call_, typed_keys<Batch, Space>{batch}, resource_).rows;
        copies_.push_back(share(codes));
        query_.keys = column_list{column_over(codes.data())};
      }
      query_.wanted.push_back({aggregate_kind::first_row, {}, 1, {}});
    }
  }

  template <class Columns, class Batch>
  Columns key_columns_of([[maybe_unused]] const Batch& batch) {
    if constexpr (has_data_types<Batch>) {
      return Columns(call_, found_.keys, Batch::marks_nulls, resource_);
    } else {
      const key_of_row<Batch, Row> firsts{batch,
                                          at_offset<Row>(found_.results.back().data.data(), 0)};
      const value_column<typename Batch::key_type, Space> keys(call_, firsts, found_.size,
                                                               resource_);
      return Columns(call_, keys.values.data(), found_.size, resource_);
    }
  }

  template <class Aggregate, class Reader>
  auto result(std::size_t index, [[maybe_unused]] const Aggregate& wanted,
              [[maybe_unused]] const Reader& reader) {
    any_buffer<Space>& found = found_.results[index];
    if constexpr (is_reduction<Aggregate>) {
      if constexpr (Reader::has_mask)
        found.validity = std::move(found_.results[next_mask_++].validity);
      return reduce_groups<InOrder>(call_, reader, wanted.op, retyped<Row>(std::move(found.data)),
                                    found_.size, resource_);
    } else {
      using T = std::conditional_t<has_data_type<Reader>, typename Reader::value_type, int>;
      return retyped<result_of<Aggregate::kind, T, Row>>(std::move(found.data));
    }
  }

  const call<Space>& call_;
  const resource_ptr<Space>& resource_;
  column_checker<Space> check_;
  group_by_query query_;
  std::vector<buffer<std::byte, Space>> copies_;
  any_groups<Space> found_;
  /// The next of the results that `request_validity` added.
  std::size_t next_mask_ = 0;
};

template <class Given, class Row, bool InOrder, class Keys, class... Each>
auto group_rows(const Keys& keys, const aggregates<Each...>& wanted, cuda::stream_ref stream) {
  using Space = group_by_space<Given, Keys, aggregates<Each...>>;
  int device = any_device;
  resource_ptr<Space> resource;
  for_each_range(keys, [&](const auto& range) {
    if (device == any_device) device = device_of(range);
    if (!resource) resource = resource_of<Space>(range);
  });
  const call<Space> call("cubby::group_by", device, stream);
  check_row_count<Row>(call, std::size(keys), "rows");
  return typed_group_by<Row, Space, InOrder>(call, std::size(keys), resource)
      .run(keys, wanted.list, std::index_sequence_for<Each...>{});
}

}  // namespace cubby::detail::relational
