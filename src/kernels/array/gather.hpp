// Operators that move elements to or from places that a tensor of indices names.
#pragma once

#include "args/attention.hpp"

#include "args/movement.hpp"
#include "kernels/binding.hpp"
#include "kernels/formats/number.hpp"
#include "kernels/paging.hpp"
#include "ops/staging.hpp"

#include "kernels/array/walk.hpp"

namespace frit::kernels {

struct Taking {
  /// The output, x with the taken axis pinned at 0, and the indices.
  Walk walk;
  std::byte* y;
  const std::byte* x;
  const std::byte* indices;
  DType index_dtype;
  int64_t extent;
  int64_t byte_stride;
  Faults faults;

  /// Makes `index` count from the start. False, and a fault, if it is out of range.
  FRIT_ANYWHERE bool resolve(int64_t& index) const {
    if (index < 0 && index >= -extent && index_dtype != DType::u64) index += extent;
    return faults.check(index, extent, Fault::take_index);
  }
  /// Whether each line of the walk is one dense run of x, for elements of `bytes` bytes.
  bool takes_runs(int bytes) const {
    return walk.byte_strides[0][0] == bytes && walk.byte_strides[1][0] == bytes && walk.byte_strides[2][0] == 0;
  }
};

inline Taking bind_taking(const Run& run, const ops::TakeAlongAxis& op) {
  const auto axis = static_cast<int>(op.axis);
  return {Walk::in_memory_order({op.y, op.x.slice(axis, 0, 1), op.indices}),
          run.data(op.y),
          run.data(op.x),
          run.data(op.indices),
          op.indices.dtype(),
          op.x.size(axis),
          op.x.byte_strides()[axis],
          faults(run)};
}

struct CacheWrite {
  Floats x;
  Cache cache;
  Paging paging;
  Indices positions;
  int64_t tokens;
  int64_t heads;
  int64_t dim;

  FRIT_ANYWHERE void operator()(int64_t i) const {
    const int64_t token = i / (heads * dim);
    const Slot slot = paging.slot_to_write(token / tokens, positions[token]);
    if (slot.page >= 0) cache.at(slot, i / dim % heads).set(i % dim, x[i]);
  }
};

/// The call with its inputs contiguous.
inline ops::WriteCache staged(const ops::WriteCache& op, PlanBuilder& plan) {
  require(ops::has_dense_rows(op.cache), "the last axis of cache must be contiguous");
  return {ops::contiguous(plan, op.x), op.cache, ops::contiguous(plan, op.page_table),
          ops::contiguous(plan, op.positions)};
}

/// A backend supplies the loop: `Loop::launch(run, count, body)` calls `body(i)` for every i below `count`.
template <class Loop>
bool plan_write_cache(const ops::WriteCache& given, PlanBuilder& plan) {
  plan.launch([op = staged(given, plan)](const Run& run) {
    Loop::launch(run, op.x.elements(),
                 CacheWrite{floats(run, op.x), bind_cache(run, op.cache), bind_paging(run, op.cache, op.page_table),
                            indices(run, op.positions), op.x.size(1), op.x.size(2), op.x.size(3)});
  });
  return true;
}

}  // namespace frit::kernels
