// Vulkan devices and their streams.
#pragma once

#include "vulkan/runtime/timeline.hpp"

namespace frit::vulkan {

KernelTable& kernel_table();

template <class Op>
using Kernel = KernelRegistration<Op, kernel_table>;

/// What a step records into.
struct Target {
  Recorder& recorder;
  /// The device's address for the stream's error word.
  uint64_t faults;
  uint64_t counters;
  uint64_t codebooks;

  /// That of the step which this thread is running.
  static const Target& current();
};

const Adapter& adapter_of(Device device);

}  // namespace frit::vulkan
