#!/usr/bin/env bash
# Everything that needs a GPU: the tests with none skipped for want of one, then memcheck.
set -euo pipefail
cd "$(dirname "$0")/.."
export CUBBY_REQUIRE_GPU=1

cmake --preset test
cmake --build --preset test --parallel "$(nproc)"
ctest --preset test

# Some tests provoke failing CUDA calls on purpose, so only memory errors count.
for tests in {core,hash,sparse,soa,embedding}_tests model/model_tests sharded/owner_tests; do
  compute-sanitizer --tool memcheck --report-api-errors no --error-exitcode 1 \
    "build/test/tests/$tests" '~*host_space'
done
