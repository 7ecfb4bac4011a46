#pragma once

// CMake reads the project's version from these three lines.
#define CUBBY_VERSION_MAJOR 0
#define CUBBY_VERSION_MINOR 3
#define CUBBY_VERSION_PATCH 0

/// One number for `#if` tests: 1.2.3 is 10203.
#define CUBBY_VERSION \
  (CUBBY_VERSION_MAJOR * 10000 + CUBBY_VERSION_MINOR * 100 + CUBBY_VERSION_PATCH)
