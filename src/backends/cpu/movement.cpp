// Creation, casts, copies and gathers.
#include "cpu/elementwise.hpp"
#include "cpu/vector/rows.hpp"
#include "shared/gather.hpp"

namespace frit::cpu {
namespace {

using shared::kElements;
using shared::kFloats;

struct Loop {
  static void launch(const Run& /*run*/, int64_t count, const auto& body) {
    for_each_item(count, 1, thread_count(), [&](int64_t i, int) { body(i); });
  }
};

bool plan_astype(const ops::Astype& op, PlanBuilder& plan) {
  if (op.x.dtype() != op.y.dtype() && kFloats.contains(op.x.dtype()) && kFloats.contains(op.y.dtype())) {
    plan_map({shared::Function::identity, {op.y, op.x}}, plan);
    return true;
  }
  const shared::Walk walk = shared::Walk::over(std::array{op.y, op.x});
  const int bytes = info(op.y.dtype()).bytes;
  if (op.x.dtype() != op.y.dtype() || walk.byte_strides[0][0] != bytes || walk.byte_strides[1][0] != bytes) {
    return shared::plan_cast<Loop>(op, plan);
  }
  plan.launch([=](const Run& run) {
    for_each_stretch(walk, kTaskElements, [&](const int64_t* offsets, int64_t count) {
      std::memmove(run.data(op.y) + offsets[0], run.data(op.x) + offsets[1], count * bytes);
    });
  });
  return true;
}

/// A head at a time, where the shared loop would go an element at a time.
struct CacheLoop {
  static void launch(const Run& /*run*/, int64_t count, const shared::CacheWrite& write) {
    const int64_t width = write.heads * write.dim;
    for_each_item(count / width, width, thread_count(), [&](int64_t token, int) {
      const shared::Slot slot = write.paging.slot_to_write(token / write.tokens, write.positions[token]);
      for (int64_t head = 0; slot.page >= 0 && head < write.heads; ++head) {
        convert_row(write.x + (token * width + head * write.dim), write.dim, write.cache.at(slot, head));
      }
    });
  }
};

const Kernel<ops::Full> full(kElements, shared::plan_full<Loop>);
const Kernel<ops::Arange> arange(kElements, shared::plan_arange<Loop>);
const Kernel<ops::Randn> randn(kFloats, shared::plan_randn<Loop>);
const Kernel<ops::Astype> astype(kElements, plan_astype);
const Kernel<ops::Take> take(kElements, shared::plan_take<Loop>);
const Kernel<ops::WriteCache> write_cache(kFloats, shared::plan_write_cache<CacheLoop>);

}  // namespace
}  // namespace frit::cpu
