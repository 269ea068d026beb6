// The norms and softmax. One thread owns a row, and holds it in f32 while it makes its passes.
#include "kernels/norm.hpp"

#include "cpu/runtime/kernel.hpp"
#include "cpu/vector/maps.hpp"
#include "cpu/vector/rows.hpp"

namespace frit::cpu {
namespace {

/// Where to compute a row of `y`: in place if it is f32.
float* result_for(Floats y, float* buffer) { return y.dtype == DType::f32 ? reinterpret_cast<float*>(y.data) : buffer; }

void normalise_row(const Run& run, const kernels::NormCall& call, int64_t row, float* scratch) {
  const int64_t width = call.x.size(1);
  const float* x = widened(kernels::rows(run, call.x)[row], width, scratch);
  if (call.residual) {
    const void* terms[] = {x, widened(kernels::rows(run, call.residual)[row], width, scratch + width)};
    map_row(ops::Function::add, DType::f32, terms, width, scratch);
    x = scratch;
    narrow(x, width, kernels::rows(run, call.sum)[row]);
  }
  const auto count = static_cast<float>(width);
  const float centre = call.centred ? sum_row(x, width) / count : 0;
  const float scale = 1 / std::sqrt(sum_squared_distances(x, width, centre) / count + call.eps);
  const Floats y = kernels::rows(run, call.y)[row];
  float* result = result_for(y, scratch);
  const auto* bias = reinterpret_cast<const float*>(call.bias_rows(run)[row].data);
  affine_row(x, width, centre, scale, run.data<float>(call.weight), bias, result);
  narrow(result, width, y);
}

void plan_rows(const kernels::NormCall& given, PlanBuilder& plan) {
  kernels::NormCall call = given;
  call.weight = ops::widened(plan, call.weight);
  call.bias = ops::widened(plan, call.bias);
  const Workers workers(plan, call.x.size(0), 2 * call.x.size(1));
  plan.launch([=](const Run& run) {
    for_each_item(call.x.size(0), call.x.size(1), workers.count(),
                  [&](int64_t row, int worker) { normalise_row(run, call, row, workers.scratch(run, worker)); });
  });
}

bool plan_softmax(const ops::Softmax& op, PlanBuilder& plan) {
  const kernels::NormCall call = kernels::softmax_rows(op, plan);
  const Tensor& x = call.x;
  const Tensor& y = call.y;
  const int64_t width = x.size(1);
  const Workers workers(plan, x.size(0), width);
  plan.launch([=](const Run& run) {
    for_each_item(x.size(0), width, workers.count(), [&](int64_t row, int worker) {
      float* values = workers.scratch(run, worker);
      widen(kernels::rows(run, x)[row], width, values);
      const float total = exp_row(values, width, max_row(values, width));
      const Floats output = kernels::rows(run, y)[row];
      float* result = result_for(output, values);
      affine_row(values, width, 0, 1 / total, nullptr, nullptr, result);
      narrow(result, width, output);
    });
  });
  return true;
}

const Kernel<ops::RmsNorm> rms_norm(kFloats, kernels::plan_norm<ops::RmsNorm, plan_rows>);
const Kernel<ops::AddRmsNorm> add_rms_norm(kFloats, kernels::plan_norm<ops::AddRmsNorm, plan_rows>);
const Kernel<ops::RmsNormAdd> rms_norm_add(kFloats, kernels::plan_norm<ops::RmsNormAdd, plan_rows>);
const Kernel<ops::LayerNorm> layer_norm(kFloats, kernels::plan_norm<ops::LayerNorm, plan_rows>);
const Kernel<ops::Softmax> softmax(kFloats, plan_softmax);

}  // namespace
}  // namespace frit::cpu
