#!/usr/bin/env bash
# Everything that needs a GPU: the tests, compute-sanitizer's four tools, and older GPUs' code paths.
set -euo pipefail
cd "$(dirname "$0")/.."
export CUBBY_REQUIRE_GPU=1
programs=({core,hash,sparse,soa,embedding,soak}_tests model/model_tests sharded/owner_tests)
on_device='~*host_space'

cmake --preset test
cmake --build --preset test --parallel "$(nproc)"
cmake --preset older_gpus
cmake --build build/older_gpus --parallel "$(nproc)" --target "${programs[@]##*/}" >/dev/null &
older_build=$!

failed=()
cmake --workflow --preset test || failed+=(tests)

# Some tests provoke failing CUDA calls on purpose, so those are not reported.
sanitize() {
  local tool=$1 filter=$2 program
  for program in "${programs[@]}"; do
    echo "$tool: $program"
    CUBBY_BRIEF_TESTS=1 compute-sanitizer --tool "$tool" --report-api-errors no --error-exitcode 1 "${@:3}" \
      "build/test/tests/$program" --allow-running-no-tests "$on_device" "$filter" || failed+=("$tool:$program")
  done
}
# Tests that hold one stream up need kernels to run together, which only memcheck allows.
sanitize memcheck ''
sanitize initcheck '~[gate]'
sanitize synccheck '~[gate]'
# CUB's sort and scan would take racecheck minutes, and cuSPARSE's csrgeam2 does not pass it.
sanitize racecheck '~[gate]~[heavy]' --kernel-name-exclude 'regex=DeviceRadixSort|DeviceScan|csrgeam'

# The driver compiles each program's PTX as it loads, which is why they run together.
wait "$older_build"
printf '%s\n' "${programs[@]}" | xargs -P 0 -I{} build/older_gpus/tests/{} "$on_device" || failed+=(older_gpus)

echo "Failed: ${failed[*]:-nothing}"
((${#failed[@]} == 0))
