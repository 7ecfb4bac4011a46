#!/usr/bin/env bash
# Prints the least of three times that nvcc takes over a file with one include.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
TIMEFORMAT=%1R

printf '| Include | Seconds |\n| --- | ---: |\n'
for header in cstddef cubby/{hash/view,core,hash_map,sparse,soa,embedding,model,sharded,cubby}.cuh cub/cub.cuh; do
  echo "#include <$header>" >"$work/one.cu"
  seconds=$(for _ in 1 2 3; do
    { time nvcc -std=c++17 -Iinclude -c "$work/one.cu" -o "$work/one.o"; } 2>&1
  done | sort -n | sed -n 1p)
  echo "| \`<$header>\` | $seconds |"
done
