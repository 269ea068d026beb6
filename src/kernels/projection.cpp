#include "kernels/projection.hpp"

#include "args/linear.hpp"
#include "core/runtime/backend.hpp"

namespace frit::kernels {
namespace {

constexpr std::array kActivationNames{"silu", "gelu", "gelu_tanh", "clamped_swiglu"};

// A tailored build may have none of these operators.

[[maybe_unused]] Projection as_projection(const ops::Linear& op) {
  return {.x = op.x, .matrices = {{op.weight, op.bias, op.y}}};
}

[[maybe_unused]] Projection as_projection(const ops::LinearAdd& op) {
  return {
      .x = op.x, .matrices = {{op.weight, op.bias, op.y}}, .epilogue = Epilogue::add_residual, .residual = op.residual};
}

[[maybe_unused]] Projection as_projection(const ops::NormLinear& op) {
  return {op.x, op.norm_weight, op.eps, {{op.weight, {}, op.y}}};
}

[[maybe_unused]] Projection as_projection(const ops::NormGateUp& op) {
  return {.x = op.x,
          .norm_weight = op.norm_weight,
          .eps = op.eps,
          .matrices = {{op.gate_weight, {}, op.y}, {op.up_weight}},
          .epilogue = Epilogue::gate,
          .activation = GatedActivation::called(op.activation, op.limit)};
}

[[maybe_unused]] Projection as_projection(const ops::NormQkvRope& op) {
  return {.x = op.x,
          .norm_weight = op.norm_weight,
          .eps = op.eps,
          .matrices = {{op.q_weight, op.q_bias, op.q}, {op.k_weight, op.k_bias}, {op.v_weight, op.v_bias}},
          .epilogue = Epilogue::rope_and_cache,
          .attention = op};
}

/// Kernels take weights together if they meet their input in the same form.
bool go_together(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() || (has_quants(a.dtype()) && has_quants(b.dtype()));
}

[[maybe_unused]] bool plan_together(const ops::NormLinears& op, ProjectionPlanner planner, PlanBuilder& plan) {
  if (op.y.dtype() != DType::f32) return false;
  const std::vector<ops::NormLinear> products = ops::products_of(op);
  for (auto first = products.begin(), last = first; first != products.end(); first = last) {
    Projection call{
        .x = op.x, .norm_weight = op.norm_weight, .eps = op.eps, .precision = precision_called(op.precision)};
    for (; last != products.end() && call.matrices.size() < call.kMostMatrices &&
           go_together(first->weight, last->weight);
         ++last)
      call.matrices.push_back({last->weight, {}, last->y});
    const auto is_empty = [](const Projection::Matrix& each) { return each.y.elements() == 0; };
    if (std::ranges::any_of(call.matrices, is_empty) || !planner(call, plan))
      std::for_each(first, last, std::ref(plan));
  }
  return true;
}

template <class... Ops>
void enter_projections(KernelTable& table, ProjectionPlanner planner) {
  const auto enter = [&]<class Op>(const Op* /*type*/) {
    if constexpr (Op::is_built) {
      table[&Op::schema] = {kWeights, [planner](const void* op, PlanBuilder& plan) {
                              Projection call = as_projection(*static_cast<const Op*>(op));
                              call.precision = precision_called(static_cast<const Op*>(op)->precision);
                              return (call.tokens() > 0 || !call.attention) && planner(call, plan);
                            }};
    }
  };
  (enter(static_cast<const Ops*>(nullptr)), ...);
}

}  // namespace

Precision precision_called(std::string_view name) {
  return name == "low" ? Precision::low : name == "high" ? Precision::high : Precision::usual;
}

GatedActivation GatedActivation::called(std::string_view name, double limit) {
  return {static_cast<Activation>(std::ranges::find(kActivationNames, name) - kActivationNames.begin()),
          static_cast<float>(limit)};
}

Projection Projection::with_separate_norm(PlanBuilder& plan) const {
  Projection rest = *this;
  if (norm_weight) rest.x = ops::normalised_input(plan, x, std::exchange(rest.norm_weight, {}), eps);
  return rest;
}

Projection Projection::with_separate_rope(PlanBuilder& plan) const {
  Projection products = *this;
  products.epilogue = Epilogue::store;
  products.matrices[0].y = ops::query_buffer(plan, *attention);
  for (Matrix& matrix : std::span(products.matrices).subspan(1)) {
    matrix.y = plan.temporary(x.shape().with(-1, matrix.weight.size(0)), DType::f32);
  }
  return products;
}

void Projection::finish_rope_and_cache(PlanBuilder& plan) const {
  ops::rotate_and_store(plan, *attention, matrices[0].y, matrices[1].y, matrices[2].y);
}

void Projection::finish_gate(PlanBuilder& plan, const Tensor& gate, const Tensor& up) const {
  ops::gated_activation(plan, kActivationNames.at(static_cast<size_t>(activation.kind)), activation.limit, gate, up,
                        matrices[0].y);
}

ProjectionRegistration::ProjectionRegistration(KernelTable& table, ProjectionPlanner planner) {
  enter_projections<ops::Linear, ops::LinearAdd, ops::NormLinear, ops::NormGateUp, ops::NormQkvRope>(table, planner);
  enter_kernel<ops::NormLinears>(
      table, kFloats, [planner](const auto& op, PlanBuilder& plan) { return plan_together(op, planner, plan); });
}

}  // namespace frit::kernels
