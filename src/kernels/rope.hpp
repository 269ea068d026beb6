// rope, as plain data for kernels.
#pragma once

#include "kernels/array/walk.hpp"
#include "kernels/binding.hpp"
#include "ops/rope/rope.hpp"
#include "ops/staging.hpp"

namespace frit::kernels {

struct Rotation {
  float cos = 1;
  float sin = 0;

  FRIT_ANYWHERE static Rotation by(float angle) {
    Rotation rotation;
    sincosf(angle, &rotation.sin, &rotation.cos);
    return rotation;
  }
  FRIT_ANYWHERE float first(float a, float b) const { return a * cos - b * sin; }
  FRIT_ANYWHERE float second(float a, float b) const { return a * sin + b * cos; }
};

struct RopeView {
  Rows x;  ///< one row for each token, with its heads side by side
  Rows y;
  Indices positions;  ///< if absent, each sequence counts from 0
  int64_t tokens_per_sequence;
  Floats frequencies;
  Rows cos;
  Rows sin;
  bool has_tables;
  int64_t table_rows;
  double log2_ratio;  ///< between one pair's frequency and the next
  int64_t heads;
  int64_t dim;
  int64_t pairs;
  bool interleaved;
  Faults faults;

  FRIT_ANYWHERE int64_t position(int64_t token) const {
    return positions ? positions[token] : token - quotient(token, tokens_per_sequence) * tokens_per_sequence;
  }

  FRIT_ANYWHERE Rotation rotation(int64_t token, int64_t pair) const {
    const int64_t position = this->position(token);
    if (has_tables) {
      if (!faults.check(position, table_rows, Fault::rope_position)) return {0, 0};
      // With the dtypes known, a GPU waits for both loads at once.
      const auto read = [&](DType of_cos, DType of_sin) {
        return Rotation{load_float(of_cos, (cos[position] + pair).data),
                        load_float(of_sin, (sin[position] + pair).data)};
      };
      if (cos.first.dtype == DType::f32 && sin.first.dtype == DType::f32) return read(DType::f32, DType::f32);
      return read(cos.first.dtype, sin.first.dtype);
    }
    const float frequency =
        frequencies ? frequencies[pair] : static_cast<float>(exp2(log2_ratio * static_cast<double>(pair)));
    return Rotation::by(static_cast<float>(position) * frequency);
  }
};

class RopeCall {
 public:
  RopeCall(const ops::Rope& op, PlanBuilder& plan) : op_(op) {
    const Shape matrix{op.x.shape().without(-1).without(-1).elements(), op.x.size(-2) * op.x.size(-1)};
    x_ = ops::dense_rows(plan, ops::reshaped(plan, op.x, matrix));
    y_ = ops::output_as(plan, op.y, matrix);
    if (op.positions) op_.positions = ops::token_positions(plan, op);
    for (Tensor* table : {&op_.frequencies, &op_.cos, &op_.sin}) *table = ops::dense_rows(plan, *table);
  }

  const Tensor& x() const { return x_; }
  const Tensor& y() const { return y_; }
  /// With its positions and tables staged.
  const ops::Rope& op() const { return op_; }
  int64_t pairs() const { return ops::rotary_width(op_) / 2; }

  RopeView bind(const Run& run) const {
    return {.x = rows(run, x_),
            .y = rows(run, y_),
            .positions = indices(run, op_.positions),
            .tokens_per_sequence = op_.x.size(-3),
            .frequencies = floats(run, op_.frequencies),
            .cos = rows(run, op_.cos),
            .sin = rows(run, op_.sin),
            .has_tables = static_cast<bool>(op_.cos),
            .table_rows = op_.cos ? op_.cos.size(0) : 0,
            .log2_ratio = -std::log2(op_.base) / static_cast<double>(std::max<int64_t>(pairs(), 1)),
            .heads = op_.x.size(-2),
            .dim = op_.x.size(-1),
            .pairs = pairs(),
            .interleaved = op_.style == "interleaved",
            .faults = faults(run)};
  }

 private:
  ops::Rope op_;
  Tensor x_;
  Tensor y_;
};

}  // namespace frit::kernels
