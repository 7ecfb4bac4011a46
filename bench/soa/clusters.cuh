#pragma once

#include <cubby/soa.cuh>

#include "harness.cuh"

namespace bench {

namespace strip = cubby::strip;
inline constexpr std::size_t capacity = 200'000;
inline constexpr std::uint16_t strips = 26;  // Makes a row 51 bytes.
inline constexpr std::size_t row_bytes = 25 + strips;

inline cubby::strip_clusters<> make_clusters(std::size_t rows, std::size_t room = capacity) {
  room = std::max(rows, room);
  cubby::strip_clusters<> clusters({room, room * strips}, stream());
  for_each_index(rows, [view = clusters.view(), seed = fresh_seed()] __device__(std::size_t i) {
    const auto id = static_cast<u32>(mix(seed + i));
    const auto row = strip::append(view, id, static_cast<std::uint16_t>(i), strips);
    row.get<strip::barycentre>() = row.get<strip::charge>() = static_cast<float>(id);
    row.get<strip::accepted>() = true;
    for (std::uint8_t& adc : row.get<strip::adcs>()) adc = static_cast<std::uint8_t>(id);
  });
  check(cudaStreamSynchronize(stream()));
  return clusters;
}

}  // namespace bench
