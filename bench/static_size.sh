#!/usr/bin/env bash
# Usage: static_size.sh [FOLDER]. Builds a static frit with two operators for the CPU, and prints the size of the
# stripped examples/plan.c, which uses both.
set -euo pipefail
source=$(realpath "$(dirname "$0")/..")
build=${1:-$source/build-static}
cmake -S "$source" -B "$build" -G Ninja --log-level=WARNING -DFRIT_OPS="rms_norm;silu_mul" -DFRIT_STATIC=ON \
  -DFRIT_CUDA=OFF -DFRIT_VULKAN=OFF -DFRIT_APPS=OFF -DCMAKE_INSTALL_LIBDIR=lib
cmake --build "$build"
cmake --install "$build" --prefix "$build/installed" >/dev/null
read -ra flags <<<"$(PKG_CONFIG_PATH="$build/installed/lib/pkgconfig" pkg-config --cflags --libs frit)"
cc -O2 -s "$source/examples/plan.c" "${flags[@]}" -o "$build/plan"
"$build/plan"
echo "$(stat -c %s "$build/plan") bytes, beside: $(objdump -p "$build/plan" | awk '/NEEDED/ { printf "%s ", $2 }')"
