#!/usr/bin/env bash
# Fuzzes the Matrix Market reader under ASan and UBSan: fuzz_matrix_market.sh SECONDS [SEED_FOLDER...]
# Needs clang++ with libFuzzer; set CXX to choose one.
set -euo pipefail
cd "$(dirname "$0")/.."
toolkit=$(dirname "$(dirname "$(readlink -f "$(command -v nvcc)")")")
mkdir -p build/fuzz/corpus
"${CXX:-clang++}" -std=c++17 -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -Iinclude \
  -isystem "$toolkit/include" -isystem "$toolkit/include/cccl" tests/fuzz/matrix_market.cpp -o build/fuzz/matrix_market
build/fuzz/matrix_market -max_total_time="$1" -max_len=400 -timeout=5 -artifact_prefix=build/fuzz/ \
  -dict=tests/fuzz/matrix_market.dict build/fuzz/corpus "${@:2}"
