// Makes a chosen allocation of this thread fail.
#pragma once

#include <cstddef>
#include <cstdint>

namespace test {

enum class shortage : std::uint8_t {
  none,
  one_block,     // From a memory resource.
  every_block,   // From then on.
  operator_new,  // Once.
};

struct planned_shortage {
  shortage kind = shortage::none;
  std::size_t allowed = 0;
  bool struck = false;

  bool refuses(bool from_operator_new) {
    if (kind == shortage::none || from_operator_new != (kind == shortage::operator_new))
      return false;
    if (struck) return kind == shortage::every_block;
    struck = allowed == 0;
    --allowed;
    return struck;
  }
};

inline thread_local planned_shortage plan;

}  // namespace test
