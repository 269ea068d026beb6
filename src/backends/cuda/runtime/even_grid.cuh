#pragma once

#include "cuda/runtime/launch.cuh"

namespace frit::cuda {

/// In a decode step a small launch stands between mat-vecs, and keeps their chain going by taking as much room as they
/// do. So a grid of few blocks gets one on every multiprocessor, and the kernel must leave the extra ones idle.
template <class... Parameters>
Grid grid_between_matvecs(const Gpu& gpu, void (*kernel)(Parameters...), Grid grid) {
  gpu.allow_shared_memory(reinterpret_cast<const void*>(kernel), gpu.even_shared_bytes());
  if (grid.blocks > gpu.multiprocessors()) return grid;
  return {.blocks = gpu.multiprocessors(),
          .threads = grid.threads,
          .shared_bytes = gpu.even_shared_bytes(),
          .is_even = true};
}

}  // namespace frit::cuda
