#include "ops/rope/rope.hpp"

#include "args/ops/arange.hpp"
#include "ops/faults.hpp"
#include "ops/staging.hpp"
#include "ops/term.hpp"

namespace frit::ops {
namespace {

Shape token_shape(const Rope& op) { return op.x.shape().without(-1).without(-1); }

/// Both are [..., tokens, 1, pairs].
std::pair<Term, Term> cosines_and_sines(const Rope& op, PlanBuilder& plan) {
  const int64_t pairs = rotary_width(op) / 2;
  const Tensor positions = token_positions(plan, op).try_reshape(token_shape(op)).expand_dims(-1);
  if (op.cos) {
    return {Term(plan, look_up_rows(plan, positions, op.cos, Fault::rope_position)),
            Term(plan, look_up_rows(plan, positions, op.sin, Fault::rope_position))};
  }
  const Term frequencies = op.frequencies
                               ? Term(plan, op.frequencies)
                               : pow(Term(plan, op.base), Term::range(plan, 0, pairs) / -static_cast<double>(pairs));
  const Term angles = Term(plan, positions.expand_dims(-1)) * frequencies;
  return {cos(angles), sin(angles)};
}

}  // namespace

void check_rotary_width(int64_t width, int64_t dim) {
  require(width >= 0 && width <= dim && width % 2 == 0,
          "the rotary width is {}, expected an even number no larger than the head's {}", width, dim);
}

Tensor token_positions(PlanBuilder& plan, const Rope& op) {
  const Tensor given = op.positions ? op.positions : plan(Arange{.start = op.x.size(-3)});
  const Shape tokens = token_shape(op);
  return contiguous(plan, given.broadcast_to(tokens)).try_reshape({tokens.elements()});
}

void infer(Rope& op, const Check& check) {
  check.min_rank(op.x, 3, "[..., tokens, heads, dim]");
  check.broadcasts(op.positions, token_shape(op));
  require(static_cast<bool>(op.cos) == static_cast<bool>(op.sin), "cos and sin must be given together");
  require(!op.cos || !op.frequencies, "give frequencies, or cos and sin, but not both");
  check.rank(op.frequencies, 1, "[width / 2]");
  check.rank(op.cos, 2, "[positions, width / 2]");
  const Tensor& given = op.cos ? op.cos : op.frequencies;
  if (given && !op.width) op.width = 2 * given.size(-1);
  check_rotary_width(rotary_width(op), op.x.size(-1));
  if (given) check.shape(given, given.shape().with(-1, rotary_width(op) / 2), "one for each pair");
  check.shape(op.sin, op.cos.shape(), "the shape of cos");
  require(op.base > 0, "base is {}, expected a positive number", op.base);
  check.output(op.y, op.x.shape());
}

void decompose(const Rope& op, PlanBuilder& plan) {
  const int64_t width = rotary_width(op);
  const auto member = [&](const Tensor& heads, int which) {
    if (op.style == "half") return heads.slice(-1, which * width / 2, (which + 1) * width / 2);
    return heads.slice(-1, which, width, 2);
  };
  copy_into(plan, op.x.slice(-1, width, op.x.size(-1)), op.y.slice(-1, width, op.x.size(-1)));
  if (width == 0) return;
  const auto [cos, sin] = cosines_and_sines(op, plan);
  const Term a(plan, member(op.x, 0));
  const Term b(plan, member(op.x, 1));
  const Term rotated_a = a * cos - b * sin;
  const Term rotated_b = a * sin + b * cos;
  rotated_a.into(member(op.y, 0));
  rotated_b.into(member(op.y, 1));
}

}  // namespace frit::ops
