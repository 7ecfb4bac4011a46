#!/usr/bin/env bash
# Checks C++ and C on a GPU: the tests, compute-sanitizer's four tools, and older GPUs' code paths.
set -euo pipefail
cd "$(dirname "$0")/.."
export CUBBY_REQUIRE_GPU=1

all_stages=(tests memcheck initcheck synccheck racecheck older_gpus)
usage="usage: check_gpu.sh [--build-only] [STAGE...] [PART...]
The stages are ${all_stages[*]}.
A part is a label of the tests, such as hash. Naming no stage, or no part, means all of them.
CUBBY_CMAKE_ARGS adds arguments to CMake's configure step, such as -DCUBBY_TEST_SPACES=device.
CUBBY_GPU_JOBS is how many programs share the GPU at a time, 8 unless it is set."

among() { [[ " ${*:2} " == *" $1 "* ]]; }
refuse() {
  printf '%s\n%s\n' "$1" "$usage" >&2
  exit 2
}

build_only=false stages=() parts=()
for word; do
  case $word in
    -h | --help) echo "$usage" && exit ;;
    --build-only) build_only=true ;;
    -*) refuse "There is no option $word." ;;
    *) if among "$word" "${all_stages[@]}"; then stages+=("$word"); else parts+=("$word"); fi ;;
  esac
done
((${#stages[@]})) || stages=("${all_stages[@]}")
jobs=${CUBBY_GPU_JOBS:-8}
[[ $jobs =~ ^[1-9][0-9]*$ ]] || refuse "CUBBY_GPU_JOBS is '$jobs', but must be a positive number."
read -ra settings <<<"${CUBBY_CMAKE_ARGS:-}"
tools=()
for stage in "${stages[@]}"; do
  if [[ $stage == *check ]]; then tools+=("$stage"); fi
done

# Make holds a program's files back until the targets that it links are built, and Ninja does not.
if command -v ninja >/dev/null; then export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}; fi
presets=()
if among tests "${stages[@]}" || ((${#tools[@]})); then presets+=(gpu); fi
if among older_gpus "${stages[@]}"; then presets+=(older_gpus); fi
for preset in "${presets[@]}"; do cmake --preset "$preset" --log-level=WARNING "${settings[@]}"; done

mapfile -t all_parts <"build/${presets[0]}/tests/parts.txt"
((${#parts[@]})) || parts=("${all_parts[@]}")
for part in "${parts[@]}"; do
  among "$part" "${all_parts[@]}" || refuse "There is no part or stage $part. The parts are ${all_parts[*]}."
done

# programs PRESET [TRUE|FALSE]: the chosen parts' programs, or those that do or do not run alone.
programs() {
  local part alone path
  while read -r part alone path; do
    if among "$part" "${parts[@]}" && [[ $alone == "${2:-$alone}" ]]; then echo "build/$1/$path"; fi
  done <"build/$1/tests/gpu_programs.txt"
}
targets_of() { programs "$1" | sed 's|.*/||'; }
build() {
  local preset=$1
  shift
  (($# == 0)) || cmake --build "build/$preset" --parallel "$(nproc)" --target "$@"
}

# run STAGE PROGRAM: runs the program's device-space tests, and prints their output only if they fail.
run() {
  local stage=$1 program=$2 filters=('~*host_space') log=$logs/$1.${2##*/}.log
  # Some tests provoke failing CUDA calls on purpose, so those are not reported.
  local tool=(env CUBBY_BRIEF_TESTS=1 compute-sanitizer --tool "$stage" --report-api-errors no
              --require-cuda-init no --error-exitcode 1)
  case $stage in
    older_gpus) tool=() ;;
    # Tests that hold a stream up need launches to return at once, which only memcheck allows.
    synccheck) filters+=('~[gate]') ;;
    initcheck) filters+=('~[gate]~[threads]') ;;
    # CUB's sort and scan would take racecheck minutes, and cuSPARSE, the oracle, does not pass it.
    racecheck)
      filters+=('~[gate]~[threads]~[heavy]')
      tool+=(--kernel-name-exclude 'regex=DeviceRadixSort|DeviceScan|cusparse|csrgeam')
      ;;
  esac
  if "${tool[@]}" "$program" --allow-running-no-tests "${filters[@]}" >"$log" 2>&1; then
    local outcome="passed in $SECONDS s"
    if grep -qx 'No tests ran' "$log"; then outcome='skipped, since this stage leaves out all its tests'; fi
    echo "$stage: ${program##*/} $outcome"
  else
    cat "$log"
    echo "$stage:${program##*/}" >>"$logs/failed"
  fi
}
export -f run
run_each() { xargs -r -P "$1" -L 1 bash -c 'run "$@"' run; }

export logs=build/gpu_logs
rm -rf "$logs"
mkdir -p "$logs"
touch "$logs/failed"

# This build takes only the cores that the other stages leave idle.
if among older_gpus "${stages[@]}"; then
  set -m
  (renice -n 19 -p "$BASHPID" && mapfile -t targets < <(targets_of older_gpus) &&
    build older_gpus "${targets[@]}") >"$logs/older_gpus.build.log" 2>&1 </dev/null &
  older_build=$!
  set +m
  trap 'kill -- "-$older_build" 2>/dev/null || true' EXIT
fi

mapfile -t targets < <(if ((${#tools[@]})); then targets_of gpu; fi)
if among tests "${stages[@]}"; then targets=("${parts[@]/%/_programs}"); fi
build gpu "${targets[@]}"

if ! $build_only && among tests "${stages[@]}"; then
  labels=$(IFS='|' && echo "${parts[*]}")
  ctest --preset gpu -j "$jobs" -L "^($labels)$" -LE '^compile$' || echo tests >>"$logs/failed"
fi

has_older=false
if among older_gpus "${stages[@]}"; then
  if wait "$older_build"; then
    has_older=true
  else
    cat "$logs/older_gpus.build.log"
    echo older_gpus:build >>"$logs/failed"
  fi
  trap - EXIT
fi

older_runs() { if $has_older; then programs older_gpus "$1" | sed 's|^|older_gpus |'; fi; }
if ! $build_only; then
  # In one queue, the driver compiles the older GPUs' PTX while the tools keep the GPU busy.
  {
    older_runs FALSE
    for tool in "${tools[@]}"; do programs gpu | sed "s|^|$tool |"; done
  } | run_each "$jobs"
  # The soak watches the whole GPU's memory, except under a sanitizer.
  older_runs TRUE | run_each 1
fi

mapfile -t failed <"$logs/failed"
echo "Failed: ${failed[*]:-nothing}"
((${#failed[@]} == 0))
