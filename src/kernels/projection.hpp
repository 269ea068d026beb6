// linear and the fused operators of a layer as one problem: an optional RMS norm, products with one to four weights,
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

/// As linear's attribute.
enum class Precision : uint8_t { low, usual, high };

Precision precision_called(std::string_view name);

struct GatedActivation {
  static GatedActivation called(std::string_view name, double limit);

  Activation kind = Activation::silu;
  float limit = 0;
};

struct Projection {
  static constexpr size_t kMostMatrices = 4;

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
  /// Plans the epilogue `gate` as separate operators, on the two products in f32.
  void finish_gate(PlanBuilder& plan, const Tensor& gate, const Tensor& up) const;

  /// The rows that are multiplied: those of `x`, with all its leading axes merged, or those that `sources` picks.
  int64_t tokens() const { return sources ? sources.elements() : x.shape().without(-1).elements(); }
  int64_t experts() const { return counts ? counts.size(0) : 1; }

  Tensor x;
  /// If given, `x` goes through an RMS norm first.
  Tensor norm_weight{};
  double eps = 0;
  std::vector<Matrix> matrices{};
  Precision precision = Precision::usual;

  Epilogue epilogue = Epilogue::store;
  Tensor residual{};
  GatedActivation activation{};
  std::optional<ops::NormQkvRope> attention{};

  /// If given, the rows are grouped by expert, and each weight and bias holds those of every expert in turn.
  Tensor counts{};
  /// For a backend's own use: the row of `x` for each of those rows, as i32.
  Tensor sources{};
  /// Likewise: the counts are equal, and the rows of `x` and `y` take the experts in turn, as a token's heads do.
  bool interleaves_experts = false;
};

/// False, with nothing planned, leaves the call to its operator's decomposition.
using ProjectionPlanner = bool (*)(const Projection& call, PlanBuilder& plan);

struct ProjectionRegistration {
  ProjectionRegistration(KernelTable& table, ProjectionPlanner planner);
};

}  // namespace frit::kernels
