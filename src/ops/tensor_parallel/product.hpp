// The products inside the operators that communicate, whose operands may be i8 with scales.
#pragma once

#include "ops/collectives/collectives.hpp"

namespace frit::ops {

/// Rows of activations, and for i8 ones the scale of each.
struct Activations {
  Tensor values;
  Tensor scales{};

  Activations rows(Share share) const { return {rows_of(values, share), rows_of(scales, share)}; }
  /// The same, as a matrix and a vector.
  Activations flattened(PlanBuilder& plan) const;
  /// Room for `count` entries of `axis`.
  Activations temporary(PlanBuilder& plan, int axis, int64_t count) const;
};

/// One matrix, or one for each expert.
struct Weight {
  Tensor values;
  Tensor bias;
  Tensor scales;
  Tensor zero_points;

  /// Of `experts` whose matrices may be stored as one.
  Weight of_expert(int64_t expert, int64_t experts) const;
  /// For a sum over ranks, to which only one adds the bias.
  Weight summed_over(const Group& group) const;
  /// Turns i8 values into floats, unless they can meet `x` as they are. It is planned once, for all chunks.
  Weight ready_for(PlanBuilder& plan, const Activations& x) const;
};

Activations activations_of(const auto& op) { return {op.x, op.x_scale}; }
Weight weight_of(const auto& op) { return {op.weight, op.bias, op.weight_scale, op.zero_point}; }

/// `y = x @ weight.T + bias`, for a weight that is ready.
void multiply(PlanBuilder& plan, const Activations& x, const Weight& weight, const Tensor& y);

/// The dtype in which the ranks' parts of a sum travel. Those of an f16 result could overflow f16.
inline DType partial_dtype(const Tensor& x, DType result) {
  return x.dtype() == DType::bf16 && result == DType::bf16 ? DType::bf16 : DType::f32;
}

/// The dtype asked for, else that of the caller's output, else that of `model` if it holds floats, else f32.
DType result_dtype(const auto& op, const Tensor& model) {
  return op.dtype.value_or(op.y ? op.y.dtype() : is_float(model.dtype()) ? model.dtype() : DType::f32);
}

/// Refuses a number of chunks that is out of range, and gives it for `agree`.
std::string chunk_terms(std::optional<int64_t> chunks);
/// The number asked for, or as many as leave each product enough of these rows to run at full speed.
int64_t chunks_for(std::optional<int64_t> asked, const PlanBuilder& plan, int64_t ranks, int64_t rows);

/// Checks the operands of a product over `inputs` values, and gives its outputs. With `experts`, each has a matrix.
template <class Op>
int64_t check_product(const Check& check, const Op& op, int64_t inputs, std::optional<int64_t> experts = {}) {
  const bool is_stack = experts && op.weight.rank() != 2;
  check.rank(op.weight, is_stack ? 3 : 2, experts ? "[this rank's experts, outputs, inputs]" : "[outputs, inputs]");
  const int64_t outputs = is_stack ? op.weight.size(1) : op.weight.size(0) / experts.value_or(1);
  Shape each_output = experts ? Shape{*experts, outputs} : Shape{outputs};
  check.shape(op.weight, is_stack ? Shape{*experts, outputs, inputs} : Shape{each_output.elements(), inputs},
              experts ? "a matrix for each of this rank's experts, with rows as long as those of x"
                      : "its rows are as long as the last axis of x");
  require(!experts || !op.weight.is_packed() || outputs % kPanelRows == 0,
          "weight is packed, but an expert has {} outputs, expected a multiple of {}", outputs, kPanelRows);
  check.shape(op.bias, each_output, "one for each output");
  for (const auto& [values, scales] : {std::pair{&op.x, &op.x_scale}, std::pair{&op.weight, &op.weight_scale}}) {
    require((values->dtype() == DType::i8) == static_cast<bool>(*scales), "{} has dtype {}, so it {} {}",
            check.name_of(*values), values->dtype(), *scales ? "takes no" : "needs", check.name_of(*scales));
  }
  check.shape(op.x_scale, op.x.shape().without(-1), "one for each row of x");
  if (op.weight_scale.rank() > each_output.rank()) {
    const int64_t groups = op.weight_scale.size(-1);
    require(groups > 0 && inputs % groups == 0, "weight_scale has {} groups, which do not divide the {} inputs", groups,
            inputs);
    each_output.push_back(groups);
  }
  check.shape(op.weight_scale, each_output, "one for each output, or for each of its groups of inputs");
  require(op.weight_scale || !op.zero_point, "zero_point is only for an i8 weight");
  check.shape(op.zero_point, each_output, "the shape of weight_scale");
  return outputs;
}

}  // namespace frit::ops
