#!/usr/bin/env bash
# Prints the generated launcher's own host time for a call. Usage: run.sh [CALLS_IN_A_BATCH]
# TENSORC, CC and CUDA_INCLUDE name the compiler, the C compiler and the folder with cuda.h.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
tensorc=${TENSORC:-$here/../../build/tensorc}
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

for pair in linear:sm_80 gemv:sm_80 gemm:all attention:sm_90a decoder_layer:sm_80; do
    name=${pair%:*}
    "$tensorc" build "$here/../../examples/$name.tsr" --kernel "$name" --target "${pair#*:}" \
        --emit header -o "$work/$name.h"
done
compile=("${CC:-cc}" -O2 -I"$work" -isystem "${CUDA_INCLUDE:-${CUDA_HOME:-/usr/local/cuda}/include}")
"${compile[@]}" -shared -fPIC "$here/idle_driver.c" -o "$work/libidle.so"
"${compile[@]}" "$here/time_launches.c" "$work/libidle.so" -o "$work/time_launches"
"$work/time_launches" "$@"
