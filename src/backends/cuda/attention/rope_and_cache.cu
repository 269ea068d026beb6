// A warp owns some heads of a token's queries, keys or values, and a lane every 32nd of their pairs.
#include "cuda/attention/rope_and_cache.hpp"
#include "cuda/attention/rotation.cuh"

namespace frit::cuda {
namespace {

constexpr int kWarps = 4;
/// Fewer need every warp that they can get.
constexpr int kManyTokens = 128;

struct TokenHeads {
  Rotary rotary;
  const float* products[3];
  Floats norm_weights[3];
  Rows q;
  float eps;
  int query_heads;
  int kv_heads;
};

/// The counts of heads are multiples of `kHeads`, which share the work of each rotation.
template <int kHeads>
__global__ __launch_bounds__(kWarps* kWarp) void rotate_and_store_heads(const __grid_constant__ TokenHeads call) {
  const Rotary& r = call.rotary;
  const int token = blockIdx.y;
  const int number = (blockIdx.x * kWarps + threadIdx.x / kWarp) * kHeads;
  const int matrix = number < call.query_heads ? 0 : number < call.query_heads + call.kv_heads ? 1 : 2;
  const int head = matrix == 0 ? number : number - call.query_heads - (matrix - 1) * call.kv_heads;
  const int heads = matrix == 0 ? call.query_heads : call.kv_heads;
  const float* x = call.products[matrix] + (int64_t{token} * heads + head) * r.dim;
  const Floats norm_weight = call.norm_weights[matrix];
  const auto for_each_head = [](const auto& visit) {
#pragma unroll
    for (int h = 0; h < kHeads; ++h) visit(h);
  };
  warm_up(call);
  trigger_next_launch();
  if (kHeads == 1 && norm_weight && head == 0 && lane() * kWarp < r.dim) prefetch((norm_weight + lane() * kWarp).data);
  grid_dependency_sync();
  if (head >= heads) return;

  // Even without a norm, this brings the heads into the cache while the position is on its way.
  const PendingIndex pending(r.positions, token);
  float scales[kHeads] = {};
  if (kHeads == 1 && norm_weight) {
#pragma unroll 4
    for (int first = 0; first < r.dim; first += kWarp) {
      const float part = squares_of_part(first + lane() < r.dim ? x[first + lane()] : 0);
      scales[0] = scales[0] + __shfl_sync(~0U, part, 0) + __shfl_sync(~0U, part, kHeadPart);
    }
  } else {
#pragma unroll 4
    for (int i = lane(); i < r.dim; i += kWarp)
      for_each_head([&](int h) { scales[h] += x[h * r.dim + i] * x[h * r.dim + i]; });
    for_each_head([&](int h) { scales[h] = reduce_lanes(scales[h], Add()); });
  }
  for_each_head([&](int h) { scales[h] = norm_weight ? head_scale(scales[h], r.dim, call.eps) : 1; });
  const int64_t position = pending.get();
  const kernels::Slot slot =
      matrix > 0 ? r.paging.slot_to_write(token / r.tokens_per_sequence, position) : kernels::Slot{};
  if (matrix > 0 && slot.page < 0) return;
  kernels::CachedRow y[kHeads];
  for_each_head([&](int h) {
    const Floats q = call.q[token] + (head + h) * r.dim;
    y[h] = matrix > 0 ? r.caches[matrix - 1].at(slot, head + h) : kernels::CachedRow{q.data, q.dtype};
  });
  const auto load = [&](int i, float(&values)[kHeads]) {
    for_each_head([&](int h) { values[h] = x[h * r.dim + i] * scales[h]; });
    return norm_weight ? norm_weight[i] : 1;
  };
  const auto store = [&](int h, int i, float result) {
    if (matrix > 0) return y[h].set(i, result);
    y[h].floats().set(i, result);
  };
  const int pairs = matrix < 2 ? r.pairs : 0;
  float a[kHeads];
  float b[kHeads];
  for (int pair = lane(); pair < pairs; pair += kWarp) {
    const int first = r.interleaved ? 2 * pair : pair;
    const int second = first + (r.interleaved ? 1 : pairs);
    const float2 weights{load(first, a), load(second, b)};
    const kernels::Rotation rotation = RotaryFactors::at(position, r.frequencies[pair]);
    const auto of_first = RotaryFactors::of(rotation, r.magnitude, weights, /*is_second=*/false);
    const auto of_second = RotaryFactors::of(rotation, r.magnitude, {weights.y, weights.x}, /*is_second=*/true);
    for_each_head([&](int h) {
      store(h, first, of_first.apply(a[h], b[h]));
      store(h, second, of_second.apply(b[h], a[h]));
    });
  }
  for (int i = 2 * pairs + lane(); i < r.dim; i += kWarp) {
    const float weight = load(i, a);
    for_each_head([&](int h) { store(h, i, a[h] * weight); });
  }
}

}  // namespace

bool Rotary::covers(const ops::NormQkvRope& op) {
  return ops::has_dense_rows(op.key_cache) && ops::has_dense_rows(op.value_cache);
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
  plan.launch([op, y, q = products[0], k = products[1], v = products[2]](const Run& run) {
    const TokenHeads call{Rotary::bind(run, op),
                          {run.data<float>(q), run.data<float>(k), run.data<float>(v)},
                          {kernels::floats(run, op.q_norm_weight), kernels::floats(run, op.k_norm_weight),
                           kernels::floats(run, op.v_norm_weight)},
                          kernels::rows(run, y),
                          float(op.eps),
                          int(op.q.size(2)),
                          int(op.key_cache.size(1))};
    const int together = q.size(0) >= kManyTokens && (call.query_heads | call.kv_heads) % 4 == 0 ? 4 : 1;
    const int64_t blocks = ceil_div(call.query_heads + 2 * call.kv_heads, kWarps * together);
    launch(run, together == 4 ? rotate_and_store_heads<4> : rotate_and_store_heads<1>,
           {.blocks = blocks, .threads = kWarps * kWarp, .layers = int(q.size(0)), .may_be_padded = true}, call);
  });
}

}  // namespace frit::cuda
