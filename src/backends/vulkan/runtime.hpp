// Vulkan devices and their streams.
#pragma once

#include "vulkan/timeline.hpp"

namespace frit::vulkan {

KernelTable& kernels();

template <class Op>
using Kernel = KernelRegistration<Op, kernels>;

/// What a step records into.
struct Target {
  Recorder& recorder;
  /// The device's address for the stream's error word.
  uint64_t faults;

  /// That of the step which this thread is running.
  static const Target& current();
};

/// A packed block is padded to whole words.
constexpr int64_t packed_block_bytes(DType dtype) { return (info(dtype).bytes + 3) / 4 * 4; }

}  // namespace frit::vulkan
