// dequantize and embedding as one problem: decode some rows of a matrix.
#pragma once

#include "args/quantized.hpp"
#include "ops/staging.hpp"

namespace frit::kernels {

struct LookupCall {
  Tensor table;  ///< packed, or with dense rows
  Tensor ids;    ///< contiguous; absent for every row in order
  Tensor y;      ///< a matrix with dense rows
  Fault fault;
};

/// A weight as a matrix that kernels can walk.
inline Tensor weight_rows(PlanBuilder& plan, const Tensor& weight) {
  return weight.is_packed() ? weight : ops::input_rows(plan, weight);
}

/// The rows of `y` will start at multiples of `kAlignment` bytes.
template <class Op, void (*Planner)(const LookupCall&, PlanBuilder&), int kAlignment = 1>
bool plan_lookup(const Op& op, PlanBuilder& plan) {
  LookupCall call;
  call.fault = plan.lookup_fault;
  if constexpr (std::is_same_v<Op, ops::Embedding>) {
    call.table = weight_rows(plan, op.table);
    call.ids = ops::contiguous(plan, op.ids);
  } else {
    call.table = weight_rows(plan, op.weight);
  }
  call.y = ops::output_rows(plan, op.y, kAlignment);
  Planner(call, plan);
  return true;
}

/// Packs or unpacks, whichever the two tensors call for. Exactly one of them is packed.
using LayoutPlanner = void (*)(const Tensor& from, const Tensor& to, PlanBuilder& plan);

template <LayoutPlanner Planner>
bool plan_unpack(const ops::Unpack& op, PlanBuilder& plan) {
  if (op.packed.is_packed()) {
    Planner(op.packed, op.weight, plan);
  } else {
    ops::copy_into(plan, op.packed, op.weight);
  }
  return true;
}

template <LayoutPlanner Planner>
bool plan_pack(const ops::Pack& op, PlanBuilder& plan) {
  const Tensor plain = op.weight.is_packed() ? plan(ops::Unpack{op.weight}) : op.weight;
  if (op.packed.is_packed()) {
    Planner(plain, op.packed, plan);
  } else {
    ops::copy_into(plan, plain, op.packed);
  }
  return true;
}

}  // namespace frit::kernels
