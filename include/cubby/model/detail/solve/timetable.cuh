// Checks a solve's times and doses, and puts them in the form that the integrator reads.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <tuple>
#include <vector>

#include <cubby/core/copy.cuh>
#include <cubby/model/detail/solve/job.cuh>
#include <cubby/model/solution.cuh>

namespace cubby::detail::model {

/// The members are those of `solve_job`.
struct timetable {
  std::vector<double> times;
  std::size_t time_count = 0;
  std::size_t time_stride = 0;
  /// The latest of the times.
  double end = -std::numeric_limits<double>::infinity();
  std::vector<dose_change> doses;
  std::size_t shared_doses = 0;
  std::vector<std::size_t> first_doses;
};

/// Checks the row of `table.times` that is `member`'s, or else the only one.
inline void check_row(const named_call& call, timetable& table, std::size_t member,
                      double start_time) {
  const bool has_rows = table.time_stride != 0;
  const double* const row = table.times.data() + member * table.time_stride;
  const auto name = [&](std::size_t i) {
    return "times[" + (has_rows ? std::to_string(member) + ", " : "") + std::to_string(i) + "]";
  };
  std::size_t count = table.time_count;
  while (has_rows && count != 0 && std::isnan(row[count - 1])) --count;
  for (std::size_t i = 0; i < count; ++i) {
    if (has_rows && std::isnan(row[i])) call.fail(name(i), " is nan, but a number follows it");
    if (!std::isfinite(row[i])) call.fail(name(i), " is ", row[i]);
    if (row[i] < (i == 0 ? start_time : row[i - 1])) {
      call.fail("times must ascend from the start time, ", start_time, ", but ", name(i), " is ",
                row[i]);
    }
    table.end = max(table.end, row[i]);
  }
}

template <class Times>
timetable checked_times(const named_call& call, const Times& given, bool has_rows,
                        std::size_t members, double start_time) {
  static_assert(!is_device<space_of<Times>> && std::is_arithmetic_v<value_of<const Times>>,
                "cubby: the times must be numbers in host memory");
  if (!std::isfinite(start_time)) call.fail("start_time must be finite, not ", start_time);
  const std::size_t count = std::size(given);
  const std::size_t rows = has_rows ? members : 1;
  if (count == 0 && rows != 0) call.fail("times is empty");
  if (rows == 0 ? count != 0 : count % rows != 0) {
    call.fail("there are ", count, " times, which is not a row for each of ", rows, " members");
  }
  timetable table;
  table.time_count = count / max(rows, 1);
  table.time_stride = has_rows ? table.time_count : 0;
  if (table.time_count > max_value<u32>) {
    call.fail<capacity_error>("there must be fewer than 2^32 times");
  }
  stream_call<host_space>(call.name(), any_device, cudaStream_t{})
      .check_memory("times", address_of(given), count);
  table.times.assign(address_of(given), address_of(given) + count);
  for (std::size_t row = 0; row < rows; ++row) check_row(call, table, row, start_time);
  return table;
}

inline void check_dose(const named_call& call, const dose& given, std::size_t row,
                       std::size_t members, u32 states, double start_time) {
  const auto require = [&](bool holds, const auto&... fault) {
    if (!holds) call.fail("row ", row, " of the doses has the ", fault...);
  };
  require(given.member == dose::everyone || given.member < members, "member ", given.member,
          ", but there are ", members, " members");
  require(given.state < states, "state ", given.state, ", but there are ", states, " states");
  require(std::isfinite(given.time), "time ", given.time);
  require(given.time >= start_time, "time ", given.time, ", before the start time, ", start_time);
  require(std::isfinite(given.amount), "amount ", given.amount);
  require(given.duration >= 0 && std::isfinite(given.time + given.duration), "duration ",
          given.duration, ", which must be finite and not negative");
}

/// Appends lists of changes, each for one member or for everyone.
class dose_list_writer {
 public:
  dose_list_writer(std::vector<dose_change>& changes, u32 states)
      : changes_(changes), infusions_(states) {}

  void add(const dose& given) {
    // The rounded length, so that the whole amount goes in.
    const double end = given.time + given.duration;
    const double length = end - given.time;
    if (length < shortest_infusion) {
      edges_.push_back({{given.time, given.amount, 0, given.state}, 0});
    } else {
      edges_.push_back({{given.time, 0, given.amount / length, given.state}, 1});
      edges_.push_back({{end, 0, -given.amount / length, given.state}, -1});
    }
  }

  void end_list() {
    // By amount too, so that the order of the rows cannot change the rounding.
    std::sort(edges_.begin(), edges_.end(), [](const edge& a, const edge& b) {
      return std::tie(a.change.time, a.opens, a.change.bolus, a.change.rate) <
             std::tie(b.change.time, b.opens, b.change.bolus, b.change.rate);
    });
    for (edge each : edges_) {
      infusion& running = infusions_[each.change.state];
      running.count += each.opens;
      running.rate = running.count == 0 ? 0 : running.rate + each.change.rate;
      each.change.rate = static_cast<double>(running.rate);
      changes_.push_back(each.change);
    }
    changes_.push_back({std::numeric_limits<double>::infinity(), 0, 0, 0});
    edges_.clear();
  }

 private:
  /// A shorter one is a bolus, since its rate could overflow.
  static constexpr double shortest_infusion = 1e-20;

  /// Its `change.rate` is still a difference. It `opens` 1, 0 or -1 infusions.
  struct edge {
    dose_change change;
    int opens;
  };
  struct infusion {
    long double rate = 0;
    std::ptrdiff_t count = 0;
  };

  std::vector<dose_change>& changes_;
  std::vector<infusion> infusions_;
  std::vector<edge> edges_;
};

inline void add_doses(timetable& table, const std::vector<dose>& doses, std::size_t members,
                      u32 states) {
  dose_list_writer writer(table.doses, states);
  std::vector<const dose*> own;
  for (const dose& each : doses) {
    if (each.member == dose::everyone) {
      writer.add(each);
    } else {
      own.push_back(&each);
    }
  }
  writer.end_list();
  table.shared_doses = table.doses.size() - 1;
  if (own.empty()) return;

  const auto by_member = [](const dose* a, const dose* b) { return a->member < b->member; };
  if (!std::is_sorted(own.begin(), own.end(), by_member)) {
    std::sort(own.begin(), own.end(), by_member);
  }
  table.first_doses.assign(members, table.shared_doses);
  for (std::size_t i = 0; i < own.size(); ++i) {
    writer.add(*own[i]);
    if (i + 1 != own.size() && own[i + 1]->member == own[i]->member) continue;
    table.first_doses[own[i]->member] = table.doses.size();
    writer.end_list();
  }
}

template <class Times>
timetable make_timetable(const named_call& call, const Times& times, std::size_t members,
                         u32 states, double start_time) {
  if constexpr (std::is_same_v<Times, solve_schedule>) {
    timetable table =
        checked_times(call, times.times, times.row_for_each_member, members, start_time);
    for (std::size_t row = 0; row < times.doses.size(); ++row) {
      check_dose(call, times.doses[row], row, members, states, start_time);
    }
    add_doses(table, times.doses, members, states);
    return table;
  } else {
    return checked_times(call, times, false, members, start_time);
  }
}

}  // namespace cubby::detail::model
