// What norm_qkv_rope and latent_rope do to the heads of their queries, keys and values, as one problem: an optional RMS
// norm of each head, the rotation of queries and keys, and the way of keys and values into their caches.
#pragma once

#include "args/layer.hpp"
#include "core/dispatch/plan_builder.hpp"

namespace frit::kernels {

struct RotaryHeads {
  struct Part {
    int64_t dim() const { return x.size(1); }

    /// f32, with a dense row for each head of each token.
    Tensor x;
    Tensor norm_weight;
    /// Likewise for the queries, in any float dtype, and otherwise a cache with dense rows.
    Tensor y;
    int64_t heads;
  };

  /// `products` are those of q, k and v, in contiguous f32.
  static RotaryHeads of(const ops::NormQkvRope& op, std::span<const Tensor> products, PlanBuilder& plan);
  /// The latent vector is the value.
  static RotaryHeads of(const ops::LatentRope& op, PlanBuilder& plan);

  int64_t tokens() const { return positions.elements(); }
  int64_t widest_dim() const { return std::max(parts[0].dim(), parts[2].dim()); }

  /// Queries and keys are equally wide. The norms' weights have one dtype.
  std::array<Part, 3> parts;
  /// These are contiguous.
  Tensor page_table;
  Tensor positions;
  Tensor frequencies;
  double eps;
  double magnitude;
  bool is_interleaved;
};

}  // namespace frit::kernels
