#!/usr/bin/env bash
# Fails if the headers have a kernel that the object file $1 does not instantiate.
set -euo pipefail
symbols=$(nm --demangle "$1")
kernel='__global__\s+void\s+(?:__launch_bounds__(\((?:[^()]|(?1))*\))\s+)?\K\w+'
# The kernel of CUBBY_EXPORT_SOLVER is the user's, and the Python package's tests compile it.
kernels=$(grep -rhzoP --exclude=export_solver.cuh "$kernel" "$(dirname "$0")/../include" | tr '\0' '\n')

missing=0
for name in $kernels; do
  if ! grep -q "::$name[<(]" <<<"$symbols"; then
    echo "Nothing launches $name. Add a call that does to tests/mixed/kernels.cu."
    missing=1
  fi
done
exit "$missing"
