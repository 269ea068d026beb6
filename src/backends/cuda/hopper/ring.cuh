// Slots of shared memory that the copy engine fills while warps use others.
#pragma once

#include "cuda/hopper/instructions.cuh"

namespace frit::cuda {

inline constexpr int kMaxSlots = 16;

struct RingBarriers {
  Barrier filled[kMaxSlots];
  Barrier emptied[kMaxSlots];

  /// The first threads of the block do this, before it synchronises.
  __device__ void initialise(int reading_warps) {
    if (threadIdx.x >= kMaxSlots) return;
    filled[threadIdx.x].initialise(1);
    emptied[threadIdx.x].initialise(reading_warps);
  }
};

/// One thread's place in a ring. It either fills the slots or reads them.
class Ring {
 public:
  __device__ Ring(RingBarriers& barriers, std::byte* memory, int slot_bytes, int slots)
      : barriers_(barriers), memory_(memory), slot_bytes_(slot_bytes), slots_(slots) {}

  struct Slot {
    std::byte* data;
    Barrier& filled;
  };

  __device__ Slot await_room() {
    barriers_.emptied[next_].await(parity_ ^ 1);
    return step();
  }
  __device__ std::byte* await_data() {
    barriers_.filled[next_].await(parity_);
    return step().data;
  }
  /// The whole warp has finished with the oldest slot that it holds.
  __device__ void release() {
    __syncwarp();
    if (threadIdx.x % kWarp == 0) barriers_.emptied[oldest_].arrive();
    oldest_ = oldest_ + 1 == slots_ ? 0 : oldest_ + 1;
  }

 private:
  __device__ Slot step() {
    const Slot slot{memory_ + next_ * slot_bytes_, barriers_.filled[next_]};
    if (++next_ == slots_) next_ = 0, parity_ ^= 1;
    return slot;
  }

  RingBarriers& barriers_;
  std::byte* memory_;
  int slot_bytes_;
  int slots_;
  int next_ = 0;
  int oldest_ = 0;
  int parity_ = 0;
};

/// The block's dynamic shared memory, from where swizzled tiles may start. That costs up to `kSwizzleBytes`.
__device__ inline std::byte* tile_memory() {
  extern __shared__ std::byte tile_storage[];
  return tile_storage + -shared_address(tile_storage) % kSwizzleBytes;
}

}  // namespace frit::cuda
