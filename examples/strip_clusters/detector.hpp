// A simulated silicon strip detector, and a plain CPU clusteriser to compare with.
#pragma once

#include <algorithm>
#include <cstdint>
#include <random>
#include <vector>

namespace detector {

constexpr int modules = 1500;
constexpr int strips = 768;  // In each module.
constexpr std::uint32_t first_id = 369'120'000;

// Signal-to-noise thresholds: for a strip to join a cluster, for the one strip that a cluster needs
// as a seed, and for the cluster as a whole.
constexpr int neighbour_threshold = 2;
constexpr int seed_threshold = 3;
constexpr int cluster_threshold = 5;

/// Each strip's noise, in ADC counts.
inline std::vector<std::uint8_t> make_noise() {
  std::vector<std::uint8_t> noise(std::size_t{modules} * strips);
  for (std::size_t i = 0; i < noise.size(); ++i) noise[i] = 3 + i * 2654435761U / 7 % 4;
  return noise;
}

/// One event's ADC values: Gaussian noise, and `particles` hits, a few of them very wide.
inline std::vector<std::uint8_t> simulate(const std::vector<std::uint8_t>& noise, unsigned seed,
                                          int particles) {
  std::mt19937 random(seed);
  std::normal_distribution<float> gauss;
  std::vector<float> signal(noise.size());
  for (std::size_t i = 0; i < noise.size(); ++i)
    signal[i] = gauss(random) * static_cast<float>(noise[i]);
  for (int particle = 0; particle < particles; ++particle) {
    const std::size_t width = particle % 500 == 0 ? 90 : 1 + random() % 5;
    const std::size_t first = random() % (signal.size() - width);
    for (std::size_t i = first; i < first + width; ++i)
      signal[i] += static_cast<float>(25 + random() % 90);
  }
  std::vector<std::uint8_t> adcs(noise.size());
  for (std::size_t i = 0; i < adcs.size(); ++i)
    adcs[i] = static_cast<std::uint8_t>(std::clamp(signal[i], 0.0F, 255.0F));
  return adcs;
}

struct cluster {
  std::uint32_t detector;
  int first_strip;
  std::vector<std::uint8_t> adcs;
  double charge;
  double barycentre;
  bool accepted;
};

/// Walks along each module. Every run of neighbours that has a seed is a cluster; it is accepted if
/// it passes the cluster threshold too.
inline std::vector<cluster> clusterise(const std::vector<std::uint8_t>& adcs,
                                       const std::vector<std::uint8_t>& noise) {
  std::vector<cluster> found;
  for (int module = 0; module < modules; ++module) {
    const std::uint8_t* adc = &adcs[static_cast<std::size_t>(module) * strips];
    const std::uint8_t* sigma = &noise[static_cast<std::size_t>(module) * strips];
    for (int strip = 0; strip < strips; ++strip) {
      cluster next{first_id + module, strip, {}, 0, 0, false};
      double variance = 0;
      bool seeded = false;
      for (; strip < strips && adc[strip] >= neighbour_threshold * sigma[strip]; ++strip) {
        next.adcs.push_back(adc[strip]);
        next.charge += adc[strip];
        next.barycentre += adc[strip] * (strip + 0.5);
        variance += sigma[strip] * sigma[strip];
        seeded = seeded || adc[strip] >= seed_threshold * sigma[strip];
      }
      if (!seeded) continue;
      next.barycentre /= next.charge;
      next.accepted = next.charge * next.charge >= cluster_threshold * cluster_threshold * variance;
      found.push_back(std::move(next));
    }
  }
  return found;
}

}  // namespace detector
