// TPC-H's queries 1 and 3, on generated tables: a group-by with many aggregates, and a chain of
// joins.
//
// A filter is a validity mask. A row that fails it has a null key, and so joins with nothing.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <numeric>

#include <cubby/relational.cuh>

#include "example.cuh"
#include "options.hpp"
#include "tables.hpp"

namespace {

using cubby::buffer;

constexpr int last_ship_date = 2436;  // 2 September 1998.
constexpr int ides_of_march = 1169;   // 15 March 1995.

template <class T, class Function>
struct store_value {
  T* out;
  Function value_of;
  __host__ __device__ void operator()(std::size_t i) const { out[i] = value_of(i); }
};

/// The column of `value_of(row)`.
template <class Space, class Function>
auto computed(std::size_t rows, const Function& value_of) {
  using T = typename Function::result;
  buffer<T, Space> column(rows);
  cubby::for_each_index_async<Space>(rows, store_value<T, Function>{column.data(), value_of});
  return column;
}

struct mask_byte {
  using result = std::uint8_t;
  const int* numbers;
  std::size_t rows;
  int low, high;

  __host__ __device__ result operator()(std::size_t byte) const {
    unsigned bits = 0;
    for (std::size_t row = 8 * byte; row < 8 * byte + 8 && row < rows; ++row)
      bits |= (low <= numbers[row] && numbers[row] <= high ? 1U : 0) << row % 8;
    return static_cast<result>(bits);
  }
};

template <class Space>
auto where_between(const buffer<int, Space>& column, int low, int high) {
  return computed<Space>((column.size() + 7) / 8,
                         mask_byte{column.data(), column.size(), low, high});
}

template <class T>
struct value_at_row {
  using result = T;
  const T* column;
  const int* rows;
  __host__ __device__ T operator()(std::size_t i) const { return column[rows[i]]; }
};

template <class T, class Space, class Rows>
auto take(const buffer<T, Space>& column, const Rows& rows) {
  return computed<Space>(rows.size(), value_at_row<T>{column.data(), rows.data()});
}

/// Scales an amount by `100 + sign * percent`, which gives it two more decimal places.
template <class T>
struct with_percent {
  using result = std::int64_t;
  const T* amount;
  const int* percent;
  int sign;
  __host__ __device__ result operator()(std::size_t i) const {
    return result{amount[i]} * (100 + sign * percent[i]);
  }
};

template <class Space>
class database {
 public:
  explicit database(const tpch::tables& host) : host_(host) {}

  /// The pricing summary of each return flag and status. The rows that shipped too late make a null
  /// group.
  void query_1() const {
    const example::stopwatch watch;
    const auto net = net_prices();
    const auto charge =
        computed<Space>(net.size(), with_percent<std::int64_t>{net.data(), tax_.data(), 1});
    const auto shipped = where_between(ship_date_, 0, last_ship_date);
    const auto summary = cubby::group_by<Space>(
        cubby::key_columns(cubby::nullable(return_flag_, shipped), status_),
        cubby::aggregates(cubby::sum_of(quantity_), cubby::sum_of(price_), cubby::sum_of(net),
                          cubby::sum_of(charge), cubby::mean_of(quantity_), cubby::mean_of(price_),
                          cubby::mean_of(discount_), cubby::row_count{}));
    std::fprintf(stderr, "Query 1 took %.2f ms.\n", 1000 * watch.seconds());

    const auto valid = cubby::to_host(summary.validity());
    const auto flag = cubby::to_host(summary.template keys<0>());
    const auto status = cubby::to_host(summary.template keys<1>());
    std::puts(
        "returnflag,linestatus,sum_qty,sum_base_price,sum_disc_price,sum_charge,avg_qty,avg_price,"
        "avg_disc,count_order");
    for (const std::size_t g :
         order_by(summary.size(), [&](std::size_t g) { return std::pair(flag[g], status[g]); })) {
      if ((valid[g / 8] >> g % 8 & 1) == 0) continue;
      const auto at = [g](const auto& column) {
        return static_cast<double>(cubby::to_host(column)[g]);
      };
      std::printf("%c,%c,%.0f,%.2f,%.2f,%.2f,%.6f,%.6f,%.6f,%.0f\n", flag[g], status[g],
                  at(summary.template get<0>()), at(summary.template get<1>()) / 1e2,
                  at(summary.template get<2>()) / 1e4, at(summary.template get<3>()) / 1e6,
                  at(summary.template get<4>()), at(summary.template get<5>()) / 1e2,
                  at(summary.template get<6>()) / 1e2, at(summary.template get<7>()));
    }
  }

