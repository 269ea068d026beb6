// A warp's own ring in shared memory, whose slots each hold one span of two panels.
#pragma once

#include "cuda/hopper/instructions.cuh"
#include "cuda/linear/blocks.cuh"
#include "cuda/runtime/fragments.cuh"

namespace frit::cuda {

/// From Hopper on the copy engine fills it, so that other loads do not queue behind the weights.
class PanelRing {
 public:
  /// Two keep memory busy. With more on their way, the small loads of this launch and the next wait for microseconds.
  static constexpr int kMaxSlots = 2;
  /// They have the line before the slots.
  static constexpr int kBarrierBytes = kLineBytes;

  /// The sizes stay where they are, in the kernel's parameters.
  __device__ __forceinline__ PanelRing(std::byte* memory, const int& slots, const int& slot_bytes)
      : memory_(memory), slots_(slots), slot_bytes_(slot_bytes) {
#if __CUDA_ARCH__ >= 900
    if (lane() < kMaxSlots) barrier(lane()).initialise(2);
    __syncwarp();
#endif
  }

  /// Which of the two panels this lane copies.
  __device__ static int side() { return lane() / kSideLanes; }

  /// Waits for the oldest slot.
  __device__ __forceinline__ std::byte* await() const {
#if __CUDA_ARCH__ >= 900
    barrier(oldest()).await(~turn_ & 1);
#else
    await_copy_groups<kMaxSlots - 1>(slots_ - 1);
#endif
    __syncwarp();
    return slot();
  }

  /// Starts to fill the oldest slot again, with `bytes` of each panel. There are none after the last.
  __device__ __forceinline__ void refill(const std::byte* from, int bytes) {
    std::byte* to = slot() + side() * bytes;
#if __CUDA_ARCH__ >= 900
    if (lane() % kSideLanes == 0 && bytes > 0) {
      barrier(oldest()).arrive_expecting(bytes);
      copy_bytes(to, from, bytes, barrier(oldest()), /*passes_through=*/true);
    }
#else
    // No cache policy here, as ptxas would miscompile it: see `copy_async`.
    for (int at = lane() % kSideLanes * 16; at < bytes; at += kSideLanes * 16) copy_async(to + at, from + at, true);
    commit_copies();
#endif
    turn_ = oldest() + 1 == slots_ ? ~turn_ & 1 : turn_ + 2;
  }

 private:
  static constexpr int kSideLanes = kWarp / 2;

  __device__ int oldest() const { return turn_ / 2; }
  __device__ Barrier& barrier(int index) const { return reinterpret_cast<Barrier*>(memory_)[index]; }
  __device__ std::byte* slot() const { return memory_ + kBarrierBytes + oldest() * slot_bytes_; }

  std::byte* memory_;
  const int& slots_;
  const int& slot_bytes_;
  /// Twice the oldest slot, plus the parity of how often the ring has been filled.
  unsigned turn_ = 0;
};

}  // namespace frit::cuda
