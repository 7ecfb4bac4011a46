#include "stage.cpp"  // NOLINT(bugprone-suspicious-include): the same body, through nvcc
