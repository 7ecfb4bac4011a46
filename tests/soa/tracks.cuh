// A layout with every kind of field, in which each row's contents follow from its id.
#pragma once

#include <cubby/soa.cuh>

#include "support/test.cuh"

namespace tracks {

struct id : cubby::column<int> {};
struct energy : cubby::column<float> {};
struct flag : cubby::column<u8> {};
struct position : cubby::array_column<double, 3> {};
struct hits : cubby::jagged_column<u16> {};
struct tags : cubby::jagged_column<u8> {};
struct event : cubby::container_scalar<u64> {};
using layout = cubby::layout<id, energy, flag, position, hits, tags, event>;
using capacity = cubby::soa_capacity<layout>;

template <class Space>
using container = cubby::soa<layout, Space>;

CUBBY_HD inline u32 hit_count(int number) { return number % 50 == 49 ? 130 : number % 7; }
CUBBY_HD inline u32 tag_count(int number) { return number % 3; }
CUBBY_HD inline float energy_of(int number) { return static_cast<float>(number * 37 % 101 - 50); }

inline capacity roomy(std::size_t rows) {
  return {rows, cubby::length<tags>(2 * rows), cubby::length<hits>(130 + 8 * rows)};
}

struct energetic {
  template <class Row>
  CUBBY_HD bool operator()(const Row& row) const {
    return row.template get<energy>() > 0;
  }
};

template <class Space>
struct append_track {
  cubby::soa_view<layout, Space> view;
  int first;

  CUBBY_HD void operator()(std::size_t i) const {
    const int number = first + static_cast<int>(i);
    if (i == 0) view.template get<event>() = 1234;
    const auto row =
        view.append(cubby::length<hits>(hit_count(number)), cubby::length<tags>(tag_count(number)));
    if (!row) return;
    row.template get<id>() = number;
    row.template get<energy>() = energy_of(number);
    row.template get<flag>() = static_cast<u8>(number % 2);
    row.template get<position>() = {1.0 * number, 2, 3};
    for (u32 k = 0; k < hit_count(number); ++k)
      row.template get<hits>()[k] = static_cast<u16>(number + k);
    for (u8& tag : row.template get<tags>()) tag = static_cast<u8>(number);
  }
};

template <class Space>
container<Space> make(const test::context<Space>& on, std::size_t rows, const capacity& room) {
  container<Space> made(room, on.stream);
  on.for_each_index(rows, append_track<Space>{made.view(), 0});
  return made;
}

/// The ids of a host container's rows, or -1 for a row that is not whole.
inline std::vector<int> ids_of(const container<host_space>& rows) {
  std::vector<int> ids;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const auto row = rows[i];
    const int number = row.get<id>();
    const auto expected_hits = test::sequence<u16>(hit_count(number), static_cast<u16>(number));
    const std::vector<u8> expected_tags(tag_count(number), static_cast<u8>(number));
    const bool whole =
        row.get<energy>() == energy_of(number) && row.get<position>()[0] == number &&
        row.get<position>()[2] == 3 && row.get<flag>() == number % 2 && row.get<event>() == 1234 &&
        std::vector(row.get<hits>().begin(), row.get<hits>().end()) == expected_hits &&
        std::vector(row.get<tags>().begin(), row.get<tags>().end()) == expected_tags;
    ids.push_back(whole ? number : -1);
  }
  return ids;
}

template <class Space, class Source>
std::vector<int> ids_of(const test::context<Space>& on, const Source& source) {
  return ids_of(cubby::to_host(source, on.stream));
}

}  // namespace tracks
