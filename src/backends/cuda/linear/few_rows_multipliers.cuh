// How a warp works through its tasks in a product of few rows.
#pragma once

#include "cuda/linear/block_octets.cuh"
#include "cuda/linear/dense_spans.cuh"
#include "cuda/linear/few_rows_work.cuh"
#include "cuda/linear/float8_spans.cuh"
#include "cuda/linear/panel_ring.cuh"

namespace frit::cuda::few_rows {

/// Brings the spans of a warp's tasks through its ring. The warp has `kExtraBytes` of shared memory before that.
template <class Octet, int kExtraBytes>
class SpanFeed {
 public:
  /// Its shared memory, apart from the slots.
  static constexpr int kOwnBytes = kExtraBytes + PanelRing::kBarrierBytes;

  /// Before the wait for the launch before. The block has `count` tasks.
  __device__ __forceinline__ SpanFeed(const Work& work, int count)
      : work_(work),
        memory_(block_memory(work.rings_at + warp_number() * (kOwnBytes + work.slots * work.slot_bytes))),
        ring_(memory_ + kExtraBytes, work.slots, work.slot_bytes),
        count_(count),
        ahead_(warp_number()) {
#pragma unroll 1
    for (int slot = 0; slot < work.slots; ++slot) refill();
  }

 protected:
  __device__ const Octet* octets_at(int index) const {
    return reinterpret_cast<const Octet*>(work_.copied_bytes > 0 ? block_memory(work_.partials_at) : work_.octets) +
           index;
  }

  __device__ __forceinline__ void refill() {
    if (ahead_ >= count_) return ring_.refill(nullptr, 0);
    const Task& task = block_tasks(work_)[ahead_];
    ring_.refill(task.panels[PanelRing::side()] + unsigned(ahead_span_ * task.unit_bytes), task.unit_bytes);
    if (++ahead_span_ == task.spans) ahead_ += warp_count(), ahead_span_ = 0;
  }

  const Work& work_;
  std::byte* memory_;
  PanelRing ring_;

 private:
  int count_;
  /// The task and the span that are copied next.
  int ahead_;
  int ahead_span_ = 0;
};

/// A warp's products with quants. It keeps the octets' groups in shared memory.
template <int kOctets>
class BlockMultiplier : public SpanFeed<RoundedOctet, kOctets * sizeof RoundedOctet().groups> {
  using Feed = typename BlockMultiplier::SpanFeed;
  using Feed::octets_at, Feed::refill, Feed::memory_, Feed::ring_;

 public:
  __device__ __forceinline__ BlockMultiplier(const Work& work, int count) : Feed(work, count) {}

  __device__ __forceinline__ void begin(const Task& task) {
    x_.load_groups(octets_at(task.first_octet));
#pragma unroll
    for (int pair = 0; pair < 2; ++pair) x_.load_quants(octets_at(task.first_octet), pair);
  }

  __device__ __forceinline__ void multiply(const Task& task, Totals<kOctets>& totals) {
    auto* groups = reinterpret_cast<float4*>(memory_);
    with_quant_format(task.dtype, [&]<class Format>(Format) {
      int own = task.first_octet;
#pragma unroll 1
      for (int left = task.spans; left > 0; --left, own += kOctets) {
        const RoundedOctet* next = octets_at(left > 1 ? own + kOctets : task.following_octet);
        for (int octet = 0; octet < kOctets; ++octet) groups[octet * kWarp + lane()] = x_.groups[octet];
        x_.load_groups(next);
        Sums<kOctets> sums = {};
        multiply_octets<Format>(ring_.await(), groups, block_codebooks(), x_, octets_at(own), next, sums);
        __syncwarp();
        refill();
        totals.add(sums);
      }
    });
  }

 private:
  HeldOctets<kOctets> x_;
};

template <int kOctets>
__device__ __forceinline__ void apply_token_scales(const NarrowOctet* x, Sums<kOctets>& sums) {
#pragma unroll
  for (int i = 0; i < 4 * kOctets; ++i)
    sums[i / 4][i % 4] = __fmul_rn(sums[i / 4][i % 4], x[i / 4].scales[lane() % 4 * 2 + i % 2]);
}

/// A warp's products with FP8_128. The tokens' values are on their way while it waits for the weights.
template <int kOctets>
class Float8Multiplier : public SpanFeed<NarrowOctet, 0> {
 public:
  __device__ __forceinline__ Float8Multiplier(const Work& work, int count) : SpanFeed(work, count) {}

  __device__ void begin(const Task& /*task*/) {}

  __device__ __forceinline__ void multiply(const Task& task, Totals<kOctets>& totals) {
    const NarrowOctet* x = octets_at(task.first_octet);
#pragma unroll 1
    for (int left = task.spans; left > 0; --left, x += kOctets) {
      uint4 held[kOctets][kSpanPieces];
#pragma unroll
      for (int i = 0; i < kOctets * kSpanPieces; ++i)
        held[i % kOctets][i / kOctets] = x[i % kOctets].pieces[i / kOctets][lane()];
      Sums<kOctets> sums = {};
      multiply_float8_span(
          ring_.await(), [&](int octet, int piece) { return held[octet][piece]; }, sums);
      __syncwarp();
      refill();
      apply_token_scales(x, sums);
      totals.add(sums);
    }
  }
};

/// A warp's products with f16 or bf16, which go straight to its registers.
template <int kOctets>
class DenseMultiplier {
 public:
  /// The weights may still be being written, so it only asks the cache for the first.
  __device__ DenseMultiplier(const Work& work, int count) : work_(work) {
    const int first = warp_number();
    if (first >= count || lane() % 4 >= 2) return;
    const Task& task = block_tasks(work)[first];
    prefetch(own_row(task, lane() % 2), 2 * ::min(kSpanValues, columns_from(task)));
  }

  __device__ void begin(const Task& /*task*/) {}

  __device__ __forceinline__ void multiply(const Task& task, Totals<kOctets>& totals) const {
    const NarrowOctet* x = reinterpret_cast<const NarrowOctet*>(work_.octets) + task.first_octet;
    const std::byte* rows[] = {own_row(task, 0), own_row(task, 1)};
    int columns = columns_from(task);
#pragma unroll 1
    for (int left = task.spans; left > 0; --left, x += kOctets, columns -= kSpanValues) {
      Sums<kOctets> sums = {};
      multiply_dense_span<4 / kOctets>(
          task.dtype, rows, columns, [&](int octet, int piece) { return x[octet].pieces[piece][lane()]; }, sums);
      apply_token_scales(x, sums);
      totals.add(sums);
      for (const std::byte*& row : rows) row += 2 * kSpanValues;
    }
  }

 private:
  __device__ int columns_from(const Task& task) const { return work_.products.columns - task.first_span * kSpanValues; }

  /// In place of a row beyond the matrix, it is the first of the panel.
  __device__ const std::byte* own_row(const Task& task, int side) const {
    const Products& p = work_.products;
    const WeightMatrix& matrix = p.matrices[p.is_gated ? side : task.matrix];
    const int row = task.first_output + (p.is_gated ? 0 : side * kPanelRows) + lane() / 4;
    return task.panels[side] + (row < matrix.rows ? lane() / 4 * matrix.row_bytes : 0);
  }

  const Work& work_;
};

}  // namespace frit::cuda::few_rows
