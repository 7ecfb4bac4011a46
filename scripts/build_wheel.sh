#!/usr/bin/env bash
# Builds the manylinux wheel into dist/, and passes its arguments on to pip.
# Needs a CUDA toolkit of 12.8 or later, and Python 3.12 or later as $PYTHON or python3.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"${PYTHON:-python3}" -m venv "$work"
source "$work/bin/activate"
python -c 'import sys; sys.version_info >= (3, 12) or sys.exit("The stable ABI needs Python 3.12; set PYTHON.")'
pip install --quiet auditwheel patchelf

export CUDAARCHS=${CUDAARCHS:-80-real;90-real;120-real;75-virtual}
export CUDAFLAGS="--compress-mode=size -Xfatbin=-compress-all ${CUDAFLAGS:-}"
pip wheel --no-deps --wheel-dir "$work/built" -Cwheel.py-api=cp312 -Ccmake.version=">=3.26" . "$@"
auditwheel repair --wheel-dir dist "$work"/built/*.whl
ls -sh dist/*.whl
