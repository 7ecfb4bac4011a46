// The host-space halves of the tests in which threads share a container.
#include "embedding/concurrent.cu"  // NOLINT(bugprone-suspicious-include)
