#include "use_cubby.hpp"

int main() try {
  const bool works = cubby::device_available() ? cubby_works<cubby::device_space>()
                                               : cubby_works<cubby::host_space>();
  return works ? 0 : 1;
} catch (const std::exception&) {
  return 1;
}
