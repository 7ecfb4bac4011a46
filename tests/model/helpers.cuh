#pragma once

#include <cmath>

#include <cubby/model/instance.cuh>

#include "support/test.cuh"

namespace test {

inline std::string model_path(const std::string& name) { return MODEL_FOLDER "/" + name + ".so"; }

template <class T>
cubby::external_model<T> load(const std::string& name, std::size_t threads = 1) {
  return cubby::external_model<T>::from_library(
      model_path(name + (sizeof(T) == 4 ? "_float" : "_double")), {threads});
}

/// Numbers from 0.5 to 1.5.
template <class T>
std::vector<T> random_vector(std::size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(0.5 + static_cast<double>(random() % 1024) / 1024);
  return values;
}

template <class T>
inline constexpr double rounding = sizeof(T) == 4 ? 1e-5 : 1e-13;

}  // namespace test
