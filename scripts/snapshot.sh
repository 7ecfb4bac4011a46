#!/usr/bin/env bash
# Makes a git repository at $1 of the project's sources as they are now, committed or not.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
git init -q -b main "$1"
cp -r "$root"/{CMakeLists.txt,pyproject.toml,bindings,cmake,examples,include,tests} "$1"
git -C "$1" add .
git -C "$1" -c user.name=cubby -c user.email=cubby@localhost commit -qm Snapshot
