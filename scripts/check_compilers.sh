#!/usr/bin/env bash
# Compiles the manual's snippets, and with them every kernel, for each architecture and language level.
# usage: check_compilers.sh [NVCC [FLAGS...]], after `cmake --preset test`
set -euo pipefail
cd "$(dirname "$0")/.."
(($# > 0)) || set -- nvcc
read -ra mpi <<<"$(mpicxx --showme:compile 2>/dev/null || true)"

printf '%s\n' '-std=c++17 -arch=sm_'{75,80,86,89,90,100,120} '-std=c++20 -arch=sm_'{75,120} |
  xargs -P "$(nproc)" -L 1 "$@" -forward-unknown-to-host-compiler -Iinclude -Itests "${mpi[@]}" -DOMPI_SKIP_MPICXX \
    -Werror all-warnings -Xcompiler=-Wall,-Wextra,-Werror -c build/test/tests/snippets.cu -o /dev/null
echo "No warnings from $*"
