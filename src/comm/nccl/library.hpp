// NCCL is opened when it is first needed. If the program has loaded one, such as PyTorch's, that is the one used.
#pragma once

#include <nccl.h>

#include "cuda/runtime/toolkit.hpp"

namespace frit::nccl {

inline const cuda::ToolkitLibrary& library() {
  static const cuda::ToolkitLibrary opened(fmt::format("libnccl.so.{}", NCCL_MAJOR), "it needs");
  return opened;
}

/// One of NCCL's functions.
#define FRIT_NCCL(function_name)                                                                                \
  ([] {                                                                                                         \
    static const auto found = reinterpret_cast<decltype(&(function_name))>(library().function(#function_name)); \
    return found;                                                                                               \
  }())

inline void check(ncclResult_t result, const char* action) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  fail(ErrorKind::runtime, "NCCL could not {}: {} ({})", action, FRIT_NCCL(ncclGetErrorString)(result),
       FRIT_NCCL(ncclGetLastError)(nullptr));
}

}  // namespace frit::nccl
