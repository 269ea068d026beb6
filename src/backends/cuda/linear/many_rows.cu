#include "args/quantized.hpp"
#include "cuda/linear/activation.cuh"
#include "cuda/linear/blas.hpp"
#include "cuda/linear/many_rows.hpp"
#include "cuda/linear/narrow_tokens.hpp"
#include "cuda/runtime/vec8.cuh"

namespace frit::cuda {
namespace {

/// `sums = x @ weight.T`, or with `adds` `sums += `. A weight of another dtype than `x` is converted a part at a time.
void plan_sums(PlanBuilder& plan, const Tensor& x, const Tensor& weight, const Tensor& sums, bool adds = false) {
  constexpr int64_t kPartValues = int64_t{1} << 26;
  constexpr int64_t kPartRowMultiple = 256;
  const DType stored = weight.dtype();
  const int64_t rows = weight.size(0);
  const int64_t step =
      stored == x.dtype() ? rows : round_up(ceil_div(kPartValues, std::max<int64_t>(x.size(1), 1)), kPartRowMultiple);
  const auto multiply = adds                                          ? plan_added_product
                        : is_block(stored) && x.dtype() == DType::f32 ? plan_tf32_product
                                                                      : plan_product;
  for (int64_t first = 0; first < rows; first += step) {
    const PlanBuilder::Scope scope(plan);
    const int64_t last = std::min(rows, first + step);
    const Tensor part = weight.slice(0, first, last);
    const Tensor converted =
        is_block(stored) ? plan(ops::Dequantize{part, x.dtype()}) : ops::as_dtype(plan, part, x.dtype());
    multiply(plan, x.expand_dims(0), converted.swap_axes(0, 1).expand_dims(0),
             sums.slice(1, first, last).expand_dims(0));
  }
}

/// A thread owns `kCount` neighbouring outputs: eight where all rows are aligned, and otherwise one.
template <int kCount>
struct ApplyEpilogue {
  Rows sums;
  Rows up_sums;
  const float2* scales;
  Floats bias;
  Rows residual;
  Rows y;
  int64_t outputs;
  kernels::GatedActivation activation;

  __device__ void operator()(int64_t i) const {
    const int64_t token = quotient(i, outputs / kCount);
    const int64_t first = i * kCount - token * outputs;
    const auto load = [&](Floats row, bool is_there) {
      return !is_there ? Vec8{} : kCount == 1 ? Vec8{{row[first]}} : load_vec8(row + first);
    };
    Vec8 values = load(sums[token], true);
    const Vec8 ups = load(up_sums[token], bool(up_sums));
    const Vec8 biases = load(bias, bool(bias));
    const Vec8 residuals = load(residual[token], bool(residual));
    const float scale = scales != nullptr ? scales[token].x : 1;
#pragma unroll
    for (int k = 0; k < kCount; ++k) {
      values[k] = up_sums ? activate(activation, values[k] * scale, ups[k] * scale)
                          : values[k] * scale + biases[k] + residuals[k];
    }
    if (kCount == 1) y[token].set(first, values[0]);
    if (kCount > 1) store_vec8(y[token] + first, values);
  }
};

bool adds_in_place(const Projection& call) {
  const Tensor& y = call.matrices[0].y;
  return call.residual && y.dtype() == DType::f32 && TensorAccess::storage(y) == TensorAccess::storage(call.residual) &&
         TensorAccess::offset(y) == TensorAccess::offset(call.residual) && y.stride(0) == call.residual.stride(0);
}

/// The products of `x`, which has the dtype that they are done in, and their epilogue.
void plan_products(const Projection& call, const NarrowTokens& x, PlanBuilder& plan) {
  for (const Projection::Matrix& matrix : call.matrices) {
    const Tensor& y = matrix.y;
    if (!y) continue;
    const PlanBuilder::Scope scope(plan);
    const bool has_epilogue = x.scales || matrix.bias || call.epilogue != Epilogue::store;
    if (!has_epilogue && (y.dtype() == DType::f32 || y.dtype() == x.values.dtype())) {
      plan_sums(plan, x.values, matrix.weight, y);
      continue;
    }
    if (adds_in_place(call) && x.values.dtype() == DType::bf16 && !matrix.bias) {
      plan_sums(plan, x.values, matrix.weight, y, /*adds=*/true);
      continue;
    }
    const Tensor sums = y.dtype() == DType::f32 && !call.residual ? y : plan.temporary(y.shape(), DType::f32);
    const Tensor up_sums = call.epilogue == Epilogue::gate ? plan.temporary(y.shape(), DType::f32) : Tensor();
    plan_sums(plan, x.values, matrix.weight, sums);
    if (up_sums) plan_sums(plan, x.values, call.matrices[1].weight, up_sums);
    const auto plan_epilogue = [&]<int kCount>() {
      plan.launch([=](const Run& run) {
        Loop::launch(
            run, y.elements() / kCount,
            ApplyEpilogue<kCount>{kernels::rows(run, sums), kernels::rows(run, up_sums), run.data<float2>(x.scales),
                                  kernels::floats(run, matrix.bias), kernels::rows(run, call.residual),
                                  kernels::rows(run, y), y.size(1), call.activation});
      });
    };
    if (fits_vec8(y) && fits_vec8(matrix.bias) && fits_vec8(call.residual)) {
      plan_epilogue.operator()<kVec8>();
    } else {
      plan_epilogue.operator()<1>();
    }
  }
}

}  // namespace

void plan_narrow_products(const Projection& call, PlanBuilder& plan) {
  const DType stored = call.matrices[0].weight.dtype();
  const DType dtype = is_block(stored) ? DType::bf16 : stored;
  const bool is_ready = call.x.dtype() == dtype && !call.norm_weight;
  plan_products(call, is_ready ? NarrowTokens{call.x, {}} : plan_narrow_tokens(call, dtype, plan), plan);
}

void plan_wide_product(const Projection& call, PlanBuilder& plan) {
  // Unlike dtypes meet in f32, which loses nothing.
  const bool is_alike = call.x.dtype() == call.matrices[0].weight.dtype();
  plan_products(call, {is_alike ? call.x : ops::widened(plan, call.x), {}}, plan);
}

}  // namespace frit::cuda
