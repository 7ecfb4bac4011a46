#!/usr/bin/env bash
# Installs the Python package from a wheel of its sdist and from a git URL, and tests both.
# Needs the packages in .ci/requirements.txt, and uses CuPy if it is installed.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

offline=(--quiet --no-deps --no-build-isolation)
run_tests() { PYTHONPATH="$work/$1" python3 -B -m pytest -q -p no:cacheprovider "${@:2}"; }

(cd "$root" && python3 -c "import scikit_build_core.build as b; b.build_sdist('$work')" >/dev/null)

# Leaving host code unoptimised saves much of the build's time. Kernels are optimised all the same.
python3 -m pip wheel "${offline[@]}" -w . cubby_cuda-*.tar.gz \
  -Ccmake.define.{CUBBY_WARNINGS_AS_ERRORS=ON,CMAKE_CUDA_FLAGS_RELEASE=-O0}
python3 -m pip install --quiet --no-deps --no-index --target from_wheel cubby_cuda-*.whl
run_tests from_wheel "$root/bindings/python/tests"

# Only the packaging differs here, so the GPU is left out and the files are compiled as one.
"$root/scripts/snapshot.sh" repository
python3 -m pip install "${offline[@]}" \
  -Ccmake.define.{CUBBY_HOST_ONLY=ON,CMAKE_CXX_FLAGS_RELEASE=-O0,CMAKE_UNITY_BUILD=ON,CMAKE_UNITY_BUILD_BATCH_SIZE=0} \
  --target from_git "git+file://$work/repository"
CUBBY_REQUIRE_GPU=0 run_tests from_git "$root/bindings/python/tests" -k "scipy or a_dict or both_tiers or in_place or headers"
