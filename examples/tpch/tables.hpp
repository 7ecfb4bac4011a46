// Generates the columns that TPC-H's queries 1 and 3 read. The distributions follow the benchmark's
// specification, but the rows are not those of its generator, so the results are not official ones.
#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

namespace tpch {

/// Dates are days since 1 January 1992.
inline constexpr int last_order_date = 2405;  // 2 August 1998.
inline constexpr int today = 1263;            // 17 June 1995.

struct customer_table {
  std::vector<int> key;
  /// Arrow's layout of the market segments.
  std::vector<int> segment_offsets{0};
  std::vector<char> segment_bytes;
};

struct order_table {
  std::vector<int> key, customer, date, ship_priority;
};

/// Prices are in cents, and discounts and taxes in percent, so that every sum is exact.
struct line_table {
  std::vector<int> order, quantity, price, discount, tax, ship_date;
  std::vector<char> return_flag, status;
};

struct tables {
  customer_table customers;
  order_table orders;
  line_table lines;
};

/// A scale of 1 gives 150,000 customers and about 6 million line items.
inline tables generate(double scale) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  const auto between = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  const std::string segments[] = {"AUTOMOBILE", "BUILDING", "FURNITURE", "HOUSEHOLD", "MACHINERY"};
  const int customer_count = static_cast<int>(150'000 * scale);
  tables made;
  auto& [customers, orders, lines] = made;
  for (int key = 1; key <= customer_count; ++key) {
    const std::string& segment = segments[between(0, 4)];
    customers.key.push_back(key);
    customers.segment_bytes.insert(customers.segment_bytes.end(), segment.begin(), segment.end());
    customers.segment_offsets.push_back(static_cast<int>(customers.segment_bytes.size()));
  }
  for (int order = 0; order < 10 * customer_count; ++order) {
    orders.key.push_back(order / 8 * 32 + order % 8 + 1);
    orders.customer.push_back(between(1, customer_count));
    orders.date.push_back(between(0, last_order_date));
    orders.ship_priority.push_back(0);
    for (int left = between(1, 7); left > 0; --left) {
      lines.order.push_back(orders.key.back());
      lines.quantity.push_back(between(1, 50));
      lines.price.push_back(lines.quantity.back() * between(90'000, 210'000));
      lines.discount.push_back(between(0, 10));
      lines.tax.push_back(between(0, 8));
      lines.ship_date.push_back(orders.date.back() + between(1, 121));
      const bool has_arrived = lines.ship_date.back() + between(1, 30) <= today;
      lines.return_flag.push_back(has_arrived ? "RA"[between(0, 1)] : 'N');
      lines.status.push_back(lines.ship_date.back() > today ? 'O' : 'F');
    }
  }
  return made;
}

}  // namespace tpch
