// linear and the fused operators of a layer as one problem: an optional RMS norm, products with one to three weights,
// and an epilogue.
#pragma once

#include "kernels/formats/element.hpp"
#include "ops/layer/layer.hpp"

namespace frit::kernels {

/// What happens to the products, once each has its bias.
enum class Epilogue : uint8_t {
  /// Each is stored in its own `y`.
  store,
  /// The one product is added to `residual`.
  add_residual,
  /// The two products are the gate and the up projection of `activation`, whose result goes to the first `y`.
  gate,
  /// The three are queries, keys and values, and the rest of `attention` is done to them.
  rope_and_cache,
};

/// In the order of norm_gate_up's choices, which Vulkan's mat-vec numbers likewise.
enum class Activation : uint8_t { silu, gelu, gelu_tanh, clamped_swiglu };

struct GatedActivation {
  Activation kind = Activation::silu;
  float limit = 0;
};

struct Projection {
  struct Matrix {
    Tensor weight;
    Tensor bias{};
    Tensor y{};
  };

  /// The same with its norm planned as a step of its own.
  Projection with_separate_norm(PlanBuilder& plan) const;
  /// For the epilogue `rope_and_cache`: the same products, stored in contiguous f32 for `finish_rope_and_cache`.
  Projection with_separate_rope(PlanBuilder& plan) const;
  /// Plans that epilogue as separate operators, on what `with_separate_rope` stored.
  void finish_rope_and_cache(PlanBuilder& plan) const;

  /// The rows of `x`, with all its leading axes merged.
  int64_t tokens() const { return x.shape().without(-1).elements(); }

  Tensor x;
  /// If given, `x` goes through an RMS norm first.
  Tensor norm_weight{};
  double eps = 0;
  std::vector<Matrix> matrices{};
  /// Quantised weights may not be rounded to bf16.
  bool is_precise = false;

  Epilogue epilogue = Epilogue::store;
  Tensor residual{};
  GatedActivation activation{};
  std::optional<ops::NormQkvRope> attention{};
};

/// False, with nothing planned, leaves the call to its operator's decomposition.
using ProjectionPlanner = bool (*)(const Projection& call, PlanBuilder& plan);

struct ProjectionRegistration {
  ProjectionRegistration(KernelTable& table, ProjectionPlanner planner);
};

}  // namespace frit::kernels