  /// The ten orders of the building trade with the most revenue that was unshipped on a given day.
  void query_3() const {
    const example::stopwatch watch;
    const std::string name = "BUILDING";
    const cubby::join_table<cubby::string_key, Space> segment(
        cubby::strings(cubby::copy_to<Space>(std::vector{0, static_cast<int>(name.size())}),
                       cubby::copy_to<Space>(name)));
    const cubby::join_table<int, Space> builders(
        take(customer_key_, segment.semi_join(cubby::strings(segment_offsets_, segment_bytes_))));
    const auto orders = builders.semi_join(
        cubby::nullable(order_customer_, where_between(order_date_, 0, ides_of_march - 1)));
    const auto pairs =
        cubby::join_table<int, Space>(take(order_key_, orders))
            .inner_join(cubby::nullable(line_order_,
                                        where_between(ship_date_, ides_of_march + 1, INT32_MAX)));
    const auto revenues = cubby::group_by<Space>(
        take(orders, pairs.build_rows()),
        cubby::aggregates(cubby::sum_of(take(net_prices(), pairs.probe_rows()))));
    std::fprintf(stderr, "Query 3 took %.2f ms.\n", 1000 * watch.seconds());

    const auto row = cubby::to_host(revenues.keys());
    const auto revenue = cubby::to_host(revenues.template get<0>());
    auto best = order_by(row.size(), [&](std::size_t g) {
      return std::pair(-revenue[g], host_.orders.date[row[g]]);
    });
    best.resize(std::min<std::size_t>(best.size(), 10));
    std::puts("orderkey,revenue,orderdate,shippriority");
    for (const std::size_t g : best) {
      std::printf("%d,%.4f,%d,%d\n", host_.orders.key[row[g]],
                  static_cast<double>(revenue[g]) / 1e4, host_.orders.date[row[g]],
                  host_.orders.ship_priority[row[g]]);
    }
  }

 private:
  template <class T>
  static buffer<T, Space> load(const std::vector<T>& column) {
    return cubby::copy_to<Space>(column);
  }

  template <class KeyOf>
  static std::vector<std::size_t> order_by(std::size_t count, const KeyOf& key_of) {
    std::vector<std::size_t> order(count);
    std::iota(order.begin(), order.end(), 0);
    std::sort(order.begin(), order.end(),
              [&](std::size_t a, std::size_t b) { return key_of(a) < key_of(b); });
    return order;
  }

  [[nodiscard]] buffer<std::int64_t, Space> net_prices() const {
    return computed<Space>(price_.size(), with_percent<int>{price_.data(), discount_.data(), -1});
  }

  const tpch::tables& host_;
  buffer<int, Space> customer_key_ = load(host_.customers.key);
  buffer<int, Space> segment_offsets_ = load(host_.customers.segment_offsets);
  buffer<char, Space> segment_bytes_ = load(host_.customers.segment_bytes);
  buffer<int, Space> order_key_ = load(host_.orders.key);
  buffer<int, Space> order_customer_ = load(host_.orders.customer);
  buffer<int, Space> order_date_ = load(host_.orders.date);
  buffer<int, Space> line_order_ = load(host_.lines.order);
  buffer<int, Space> quantity_ = load(host_.lines.quantity);
  buffer<int, Space> price_ = load(host_.lines.price);
  buffer<int, Space> discount_ = load(host_.lines.discount);
  buffer<int, Space> tax_ = load(host_.lines.tax);
  buffer<int, Space> ship_date_ = load(host_.lines.ship_date);
  buffer<char, Space> return_flag_ = load(host_.lines.return_flag);
  buffer<char, Space> status_ = load(host_.lines.status);
};

template <class... Columns>
void save_csv(const std::filesystem::path& path, const char* header, const std::vector<int>& first,
              const Columns&... others) {
  std::ofstream file(path);
  file << header << '\n';
  for (std::size_t row = 0; row < first.size(); ++row)
    ((file << first[row]), ..., (file << ',' << others[row])) << '\n';
  if (!file.flush()) throw std::runtime_error("cannot write " + path.string());
}

void save_tables(const tpch::tables& tables, const std::filesystem::path& folder) {
  const auto& [customers, orders, lines] = tables;
  std::vector<std::string> segments;
  segments.reserve(customers.key.size());
  for (std::size_t row = 0; row < customers.key.size(); ++row) {
    segments.emplace_back(&customers.segment_bytes[customers.segment_offsets[row]],
                          customers.segment_offsets[row + 1] - customers.segment_offsets[row]);
  }
  save_csv(folder / "customer.csv", "custkey,mktsegment", customers.key, segments);
  save_csv(folder / "orders.csv", "orderkey,custkey,orderdate,shippriority", orders.key,
           orders.customer, orders.date, orders.ship_priority);
  save_csv(folder / "lineitem.csv",
           "orderkey,quantity,cents,discount,tax,shipdate,returnflag,linestatus", lines.order,
           lines.quantity, lines.price, lines.discount, lines.tax, lines.ship_date,
           lines.return_flag, lines.status);
}

}  // namespace

int main(int argc, char** argv) {
  const tpch::options options = tpch::read_options(argc, argv);
  return example::run_in_best_space([&](auto space) {
    const tpch::tables tables = tpch::generate(options.scale);
    if (!options.save_folder.empty()) save_tables(tables, options.save_folder);
    const database<decltype(space)> loaded(tables);
    loaded.query_1();
    std::puts("");
    loaded.query_3();
  });
}
