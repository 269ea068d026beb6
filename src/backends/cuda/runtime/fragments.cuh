// From memory, through tiles in shared memory, to the fragments that a warp multiplies on the tensor cores.
#pragma once

#include <numeric>

#include "cuda/runtime/vec8.cuh"

namespace frit::cuda {

/// `c += a @ b.T`, for 16 rows of `a` and 8 of `b`, over 16 columns.
template <DType kDType>
__device__ void multiply_add(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#define FRIT_MMA(type)                                       \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "  \
      "{%0, %1, %2, %3};"                                    \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])       \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if (kDType == DType::f16) FRIT_MMA("f16");
  if (kDType == DType::bf16) FRIT_MMA("bf16");
}

/// Copies 16 bytes, or writes zeros.
__device__ inline void copy_async(void* to, const void* from, bool real) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(real ? 16 : 0));
}
/// The same with a `cache_policy`. For Hopper and later, ptxas 13.0 to 13.3 can lose the policy if `to` has a term that
/// is the same for a whole warp. The result, `desc[UR1]` in a disassembly, is an illegal instruction.
__device__ inline void copy_async(void* to, const void* from, bool real, uint64_t policy) {
  asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2, %3;" ::"r"(shared_address(to)), "l"(from),
               "r"(real ? 16 : 0), "l"(policy));
}
/// The same for 8 bytes.
__device__ inline void copy_half_async(void* to, const void* from, bool real) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"(shared_address(to)), "l"(from), "r"(real ? 8 : 0));
}
__device__ inline void await_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

__device__ inline void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until at most `pending` of the committed groups are still on their way. The instruction takes only a constant.
template <int kMost>
__device__ __forceinline__ void await_copy_groups(int pending) {
  if (kMost == 0 || pending == kMost) {
    asm volatile("cp.async.wait_group %0;" ::"n"(kMost) : "memory");
  } else if constexpr (kMost > 0) {
    await_copy_groups<kMost - 1>(pending);
  }
}

/// Four 8 x 8 matrices, whose rows the lanes point to.
template <bool kTransposed>
__device__ void load_fragments(uint32_t (&f)[4], const void* row) {
  if (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
                 : "r"(shared_address(row)));
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(f[0]), "=r"(f[1]), "=r"(f[2]), "=r"(f[3])
                 : "r"(shared_address(row)));
  }
}

/// A matrix in shared memory. Its pieces of 16 bytes change places within their line, which puts the eight rows of a
/// fragment in different banks. Padding would do that too, but would slow the copies down.
template <class Element, int kRows, int kColumns>
class alignas(kLineBytes) SwizzledTile {
 public:
  static constexpr int kPieceValues = sizeof(uint4) / sizeof(Element);

  /// The piece that starts at this column.
  __device__ uint4* at(unsigned row, unsigned column) { return &pieces_[row][place(row, column / kPieceValues)]; }
  __device__ const uint4* at(unsigned row, unsigned column) const {
    return &pieces_[row][place(row, column / kPieceValues)];
  }

 private:
  static constexpr int kRowPieces = kColumns / kPieceValues;
  static constexpr int kLinePieces = kLineBytes / sizeof(uint4);
  static constexpr int kSwapped = std::gcd(kRowPieces, kLinePieces);

  __device__ static unsigned place(unsigned row, unsigned piece) {
    return piece / kSwapped * kSwapped + (piece % kSwapped ^ row / (kLinePieces / kSwapped) % kSwapped);
  }

  uint4 pieces_[kRows][kRowPieces];
};

}  // namespace frit::cuda
