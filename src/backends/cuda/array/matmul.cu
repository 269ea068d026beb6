// matmul. Reals and i8 go to cuBLASLt. It has no other integers, so for those a thread sums one element of the result.
#include "args/joining.hpp"
#include "cuda/linear/blas.hpp"
#include "cuda/runtime/launch.cuh"
#include "kernels/array/walk.hpp"
#include "ops/linear/linear.hpp"

namespace frit::cuda {
namespace {

/// cuBLASLt's quick kernels for i8 want every extent to be a multiple of this.
constexpr int64_t kByteMultiple = 16;

template <class T>
struct IntegerProduct {
  kernels::Walk walk;  ///< y, and where its row of a and its column of b start
  std::byte* y;
  const std::byte* a;
  const std::byte* b;
  int64_t depth;
  int64_t a_step;
  int64_t b_step;

  __device__ void operator()(int64_t i) const {
    int64_t at[3];
    walk.locate(i, at);
    T sum = 0;
    for (int64_t k = 0; k < depth; ++k)
      sum += kernels::load<T>(a + at[1] + k * a_step) * kernels::load<T>(b + at[2] + k * b_step);
    kernels::store(y + at[0], sum);
  }
};

template <class T>
void plan_integers(PlanBuilder& plan, const Tensor& a, const Tensor& b, const Tensor& y) {
  plan.launch([=, walk = kernels::Walk::over({y, a.slice(2, 0, 1), b.slice(1, 0, 1)})](const Run& run) {
    Loop::launch(run, y.elements(),
                 IntegerProduct<T>{walk, run.data(y), run.data(a), run.data(b), a.size(2), a.byte_strides()[2],
                                   b.byte_strides()[1]});
  });
}

/// [batch, rows, depth] with dense, aligned rows, and zeros up to whole multiples.
Tensor padded_rows(PlanBuilder& plan, const Tensor& x) {
  const auto lack = [&](int axis) { return round_up(x.size(axis), kByteMultiple) - x.size(axis); };
  const bool ready = ops::has_dense_rows(x, kByteMultiple) && x.stride(0) >= 0 && x.stride(1) >= x.size(2);
  return ready && lack(1) == 0 && lack(2) == 0 ? x : plan(ops::Pad{x, {0, 0, 0, lack(1), 0, lack(2)}});
}

void plan_bytes(PlanBuilder& plan, const Tensor& a, const Tensor& b, const Tensor& y) {
  const PlanBuilder::Scope scope(plan);
  const Tensor left = padded_rows(plan, a);
  const Tensor right = padded_rows(plan, b.matrix_transpose()).matrix_transpose();
  const Shape shape{y.size(0), left.size(1), right.size(2)};
  if (shape == y.shape() && ops::has_dense_rows(y, kByteMultiple)) return plan_product(plan, left, right, y);
  const Tensor sums = plan.temporary(shape, DType::i32);
  plan_product(plan, left, right, sums);
  ops::copy_into(plan, sums.slice(1, 0, y.size(1)).slice(2, 0, y.size(2)), y);
}

bool plan_matmul(const ops::Matmul& op, PlanBuilder& plan) {
  if (op.x1.size(-1) == 0) {
    ops::copy_into(plan, Operand(0).broadcast_to(op.y.shape()), op.y);
    return true;
  }
  const DType common = result_type(op.x1.dtype(), op.x2.dtype());
  const DType wanted = op.y.dtype();
  const DType summed = is_float(wanted) || info(wanted).bytes >= 4 ? wanted : DType::i32;
  const bool bytes = common == DType::i8 && summed == DType::i32;
  const DType multiplied = bytes || (is_float(common) && summed == DType::f32) ? common : summed;
  const auto planner = bytes                     ? plan_bytes
                       : is_float(summed)        ? plan_product
                       : info(summed).bytes == 4 ? plan_integers<uint32_t>
                                                 : plan_integers<uint64_t>;
  const Tensor y = summed == wanted ? op.y : plan.temporary(op.y.shape(), summed);
  const Tensor x1 = ops::as_dtype(plan, op.x1, multiplied);
  const Tensor x2 = ops::as_dtype(plan, op.x2, multiplied);
  for (const ops::BatchedProduct& each : ops::batched_products(plan, x1, x2, y)) planner(plan, each.a, each.b, each.y);
  if (summed != wanted) ops::copy_into(plan, y, op.y);
  return true;
}

const Kernel<ops::Matmul> matmul(kElements, plan_matmul);

}  // namespace
}  // namespace frit::cuda
