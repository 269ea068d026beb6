// What a queue needs the CUDA compiler for.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace frit::cuda {

/// Whether the code that the current device has loaded has the waits that overlapped launches rely on. A Hopper that
/// runs an older architecture's PTX does not.
bool loaded_code_waits();

/// Whether the build has code only for Ampere or Ada, apart from Hopper's own kernels.
bool is_built_for_ampere();

/// Adds 1 to a word on the device.
void enqueue_increment(cudaStream_t stream, uint64_t* word);

}  // namespace frit::cuda
