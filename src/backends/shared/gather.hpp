// Operators in which each output element is made on its own, from its index. A backend supplies only the loop:
// `Loop::launch(run, count, body)` calls `body(i)` for every i below `count`.
#pragma once

#include "args/attention.hpp"
#include "args/creation.hpp"
#include "args/movement.hpp"
#include "ops/staging.hpp"
#include "shared/binding.hpp"
#include "shared/number.hpp"
#include "shared/paging.hpp"
#include "shared/random.hpp"
#include "shared/walk.hpp"

namespace frit::shared {

/// Writes `start + i * step`, or a random normal, as element i of a dense vector.
struct Sequence {
  std::byte* y;
  DType dtype;
  int bytes;
  Number start;
  Number step;
  bool random;

  FRIT_ANYWHERE Number value(int64_t i) const {
    if (random) return real_number(normal_from(random_bits(start.integer, i, 0)));
    if (step.real == 0) return start;
    if (start.is_real || step.is_real) return real_number(start.real + static_cast<double>(i) * step.real);
    const uint64_t bits = static_cast<uint64_t>(start.integer) + static_cast<uint64_t>(i) * step.integer;
    return dtype == DType::u64 ? integer_number(bits) : integer_number(static_cast<int64_t>(bits));
  }
  FRIT_ANYWHERE void operator()(int64_t i) const { store_number(dtype, y + i * bytes, value(i)); }
};

struct Cast {
  Walk walk;
  std::byte* y;
  const std::byte* x;
  DType to;
  DType from;
  int bytes;

  FRIT_ANYWHERE void operator()(int64_t i) const {
    int64_t at[kMaxOperands];
    const int64_t line = walk.lines == 1 ? 0 : i / walk.sizes[0];
    walk.locate(line, i - line * walk.sizes[0], at);
    if (to == from) return move_element(bytes, y + at[0], x + at[1]);
    store_number(to, y + at[0], load_number(from, x + at[1]));
  }
};

/// Walks the output, x with the taken axis pinned at 0, and the indices spread along that axis.
struct Taking {
  Walk walk;
  std::byte* y;
  const std::byte* x;
  Indices indices;
  int64_t extent;
  int64_t byte_stride;
  int bytes;
  Faults faults;

  FRIT_ANYWHERE void operator()(int64_t i) const {
    int64_t at[kMaxOperands];
    walk.locate(i / walk.sizes[0], i % walk.sizes[0], at);
    int64_t index = Indices{indices.data + at[2], indices.wide}[0];
    if (index < 0 && index >= -extent) index += extent;
    if (faults.check(index, extent, Fault::take_index)) move_element(bytes, y + at[0], x + at[1] + index * byte_stride);
  }
};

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

template <class Loop>
bool plan_sequence(PlanBuilder& plan, const Tensor& output, Scalar start, Scalar step, bool random = false) {
  const Tensor y = ops::output_as(plan, output, {output.elements()});
  plan.launch([=](const Run& run) {
    Loop::launch(run, y.size(0),
                 Sequence{run.data(y), y.dtype(), info(y.dtype()).bytes, to_number(start), to_number(step), random});
  });
  return true;
}

template <class Loop>
bool plan_full(const ops::Full& op, PlanBuilder& plan) {
  return plan_sequence<Loop>(plan, op.y, op.fill_value, 0);
}

template <class Loop>
bool plan_arange(const ops::Arange& op, PlanBuilder& plan) {
  return plan_sequence<Loop>(plan, op.y, op.start, op.step);
}

template <class Loop>
bool plan_randn(const ops::Randn& op, PlanBuilder& plan) {
  return plan_sequence<Loop>(plan, op.y, op.seed, 0, true);
}

/// The general case of astype. A backend has faster ways for some.
template <class Loop>
bool plan_cast(const ops::Astype& op, PlanBuilder& plan) {
  plan.launch([op, walk = Walk::over(std::array{op.y, op.x})](const Run& run) {
    Loop::launch(run, op.y.elements(),
                 Cast{walk, run.data(op.y), run.data(op.x), op.y.dtype(), op.x.dtype(), info(op.y.dtype()).bytes});
  });
  return true;
}

template <class Loop>
bool plan_take(const ops::Take& op, PlanBuilder& plan) {
  const int axis = static_cast<int>(op.axis.value_or(0));
  require(op.x.size(axis) > 0, "cannot take from the empty axis {} of shape {}", axis, op.x.shape());
  Tensor spread = op.indices;
  for (int inner = axis + 1; inner < op.x.rank(); ++inner) spread = spread.expand_dims(-1);
  plan.launch([op, axis, walk = Walk::over(std::array{op.y, op.x.slice(axis, 0, 1), spread})](const Run& run) {
    Loop::launch(run, op.y.elements(),
                 Taking{walk, run.data(op.y), run.data(op.x), indices(run, op.indices), op.x.size(axis),
                        op.x.byte_strides()[axis], info(op.x.dtype()).bytes, faults(run)});
  });
  return true;
}

template <class Loop>
bool plan_write_cache(const ops::WriteCache& op, PlanBuilder& plan) {
  require(ops::has_dense_rows(op.cache), "the last axis of cache must be contiguous");
  const Tensor x = ops::contiguous(plan, op.x);
  const Tensor table = ops::contiguous(plan, op.page_table);
  const Tensor positions = ops::contiguous(plan, op.positions);
  plan.launch([=, cache = op.cache](const Run& run) {
    Loop::launch(run, x.elements(),
                 CacheWrite{floats(run, x), bind_cache(run, cache), bind_paging(run, cache, table),
                            indices(run, positions), x.size(1), x.size(2), x.size(3)});
  });
  return true;
}

}  // namespace frit::shared
