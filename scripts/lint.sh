#!/usr/bin/env bash
# Checks format and lint. Needs the packages that .ci/run installs, and a configured build/test.
set -euo pipefail
cd "$(dirname "$0")/.."
files() { git ls-files --cached --others --exclude-standard -- "$@"; }

files '*.cu' '*.cuh' '*.cpp' '*.hpp' '*.c' '*.h' '*.inc' | xargs clang-format-22 --dry-run --Werror
ruff format --check .
ruff check .
mypy bench/*.py scripts/*.py examples/python/src/cubby
python3 scripts/check_doc_comments.py

toolkit=$(dirname "$(dirname "$(readlink -f "$(command -v nvcc)")")")
catch2=$(sed -n 's|^Catch2_DIR:PATH=\(.*\)/lib.*/cmake/Catch2$|\1|p' build/test/CMakeCache.txt)
common=(-std=c++17 -Wall -Wextra -Wno-deprecated-declarations -Iinclude -Itests -Ibench -Iexamples/common
        -isystem "$toolkit/include" -isystem "$toolkit/include/cccl" -isystem "$catch2/include"
        -Iexamples/c_api -isystem "$(python3 -m nanobind --include_dir)"
        -isystem "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')"
        -isystem "$(mpicxx --showme:incdirs | cut -d' ' -f1)" -DWITH_MPI -DWITH_NCCL '-DMODEL_FOLDER=""'
        -DSTAGE=stage_cpp_serial '-DBENCH_PYTHON=""' -DDISABLE_CUSPARSE_DEPRECATED)
tidy() { xargs -P "$(nproc)" -I{} clang-tidy-22 --quiet {} -- "${common[@]}" "$@"; }

# Headers are checked through the files that include them. cuCollections' headers accept only nvcc, so
# the one file that includes them cannot be.
files '*.cpp' | tidy
# Tests that the build joins into one file are checked that way, which parses their headers once.
shopt -s nullglob
joined=(build/test/tests/joined/*.cu)
mapfile -t members < <(sed -n 's|^#include "\(.*\)".*|:!\1|p' /dev/null "${joined[@]}")
{ printf '%s\n' "${joined[@]}"; files '*.cu' ':!bench/hash/cuco_peer.cu' "${members[@]}"; } |
  tidy -x cuda --cuda-path="$toolkit" --cuda-gpu-arch=sm_90 --cuda-host-only -Wno-unknown-cuda-version \
    -include scripts/clang_shims.cuh
