#include "use_cubby.hpp"

int main() try { return cubby_works<cubby::host_space>() ? 0 : 1; } catch (const std::exception&) {
  return 1;
}
