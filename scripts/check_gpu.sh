#!/usr/bin/env bash
# Everything that needs a GPU: the tests, compute-sanitizer's four tools, and older GPUs' code paths.
set -euo pipefail
cd "$(dirname "$0")/.."
export CUBBY_REQUIRE_GPU=1
parts=({core,hash,sparse,soa,embedding}_tests model/model_tests sharded/owner_tests)
programs=("${parts[@]}" soak_tests)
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
    CUBBY_BRIEF_TESTS=1 compute-sanitizer --tool "$tool" --report-api-errors no --require-cuda-init no \
      --error-exitcode 1 "${@:3}" "build/test/tests/$program" --allow-running-no-tests "$on_device" "$filter" ||
      failed+=("$tool:$program")
  done
}
# Tests that hold a stream up need launches to return at once, which only memcheck allows.
sanitize memcheck ''
sanitize initcheck '~[gate]'
sanitize synccheck '~[gate]'
# CUB's sort and scan would take racecheck minutes, and cuSPARSE, the oracle, does not pass it.
sanitize racecheck '~[gate]~[heavy]' --kernel-name-exclude 'regex=DeviceRadixSort|DeviceScan|cusparse|csrgeam'

# The driver compiles each program's PTX as it loads, which is why they run together. The soak
# watches the whole GPU's memory, so it runs alone.
wait "$older_build"
printf '%s\n' "${parts[@]}" | xargs -P 0 -I{} env build/older_gpus/tests/{} "$on_device" || failed+=(older_gpus)
build/older_gpus/tests/soak_tests "$on_device" || failed+=(older_gpus:soak_tests)

echo "Failed: ${failed[*]:-nothing}"
((${#failed[@]} == 0))
