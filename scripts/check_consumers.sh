#!/usr/bin/env bash
# Builds and runs a separate project against each way of getting cubby, and follows the tutorial.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$root"

consume() {
  local way=$1
  shift
  cmake -S tests/consumer -B "$work/$way" --log-level=WARNING -DCUBBY_FROM="$way" "$@" >/dev/null
  cmake --build "$work/$way" >/dev/null
  "$work/$way/with_nvcc"
  "$work/$way/host_only"
  if [[ -x $work/$way/sharded ]]; then "$work/$way/sharded"; fi
  echo "consumer through $way: ok"
}

cmake -S . -B "$work/cubby" >/dev/null
cpack --config "$work/cubby/CPackConfig.cmake" -B "$work" >/dev/null
tar -xzf "$work"/cubby-*.tar.gz -C "$work"
consume package -DCMAKE_PREFIX_PATH="$(echo "$work"/cubby-*/)"

scripts/snapshot.sh "$work/repository"
consume git -DCUBBY_LOCATION="file://$work/repository"

# These are the files that FetchContent just compiled, so a compiler cache has them if the flags agree.
consume subdirectory -DCUBBY_LOCATION="$work/git/_deps/cubby-src"

cmake -S . -B "$work/c_library" -DCUBBY_BUILD_C=ON >/dev/null
cmake --build "$work/c_library" >/dev/null
cmake --install "$work/c_library" --prefix "$work/c_prefix" >/dev/null
cmake -S tests/consumer/c -B "$work/c" -DCMAKE_PREFIX_PATH="$work/c_prefix" >/dev/null
cmake --build "$work/c" >/dev/null
"$work/c/c_consumer"
echo "consumer of the C library: ok"

nvcc -std=c++17 -Iinclude tests/consumer/main.cu -o "$work/bare"
"$work/bare"
echo "consumer through bare nvcc: ok"

# Without a GPU, the tutorial's program can only be built and started, and the status is then 4.
status=0
python3 scripts/doc_snippets.py tutorial >"$work/tutorial.log" || status=$?
case $status in
  0) echo "the tutorial: ok" ;;
  4) echo "the tutorial: built, but needs a GPU to run" ;;
  *) cat "$work/tutorial.log" && exit 1 ;;
esac
