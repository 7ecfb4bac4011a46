// A table's labels and values, as the bits of the input's and the output's types.
#pragma once

#include <unordered_map>

#include "options.hpp"

struct mapping {
  dtype output_type;
  std::unordered_map<bits, bits> values;
  std::optional<bits> fill;
};

mapping read_mapping(const options& chosen, dtype label_type);
