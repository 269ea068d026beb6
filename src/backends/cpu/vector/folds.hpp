// The reduction engine's work on one thread, compiled for each instruction set.
#pragma once

#include "kernels/array/reduction.hpp"

namespace frit::cpu {

/// A task takes at most this many neighbouring results together.
inline constexpr int64_t kFoldColumns = 1024;

/// Neighbouring results of one line of `kept`, and a range of the elements of each.
struct FoldTask {
  const kernels::Reduction& reduction;
  std::byte* x;
  std::byte* y;
  int64_t result;
  int64_t results;
  /// [results][parts] states, or null if there is one part and so nothing to merge.
  std::byte* partials;
  int64_t parts;
  int64_t part = 0;
  int64_t first = 0;
  int64_t last = 0;
};

void fold_part(const FoldTask& task);
/// Merges the parts of the task's results, and finishes them.
void merge_parts(const FoldTask& task);

}  // namespace frit::cpu
