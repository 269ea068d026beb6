// rope. A block owns a token, and keeps its sines and cosines in shared memory for all of its heads. A thread owns
// eight pairs where the layout allows it, and otherwise one.
#include "cuda/octet.cuh"
#include "shared/rotation.hpp"

namespace frit::cuda {
namespace {

using shared::Turn;

constexpr int kThreads = 128;
constexpr int kMaxPairs = 4096;

__device__ void turn_eight(const shared::RopeView& r, Floats x, Floats y, int pair, const Turn* turns) {
  const int first = r.interleaved ? 2 * pair : pair;
  const int second = first + (r.interleaved ? kOctet : r.pairs);
  const RawOctet raw[2] = {RawOctet(x + first), RawOctet(x + second)};
  Octet values[2] = {raw[0].as(x.dtype), raw[1].as(x.dtype)};
  const auto turn = [&](int i, float& a, float& b) {
    const float turned = turns[pair + i].first(a, b);
    b = turns[pair + i].second(a, b);
    a = turned;
  };
  if (r.interleaved) {
    for (int i = 0; i < kOctet; ++i) turn(i, values[i / 4][2 * i % kOctet], values[i / 4][2 * i % kOctet + 1]);
  } else {
    for (int i = 0; i < kOctet; ++i) turn(i, values[0][i], values[1][i]);
  }
  store_octet(y + first, values[0]);
  store_octet(y + second, values[1]);
}

__device__ void turn_one(const shared::RopeView& r, Floats x, Floats y, int pair, const Turn* turns) {
  const int first = r.interleaved ? 2 * pair : pair;
  const int second = first + (r.interleaved ? 1 : r.pairs);
  const float a = x[first];
  const float b = x[second];
  y.set(first, turns[pair].first(a, b));
  y.set(second, turns[pair].second(a, b));
}

template <int kPairs>
__global__ __launch_bounds__(kThreads) void rotate(const __grid_constant__ shared::RopeView r, int64_t tokens) {
  extern __shared__ float2 storage[];
  auto* turns = reinterpret_cast<Turn*>(storage);
  take_turn();
  const int per_head = r.pairs / kPairs;
  const int64_t kept = r.dim - 2 * r.pairs;
  for (int64_t token = blockIdx.x; token < tokens; token += gridDim.x) {
    __syncthreads();
    for (int pair = threadIdx.x; pair < r.pairs; pair += kThreads) turns[pair] = r.turn(token, pair);
    __syncthreads();
    const Floats x = r.x[token];
    const Floats y = r.y[token];
    for (int64_t i = threadIdx.x; i < r.heads * per_head; i += kThreads) {
      const int64_t head = quotient(i, per_head);
      const int pair = (i - head * per_head) * kPairs;
      (kPairs == kOctet ? turn_eight : turn_one)(r, x + head * r.dim, y + head * r.dim, pair, turns);
    }
    for (int64_t i = threadIdx.x; i < r.heads * kept; i += kThreads) {
      const int64_t at = i + (quotient(i, kept) + 1) * 2 * r.pairs;
      y.set(at, x[at]);
    }
  }
}

bool plan_rope(const ops::Rope& op, PlanBuilder& plan) {
  const shared::RopeCall call(op, plan);
  if (call.pairs() > kMaxPairs) return false;
  const bool octets = fits_octets(call.x()) && fits_octets(call.y()) && (call.pairs() | op.x.size(-1)) % kOctet == 0;
  plan.launch([=](const Run& run) {
    const int64_t tokens = call.x().size(0);
    launch(run, octets ? rotate<kOctet> : rotate<1>, {tokens, kThreads, int(call.pairs() * sizeof(Turn))},
           call.bind(run), tokens);
  });
  return true;
}

const Kernel<ops::Rope> rope(shared::kFloats, plan_rope);

}  // namespace
}  // namespace frit::cuda
