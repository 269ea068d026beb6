// Reductions. A block owns one part of a row. Long rows have several parts, and a second launch combines them.
#include "ops/reduction/reduction.hpp"

#include <bit>

#include "cuda/reduction.cuh"

namespace frit::cuda {
namespace {

constexpr int kMaxThreads = 256;
constexpr int64_t kLeastPart = 2048;
constexpr int64_t kMaxParts = 2048;

template <class State>
struct Reduction {
  Rows x;
  Floats y;         ///< or i64, for the index
  State* partials;  ///< [rows, parts]
  int64_t rows;
  int64_t width;
  int64_t parts;

  __device__ void finish(int64_t row, State state) const {
    if constexpr (std::is_same_v<State, Largest>) {
      if (y.dtype == DType::i64) return shared::store(y.data + 8 * row, state.index);
    }
    y.set(row, state.value);
  }
};

template <class State>
__global__ void reduce_parts(Reduction<State> r) {
  take_turn();
  const int64_t length = (r.width + r.parts - 1) / r.parts;
  for (int64_t item = blockIdx.x; item < r.rows * r.parts; item += gridDim.x) {
    const int64_t row = quotient(item, r.parts);
    const int64_t first = (item - row * r.parts) * length;
    const int64_t last = first + length < r.width ? first + length : r.width;
    State state;
#pragma unroll 4
    for (int64_t i = first + threadIdx.x; i < last; i += blockDim.x) state = State()(state, State::of(r.x[row][i], i));
    state = reduce_block(state, State());
    if (threadIdx.x == 0 && r.parts > 1) r.partials[item] = state;
    if (threadIdx.x == 0 && r.parts == 1) r.finish(row, state);
  }
}

template <class State>
__global__ void combine_parts(Reduction<State> r) {
  take_turn();
  for (int64_t row = blockIdx.x; row < r.rows; row += gridDim.x) {
    State state;
    for (int64_t part = threadIdx.x; part < r.parts; part += kWarp)
      state = State()(state, r.partials[row * r.parts + part]);
    state = reduce_lanes(state, State());
    if (threadIdx.x == 0) r.finish(row, state);
  }
}

template <class Op, class State>
bool plan_reduction(const Op& op, PlanBuilder& plan) {
  const Tensor x = ops::reduction_rows(plan, op.x, ops::reduced_axes(op));
  const int64_t rows = x.size(0);
  const Tensor y = ops::output_as(plan, op.y, {rows});
  const int64_t parts = std::clamp<int64_t>(x.size(1) / kLeastPart, 1, ceil_div(kMaxParts, rows));
  const Tensor partials = plan.temporary({parts > 1 ? rows * parts : 0, sizeof(State)}, DType::u8);
  const int threads = std::clamp<uint64_t>(std::bit_ceil<uint64_t>(x.size(1) / 4), kWarp, kMaxThreads);
  plan.launch([=](const Run& run) {
    const Reduction<State> r{
        shared::rows(run, x), shared::floats(run, y), run.data<State>(partials), rows, x.size(1), parts};
    launch(run, reduce_parts<State>, {rows * parts, threads}, r);
    if (parts > 1) launch(run, combine_parts<State>, {rows, kWarp}, r);
  });
  return true;
}

const Kernel<ops::Sum> sum(shared::kFloats, plan_reduction<ops::Sum, Total>);
const Kernel<ops::Max> max(shared::kFloats, plan_reduction<ops::Max, Largest>);
const Kernel<ops::Argmax> argmax(shared::kFloats, plan_reduction<ops::Argmax, Largest>);

}  // namespace
}  // namespace frit::cuda
