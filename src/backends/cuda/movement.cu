// Creation, casts, copies and gathers.
#include "cuda/elementwise.hpp"
#include "cuda/launch.cuh"
#include "shared/gather.hpp"

namespace frit::cuda {
namespace {

using shared::kElements;
using shared::kFloats;

struct CopyVector {
  uint4* y;
  const uint4* x;

  __device__ void operator()(int64_t i) const { y[i] = x[i]; }
};

bool plan_astype(const ops::Astype& op, PlanBuilder& plan) {
  if (op.x.dtype() != op.y.dtype() && kFloats.contains(op.x.dtype()) && kFloats.contains(op.y.dtype())) {
    plan_map({shared::Function::identity, {op.y, op.x}}, plan);
    return true;
  }
  const bool aligned = (ops::address_bits(op.x) | ops::address_bits(op.y) | op.x.bytes()) % sizeof(uint4) == 0;
  if (op.x.dtype() != op.y.dtype() || !op.x.is_contiguous() || !op.y.is_contiguous() || !aligned) {
    return shared::plan_cast<Loop>(op, plan);
  }
  plan.launch([op](const Run& run) {
    Loop::launch(run, op.x.bytes() / sizeof(uint4), CopyVector{run.data<uint4>(op.y), run.data<uint4>(op.x)});
  });
  return true;
}

const Kernel<ops::Full> full(kElements, shared::plan_full<Loop>);
const Kernel<ops::Arange> arange(kElements, shared::plan_arange<Loop>);
const Kernel<ops::Randn> randn(kFloats, shared::plan_randn<Loop>);
const Kernel<ops::Astype> astype(kElements, plan_astype);
const Kernel<ops::Take> take(kElements, shared::plan_take<Loop>);
const Kernel<ops::WriteCache> write_cache(kFloats, shared::plan_write_cache<Loop>);

}  // namespace

bool built_for_hopper() { return std::max({__CUDA_ARCH_LIST__}) >= 900; }

}  // namespace frit::cuda
