// The part of norm_qkv_rope that follows its products.
#pragma once

#include "kernels/projection.hpp"

namespace frit::vulkan {

/// Whether the shaders can pair up a head's values, and write them to these caches.
bool fits_rotary_shaders(const ops::NormQkvRope& op);

/// For a call that `with_separate_rope` gave.
void plan_rope_and_cache(const kernels::Projection& call, PlanBuilder& plan);

}  // namespace frit::vulkan
