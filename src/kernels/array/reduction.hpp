// Every reduction as a call of one engine: take a term of each element, fold the terms, and finish the state.
#pragma once

#include "args/reduction.hpp"
#include "core/dispatch/plan_builder.hpp"
#include "kernels/array/walk.hpp"

namespace frit::kernels {

enum class Term : uint8_t { plain, flipped, magnitude, square, nonzero, zero, nonzero_bytes };
enum class Fold : uint8_t { total, product, largest, moments, exponentials, either };
enum class Finish : uint8_t { plain, mean, root, index, is_zero };

struct Formula {
  Fold fold;
  Finish finish = Finish::plain;
  Term term = Term::plain;
  bool skips_nan = false;
  /// The bits of an integer term, and of its result, to invert.
  int64_t flip = 0;
  double correction = 0;
  /// What is folded: f32, f64, i32 or i64. An index is as wide, so a very long reduction takes a wide one.
  DType lane = DType::f32;
  /// What the bits of a finished state are.
  DType result = DType::f32;
};

/// No state is larger.
inline constexpr int64_t kStateBytes = 40;

struct Reduction {
  Formula formula;
  Tensor x;
  Tensor y;
  /// As the engine sees them: four booleans may be one u32.
  DType x_dtype;
  DType y_dtype;
  /// The results: x without the reduced axes, then y.
  Walk kept;
  /// The elements of one result.
  Walk along;
  /// Whether neighbouring results are better taken together, as their elements are closer than those of one result.
  bool by_columns;
};

using ReductionPlanner = void (*)(const Reduction& reduction, PlanBuilder& plan);

struct ReductionRegistration {
  ReductionRegistration(KernelTable& table, ReductionPlanner planner);
};

/// Running sums along the middle axis of [outer, length, inner].
struct Scan {
  Tensor x;
  Tensor y;
  /// f32, f64 or i64.
  DType lane;
};

Scan prepare_scan(const ops::CumulativeSum& op, PlanBuilder& plan);
/// For each part of each sequence, the sum of all parts before it: [outer, parts, inner].
Tensor plan_carries(const Scan& scan, int64_t parts, int64_t part_length, PlanBuilder& plan);

}  // namespace frit::kernels
