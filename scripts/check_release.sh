#!/usr/bin/env bash
# Checks that what was written for a release still works with today's headers, programs and package.
#
#   scripts/check_release.sh COMMIT|FOLDER [STAGE...]
#
# FOLDER holds the release's files, for a machine without the git history. The stages are:
#
#   headers   Each public header compiles alone, and has its released names.
#   snippets  The C++ and C in its README and docs compile.
#   examples  Its C++ examples build and run.
#   c         Its C programs run with today's library, built with its header and with today's.
#   programs  Today's programs pass its tests/examples/*.py.
#   python    Today's package passes its examples/python/tests.
#
# Everything runs in the host space, or on the GPU if CUBBY_REQUIRE_GPU=1. It needs the packages in
# .ci/requirements.txt and CUBBY_TEST_DATA, and builds under build/release.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$root/build/release
exemptions=$root/tests/release/exemptions.txt
all_stages=(headers snippets examples c programs python)

fail() {
  echo "check_release: $*" >&2
  exit 1
}

(($#)) || fail "give a release's commit or folder, and optionally some of: ${all_stages[*]}"
given=$1
shift
(($#)) || set -- "${all_stages[@]}"
for stage; do
  [[ " ${all_stages[*]} " == *" $stage "* ]] || fail "'$stage' is not one of: ${all_stages[*]}"
done

if [[ -d $given ]]; then
  release=$(realpath "$given")
else
  commit=$(git -C "$root" rev-parse --quiet --verify "$given^{commit}") ||
    fail "'$given' is neither a folder nor a commit"
  release=$work/sources/$commit
  mkdir -p "$release"
  git -C "$root" archive "$commit" | tar -x -C "$release"
fi
[[ -f $release/include/cubby/version.cuh ]] || fail "$given does not hold a release of cubby"
released=$work/built-$(cksum <<<"$release" | cut -d' ' -f1)

export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
if [[ ${CUBBY_REQUIRE_GPU:-} == 1 ]]; then
  space=device
  package_settings=(CMAKE_CUDA_FLAGS_RELEASE=-O0)
else
  space=host
  package_settings=(CUBBY_HOST_ONLY=ON CMAKE_CXX_FLAGS_RELEASE=-O0 CMAKE_UNITY_BUILD=ON
                    CMAKE_UNITY_BUILD_BATCH_SIZE=0)
  # No kernel runs, so they are neither optimised nor assembled.
  export CUDA_VISIBLE_DEVICES=-1 CUDAARCHS=75-virtual CUDAFLAGS=-Ofc=max
fi
released+=-$space
today=$work/today-$space
unoptimised=(-DCMAKE_BUILD_TYPE=Release -DCMAKE_{CXX,CUDA}_FLAGS_RELEASE=-O0)

configure_released() {
  cmake -S "$root/tests/release/programs" -B "$released" -DRELEASE="$release" "${unoptimised[@]}" >/dev/null
}

build_released() { cmake --build "$released" --target "$@"; }

build_today() {
  cmake -S "$root" -B "$today" -DCUBBY_BUILD_EXAMPLES=ON -DCUBBY_FETCH_PACKAGES=ON --no-warn-unused-cli \
    -DCMAKE_{RUNTIME,LIBRARY}_OUTPUT_DIRECTORY="$today/bin" "${unoptimised[@]}" >/dev/null
  cmake --build "$today" --target "$@"
}

exempt() { awk -v kind="$1" '$1 == kind { print $2 }' "$exemptions"; }

# Runs the release's tests at this path. Skipping all of them is a failure, since it shows nothing.
run_tests() {
  local status=0 deselected
  mapfile -t deselected < <(exempt test)
  (cd "$release" && python3 -B -m pytest -q -p no:cacheprovider --rootdir . \
    "${deselected[@]/#/--deselect=}" "$1") || status=$?
  ((status != 5)) || fail "$1 was skipped: it needs .ci/requirements.txt and CUBBY_TEST_DATA"
  return "$status"
}

check_headers() {
  configure_released
  build_released headers
}

check_snippets() {
  configure_released
  build_released doc_snippets c_snippets
}

check_examples() {
  local example examples=()
  configure_released
  for example in $(<"$released/examples.txt"); do
    if exempt example | grep -qx "$example" && grep -rq cubby::detail "$release/examples/$example"; then
      echo "$example is exempt"
    else
      examples+=("$example")
    fi
  done
  # The C program brings in the release's C library, which is one more user of the headers.
  examples+=(embedding_lookup_c)
  build_released "${examples[@]}"
  for example in "${examples[@]}"; do
    echo "Running $example"
    if [[ -f $release/tests/examples/test_$example.py ]]; then
      CUBBY_PROGRAM=$released/bin/$example run_tests "tests/examples/test_$example.py"
    else
      "$released/bin/$example"
    fi
  done
}

check_c() {
  local source tree
  build_today cubby_c
  for source in "$release"/examples/c_api/*.c; do
    for tree in "$release" "$root"; do
      echo "Running ${source##*/} with $tree/examples/c_api/cubby.h"
      # Read from standard input, the source cannot find the header that lies beside it.
      cc -std=c99 -Werror=implicit-function-declaration -I"$tree/examples/c_api" -x c - <"$source" \
        -L"$today/bin" -Wl,-rpath,"$today/bin" -lcubby_c -lm -o "$today/c_program"
      "$today/c_program"
    done
  done
}

check_programs() {
  local program programs=("$release"/tests/examples/test_*.py)
  programs=("${programs[@]##*/test_}")
  programs=("${programs[@]%.py}")
  build_today "${programs[@]}"
  for program in "${programs[@]}"; do
    CUBBY_PROGRAM=$today/bin/$program run_tests "tests/examples/test_$program.py"
  done
}

check_python() {
  local package=$work/package-$space
  python3 -m pip install --quiet --no-deps --no-build-isolation --upgrade --target "$package/site" \
    -Cbuild-dir="$package/build" "${package_settings[@]/#/-Ccmake.define.}" "$root/examples/python"
  PYTHONPATH=$package/site run_tests examples/python/tests
}

# A stage ends at its first failure, and the later stages still run.
failed=()
for stage; do
  echo "== $stage"
  set +e
  (
    set -e
    "check_$stage"
  )
  (($? == 0)) || failed+=("$stage")
  set -e
done
((${#failed[@]} == 0)) || fail "release $given fails in: ${failed[*]}"
echo "Release $given passes in the $space space: $*"
