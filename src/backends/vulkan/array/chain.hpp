// A chain of elementwise functions, as chain.glsl runs it.
#pragma once

#include "kernels/array/chain_program.hpp"
#include "vulkan/runtime/dispatch.hpp"

namespace frit::vulkan {

class ShaderChain {
 public:
  /// Nothing if there is no walk, or no program. A thread takes four neighbours at once only if it `may_take_fours`.
  static std::optional<ShaderChain> of(const Chain& chain, const std::optional<kernels::ChainWalk>& walk,
                                       bool may_take_fours);

  DType lane() const { return program_.lane; }
  int64_t elements() const { return walk_.elements(); }
  int width() const { return width_; }
  /// Tells the launch of the operands and, where that is worth a pipeline, of the program and the shader's other form.
  shaders::ChainCall bind(Dispatch& dispatch, std::string_view specialised_form) const;

 private:
  ShaderChain(const Chain& chain, const kernels::ChainWalk& walk, kernels::ChainProgram program, bool may_take_fours);

  kernels::ChainWalk walk_;
  kernels::ChainProgram program_;
  std::vector<Tensor> operands_;
  int width_ = 1;
  /// A bit for each operand.
  uint32_t stored_ = 0;
  uint32_t dense_ = 0;
  uint32_t repeated_ = 0;
};

}  // namespace frit::vulkan
