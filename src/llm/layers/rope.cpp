#include "llm/layers/rope.hpp"

#include "frit/ops/elementwise.hpp"
#include "frit/ops/rope.hpp"

namespace frit::llm {

Tensor Rope::frequencies_for(const Pass& pass) const {
  const Module& chosen = long_frequencies && pass.context > original_context ? long_frequencies : frequencies;
  return chosen ? chosen.weight().to(pass.x.device()) : Tensor::empty({0}, DType::f32, pass.x.device());
}

Tensor Rope::rotate(const Pass& pass, const Tensor& x) const {
  const Tensor chosen = frequencies_for(pass);
  const int64_t width = 2 * chosen.size(0);
  Tensor y = rope(x, pass.places.positions, {.frequencies = chosen, .style = style, .width = width, .out = x});
  if (magnitude != 1) multiply(y.slice(3, 0, width), magnitude, {.out = y.slice(3, 0, width)});
  return y;
}

}  // namespace frit::llm
