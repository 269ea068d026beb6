#pragma once

#include "args/layer.hpp"
#include "core/dispatch/plan_builder.hpp"

namespace frit::ops {

/// Of the sigmoid in the activation "clamped_swiglu".
inline constexpr double kSwigluSlope = 1.702;

/// The RMS norm that an operator of this family starts with, in f32.
FRIT_API Tensor normalised_input(PlanBuilder& plan, const Tensor& x, const Tensor& weight, double eps);

/// What norm_gate_up does with its two products, which are f32.
FRIT_API void gated_activation(PlanBuilder& plan, std::string_view activation, double limit, const Tensor& gate,
                               const Tensor& up, const Tensor& y);

/// All of norm_qkv_rope that follows the projections, whose f32 results are given. It overwrites them.
FRIT_API void rotate_and_store(PlanBuilder& plan, const NormQkvRope& op, const Tensor& q, const Tensor& k,
                               const Tensor& v);

/// Somewhere contiguous to put the f32 queries for `rotate_and_store`: the output itself, if that will do.
FRIT_API Tensor query_buffer(PlanBuilder& plan, const NormQkvRope& op);

/// Each has its own columns of the output.
FRIT_API std::vector<NormLinear> products_of(const NormLinears& op);

}  // namespace frit::ops
