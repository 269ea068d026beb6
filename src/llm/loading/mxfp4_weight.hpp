// A weight that a folder holds as MXFP4, in one tensor of codes and one of exponents.
#pragma once

#include "frit/tensor.hpp"

namespace frit::llm {

/// The shape of the weight. It checks the two, which are bytes [..., blocks, 16] and [..., blocks].
Shape mxfp4_shape(const Tensor& codes, const Tensor& exponents);
/// The weight in GGUF's layout. The two are on the CPU, and contiguous.
Tensor join_mxfp4(const Tensor& codes, const Tensor& exponents);

}  // namespace frit::llm
