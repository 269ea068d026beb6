// rope. A block owns a token, and keeps its sines and cosines in shared memory for all of its heads. A thread owns
// eight pairs where the layout allows it, and otherwise one. It loads its first ones before the sines and cosines are
// found, so that the block waits for memory once.
#include "cuda/runtime/vec8.cuh"
#include "kernels/rope.hpp"

namespace frit::cuda {
namespace {

using kernels::Rotation;

constexpr int kThreads = 128;
/// The most on a multiprocessor that leave each thread its registers.
constexpr int kBlocks = 10;
constexpr int kMaxPairs = 4096;

/// Where the `kPairs` pairs numbered `i` are in a token's row.
template <int kPairs>
struct PairPlace {
  __device__ PairPlace(const kernels::RopeView& r, int64_t i) {
    const int per_head = unsigned(r.pairs) / kPairs;
    const int64_t head = quotient(i, per_head);
    pair = (i - head * per_head) * kPairs;
    first = head * r.dim + (r.interleaved ? 2 * pair : pair);
    second = first + (r.interleaved ? kPairs : r.pairs);
  }

  int pair;
  int64_t first;
  int64_t second;
};

struct EightPairs {
  static constexpr int kPairs = kVec8;

  __device__ void load(Floats x, PairPlace<kPairs> at) {
    raw[0] = RawVec8(x + at.first), raw[1] = RawVec8(x + at.second);
  }
  __device__ void rotate_into(Floats y, PairPlace<kPairs> at, const Rotation* rotations, bool interleaved) const {
    Vec8 values[2] = {raw[0].as(y.dtype), raw[1].as(y.dtype)};
    const auto rotation = [&](int i, float& a, float& b) {
      const float rotated = rotations[at.pair + i].first(a, b);
      b = rotations[at.pair + i].second(a, b);
      a = rotated;
    };
    if (interleaved) {
      for (int i = 0; i < kVec8; ++i) rotation(i, values[i / 4][2 * i % kVec8], values[i / 4][2 * i % kVec8 + 1]);
    } else {
      for (int i = 0; i < kVec8; ++i) rotation(i, values[0][i], values[1][i]);
    }
    store_vec8(y + at.first, values[0]);
    store_vec8(y + at.second, values[1]);
  }

  RawVec8 raw[2];
};

struct OnePair {
  static constexpr int kPairs = 1;

  __device__ void load(Floats x, PairPlace<kPairs> at) { a = x[at.first], b = x[at.second]; }
  __device__ void rotate_into(Floats y, PairPlace<kPairs> at, const Rotation* rotations, bool /*interleaved*/) const {
    y.set(at.first, rotations[at.pair].first(a, b));
    y.set(at.second, rotations[at.pair].second(a, b));
  }

  float a;
  float b;
};

/// Without this, the tables' loads would queue behind those of the token.
__device__ void ask_for_tables(const kernels::RopeView& r, int64_t token) {
  constexpr int kSectorBytes = 32;
  const int offset = threadIdx.x / 2 * kSectorBytes;
  const Rows& table = threadIdx.x % 2 == 0 ? r.cos : r.sin;
  if (!r.has_tables || offset >= r.pairs * kernels::float_bytes(table.first.dtype)) return;
  const int64_t position = r.position(token);
  if (position >= 0 && position < r.table_rows) prefetch(table[position].data + offset);
}

template <class Share>
__global__ __launch_bounds__(kThreads, kBlocks) void rotate(const __grid_constant__ kernels::RopeView r,
                                                            int64_t tokens) {
  extern __shared__ float2 storage[];
  auto* rotations = reinterpret_cast<Rotation*>(storage);
  wait_for_previous_grid();
  const int64_t shares = r.heads * (unsigned(r.pairs) / Share::kPairs);
  const int64_t kept = r.dim - 2 * r.pairs;
  for (int64_t token = blockIdx.x; token < tokens; token += gridDim.x) {
    ask_for_tables(r, token);
    const Floats x = r.x[token];
    const Floats y = r.y[token];
    for (int64_t done = 0; done < shares; done += kThreads) {
      const int64_t i = done + threadIdx.x;
      Share share;
      if (i < shares) share.load(x, {r, i});
      if (done == 0) {
        if (token != blockIdx.x) __syncthreads();
        for (int pair = threadIdx.x; pair < r.pairs; pair += kThreads) rotations[pair] = r.rotation(token, pair);
        __syncthreads();
      }
      if (i < shares) share.rotate_into(y, {r, i}, rotations, r.interleaved);
    }
    for (int64_t i = threadIdx.x; i < r.heads * kept; i += kThreads) {
      const int64_t at = i + (quotient(i, kept) + 1) * 2 * r.pairs;
      y.set(at, x[at]);
    }
  }
}

bool plan_rope(const ops::Rope& op, PlanBuilder& plan) {
  const kernels::RopeCall call(op, plan);
  if (call.pairs() > kMaxPairs) return false;
  const bool vectors = fits_vec8(call.x()) && fits_vec8(call.y()) && (call.pairs() | op.x.size(-1)) % kVec8 == 0;
  plan.launch([=](const Run& run) {
    const int64_t tokens = call.x().size(0);
    launch(run, vectors ? rotate<EightPairs> : rotate<OnePair>,
           {.blocks = tokens,
            .threads = kThreads,
            .shared_bytes = int(call.pairs() * sizeof(Rotation)),
            .may_be_padded = true},
           call.bind(run), tokens);
  });
  return true;
}

const Kernel<ops::Rope> rope(kFloats, plan_rope);

}  // namespace
}  // namespace frit::cuda
