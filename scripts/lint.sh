#!/usr/bin/env bash
# Checks format and lint. Needs the packages that .ci/run installs, and a configured build/test.
set -euo pipefail
cd "$(dirname "$0")/.."
files() { git ls-files --cached --others --exclude-standard -- "$@"; }

files '*.cu' '*.cuh' '*.cpp' '*.hpp' '*.c' '*.h' '*.inc' | xargs clang-format-22 --dry-run --Werror
ruff format --check .
ruff check .
mypy bench/{,*/}*.py docs/*.py scripts/*.py examples/*.py bindings/python/{nvidia_wheels.py,src/cubby,tests/result_types.py}
python3 scripts/check_doc_comments.py
doxygen docs/Doxyfile
python3 scripts/check_layers.py

toolkit=$(dirname "$(dirname "$(readlink -f "$(command -v nvcc)")")")
catch2=$(sed -n 's|^Catch2_DIR:PATH=\(.*\)/lib.*/cmake/Catch2$|\1|p' build/test/CMakeCache.txt)
common=(-std=c++17 -Wall -Wextra -Wno-deprecated-declarations -Itests -Ibuild/test/tests -Ibench -Iexamples/common
        -isystem "$toolkit/include" -isystem "$toolkit/include/cccl" -isystem "$catch2/include"
        -Ibindings/c -Ibindings/python/cpp -isystem "$(python3 -m nanobind --include_dir)"
        -isystem "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')"
        -isystem "$(python3 -c 'import pyarrow; print(pyarrow.get_include())')"
        -isystem "$(mpicxx --showme:incdirs | cut -d' ' -f1)" -DWITH_MPI -DWITH_NCCL '-DMODEL_FOLDER=""'
        -DSTAGE=stage_cpp '-DBENCH_PYTHON=""' -DDISABLE_CUSPARSE_DEPRECATED)
cuda=(-x cuda --cuda-path="$toolkit" --cuda-gpu-arch=sm_90 --cuda-host-only -Wno-unknown-cuda-version)

# Parsing takes most of clang-tidy's time, so the files of one program are checked as one. They are
# pasted together, since some checks ignore included files.
rm -rf build/lint
mkdir -p build/lint
pasted=()
paste_as() {
  local name=$1 file
  shift
  for file; do
    echo "#line 1 \"$file\""
    cat "$file"
    pasted+=(":!$file")
  done >"build/lint/$name"
}

# Prints a place in a pasted file as the place in its source.
name_sources() {
  awk -F: -v OFS=: '$1 ~ /build\/lint\/.*\.cu$/ && $2 ~ /^[0-9]+$/ {
    for (n = 1; n <= $2 && (getline line <$1) > 0; ++n)
      if (sub(/^#line 1 "/, "", line)) { source = substr(line, 1, length(line) - 1); first = n }
    close($1); $1 = source; $2 -= first
  } { print }'
}

mapfile -t sources < <(files 'bench/*.cu' ':!bench/*/cuco_peer.cu')
paste_as bench.cu "${sources[@]}"
mapfile -t parts < <(find include/cubby -mindepth 1 -maxdepth 1 -type d -printf 'tests/%f\n')
for folder in bindings/{c,python/cpp} "${parts[@]}"; do
  mapfile -t sources < <(files "$folder/*.cu" | xargs -r grep -L '^int main(')
  paste_as "${folder//\//_}.cu" "${sources[@]}"
done
files 'include/*.cuh' | sed 's|^include/\(.*\)|#include <\1>|' >build/lint/library.hpp

# The library is checked, whole, through three files: two that between them instantiate every kernel and
# both spaces, and one in plain C++. To the rest it is a system header, which clang-tidy passes over.
# cuCollections' headers accept only nvcc, so the one file that includes them is not checked.
through_library=(tests/mixed/kernels.cu build/lint/bindings_python_cpp.cu tests/consumer/host_only.cpp)
{
  ls -S build/lint/*.cu
  files '*.cu' '*.cpp' ':!bench/*/cuco_peer.cu' "${pasted[@]}"
} | while read -r file; do
  flags=(-isystem include)
  if [[ " ${through_library[*]} " == *" $file "* ]]; then flags=(-Iinclude -include build/lint/library.hpp); fi
  if [[ $file == *.cu ]]; then flags+=("${cuda[@]}"); fi
  echo "$file -- ${flags[*]}"
done | xargs -P "$(nproc)" -L 1 clang-tidy-22 --quiet "${common[@]/#/--extra-arg=}" | name_sources
