#pragma once

#include <cstdint>

namespace cubby {

/// How the rows of a bag are combined. See the members of `bags` with the same names.
enum class embedding_pooling : std::uint8_t { sum, mean, max };

}  // namespace cubby
