// A block owns some heads of a token's queries, keys or values, and a thread one pair of each. All of its loads start
// together, but for that of the page.
#include "cuda/attention/rope_and_cache.hpp"
#include "cuda/attention/rotation.cuh"

namespace frit::cuda {
namespace {

constexpr int kMaxDim = 1024;
/// So many heads share the work of each rotation, unless that would leave too few blocks.
constexpr int kHeadsTogether = 8;
constexpr int kManyHeads = 1024;

struct TokenHeads {
  Rotary rotary;
  const float* products[3];
  Floats norm_weights[3];
  Rows q;
  float eps;
  /// Of the queries, and of the keys or the values.
  int heads[2];
  int blocks[2];
};

/// What each of the heads from `x` on is multiplied by. A thread sums the squares of two values of each.
template <int kHeads>
__device__ __forceinline__ void find_head_scales(const float* x, int heads, int dim, float eps,
                                                 float (&scales)[kHeads]) {
  __shared__ float parts[kHeads][kMaxDim / kHeadPart];
  float values[2 * kHeads];
#pragma unroll
  for (int i = 0; i < 2 * kHeads; ++i) {
    const int at = i % 2 * blockDim.x + threadIdx.x;
    values[i] = i / 2 < heads && at < dim ? x[i / 2 * dim + at] : 0;
  }
#pragma unroll
  for (int i = 0; i < 2 * kHeads; ++i) {
    const float part = squares_of_part(values[i]);
    if (threadIdx.x % kHeadPart == 0) parts[i / 2][(i % 2 * blockDim.x + threadIdx.x) / kHeadPart] = part;
  }
  __syncthreads();
  float squares = 0;
#pragma unroll 4
  for (int i = 0; i < 2 * blockDim.x / kHeadPart; ++i) squares += parts[lane() % kHeads][i];
  const float scale = head_scale(squares, dim, eps);
#pragma unroll
  for (int h = 0; h < kHeads; ++h) scales[h] = __shfl_sync(kAllLanes, scale, h);
}

template <int kHeads>
__global__ __launch_bounds__(kMaxDim / 2, 2) void rotate_and_store_heads(const __grid_constant__ TokenHeads call) {
  const Rotary& r = call.rotary;
  const int token = blockIdx.y;
  const int beyond_queries = int(blockIdx.x) - call.blocks[0];
  const int matrix = beyond_queries < 0 ? 0 : beyond_queries < call.blocks[1] ? 1 : 2;
  const int head = (matrix == 0 ? blockIdx.x : beyond_queries - (matrix - 1) * call.blocks[1]) * kHeads;
  const int heads = call.heads[matrix > 0] - head;
  const float* x = call.products[matrix] + (int64_t{token} * call.heads[matrix > 0] + head) * r.dim;
  const Floats norm_weight = call.norm_weights[matrix];
  const int pair = threadIdx.x;
  const bool rotates = matrix < 2 && pair < r.pairs;
  const int first = rotates && !r.interleaved ? pair : 2 * pair;
  const int places[] = {::min(first, r.dim - 1), ::min(first + (rotates && !r.interleaved ? r.pairs : 1), r.dim - 1)};
  warm_up(call);
  trigger_next_launch();
  if (kHeads == 1 && head == 0 && norm_weight)
    prefetch((norm_weight + places[0]).data), prefetch((norm_weight + places[1]).data);
  if (kHeads == 1 && head == 0 && rotates) prefetch((r.frequencies + pair).data);
  grid_dependency_sync();
  if (heads <= 0) return;
  const PendingIndex position(r.positions, token);
  const float frequency = rotates ? reinterpret_cast<const float*>(r.frequencies.data)[pair] : 0;
  float2 values[kHeads];
  float scales[kHeads];
#pragma unroll
  for (int h = 0; h < kHeads; ++h) {
    values[h] = h < heads ? float2{x[h * r.dim + places[0]], x[h * r.dim + places[1]]} : float2{};
    scales[h] = 1;
  }
  const float2 weights = norm_weight ? float2{norm_weight[places[0]], norm_weight[places[1]]} : float2{1, 1};
  if (norm_weight) find_head_scales(x, heads, r.dim, call.eps, scales);

  const kernels::Slot slot =
      matrix > 0 ? r.paging.slot_to_write(token / r.tokens_per_sequence, position.get()) : kernels::Slot{};
  const Floats q = call.q[token] + head * r.dim;
  const kernels::CachedRow y = matrix > 0 ? r.caches[matrix - 1].at(slot, head) : kernels::CachedRow{q.data, q.dtype};
  const int64_t head_stride = matrix > 0 ? r.caches[matrix - 1].head_stride : r.dim;
  const kernels::Rotation rotation = RotaryFactors::at(position.get(), frequency);
  const auto of_first = RotaryFactors::of(rotation, r.magnitude, weights, /*is_second=*/false);
  const auto of_second = RotaryFactors::of(rotation, r.magnitude, {weights.y, weights.x}, /*is_second=*/true);
  if (slot.page < 0 || first >= r.dim) return;
#pragma unroll
  for (int h = 0; h < kHeads; ++h) {
    const float a = values[h].x * scales[h];
    const float b = values[h].y * scales[h];
    values[h] = rotates ? float2{of_first.apply(a, b), of_second.apply(b, a)} : float2{a * weights.x, b * weights.y};
  }
  const auto store_with = [&](const auto& set) {
#pragma unroll
    for (int h = 0; h < kHeads; ++h) {
      if (h < heads) set(h * head_stride + places[0], values[h].x), set(h * head_stride + places[1], values[h].y);
    }
  };
  if (y.dtype == DType::f32) return store_with([&](int64_t i, float value) { Floats{y.data}.set(i, value); });
  if (matrix == 0) return store_with([&](int64_t i, float value) { q.set(i, value); });
  store_with([&](int64_t i, float value) { y.set(i, value); });
}

}  // namespace

bool Rotary::covers(const ops::NormQkvRope& op) {
  return op.key_cache.size(3) <= kMaxDim && ops::has_dense_rows(op.key_cache) && ops::has_dense_rows(op.value_cache);
}

ops::NormQkvRope Rotary::staged(ops::NormQkvRope op, PlanBuilder& plan) {
  for (Tensor* x : {&op.frequencies, &op.positions, &op.page_table}) *x = ops::contiguous(plan, *x);
  for (Tensor* weight : {&op.q_norm_weight, &op.k_norm_weight, &op.v_norm_weight})
    *weight = ops::dense_rows(plan, *weight);
  return op;
}

Rotary Rotary::bind(const Run& run, const ops::NormQkvRope& op) {
  return {int(op.key_cache.size(3)),
          op.style == "interleaved",
          int(op.frequencies.size(0)),
          float(op.magnitude),
          kernels::floats(run, op.frequencies),
          kernels::indices(run, op.positions),
          int(op.x.size(1)),
          kernels::bind_paging(run, op.key_cache, op.page_table),
          {kernels::bind_cache(run, op.key_cache), kernels::bind_cache(run, op.value_cache)}};
}

void plan_rotary(const ops::NormQkvRope& given, std::span<const Tensor> products, PlanBuilder& plan) {
  const ops::NormQkvRope op = Rotary::staged(given, plan);
  const Tensor y = ops::output_as(plan, op.q, products[0].shape());
  const int heads[] = {int(op.q.size(2)), int(op.key_cache.size(1))};
  const int together = y.size(0) * heads[0] >= kManyHeads ? kHeadsTogether : 1;
  const int blocks[] = {int(ceil_div(heads[0], together)), int(ceil_div(heads[1], together))};
  const Grid grid{.blocks = blocks[0] + 2 * blocks[1],
                  .threads = int(round_up(ceil_div(op.key_cache.size(3), 2), kWarp)),
                  .layers = int(y.size(0)),
                  .may_be_padded = true};
  plan.launch([=, q = products[0], k = products[1], v = products[2]](const Run& run) {
    launch(run, together > 1 ? rotate_and_store_heads<kHeadsTogether> : rotate_and_store_heads<1>, grid,
           {Rotary::bind(run, op),
            {run.data<float>(q), run.data<float>(k), run.data<float>(v)},
            {kernels::floats(run, op.q_norm_weight), kernels::floats(run, op.k_norm_weight),
             kernels::floats(run, op.v_norm_weight)},
            kernels::rows(run, y),
            float(op.eps),
            {heads[0], heads[1]},
            {blocks[0], blocks[1]}});
  });
}

}  // namespace frit::cuda
