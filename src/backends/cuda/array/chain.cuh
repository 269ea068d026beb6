// The interpreter of chains. A thread takes one thread tile through the whole program, so the jump to each step costs
// it once for 16 elements, and all threads jump alike. Its values are arrays that are only ever indexed by constants,
// which keeps them in registers. Each function is a turn of a loop, so the compiler cannot contract one's product with
// the next one's sum.
#pragma once

#include "cuda/array/math.cuh"
#include "cuda/array/microcode.hpp"
#include "cuda/array/thread_tile.cuh"

namespace frit::cuda {

using kernels::Instruction;

template <class T>
struct ChainCall {
  /// A thread's groups are `gap` elements apart.
  ChainCall(const Chain& chain, const kernels::ChainWalk& chosen, const kernels::ChainProgram& program, int gap)
      : walk(chosen), code(to_microcode(program)) {
    std::ranges::copy(program.numbers, numbers);
    for (size_t k = 0; k < chain.operands.size(); ++k) {
      layouts[k] = Layout(chain.operands[k].dtype(), kGroupOf<T>, walk.byte_strides[k][0], walk.line_bits(chain, k));
      layouts[k].group_step = layouts[k].step * gap;
      if (layouts[k].access == Access::groups && layouts[k].dtype == program.lane) plain |= 1U << k;
    }
    const Instruction& first = program.code[0];
    for (const Instruction& each : program.code) {
      const bool is_later = each.arity == 0 && (first.arity != 0 || each.operand != first.operand);
      if (is_later && layouts[each.operand].access == Access::groups) prefetched |= 1U << each.operand;
    }
  }

  void bind(const Run& run, std::span<const Place> places) {
    for (size_t k = 0; k < places.size(); ++k) data[k] = run.data(places[k]);
  }

  kernels::ChainWalk walk;
  std::byte* data[kernels::kChainOperands] = {};
  Layout layouts[kernels::kChainOperands] = {};
  Microcode code;
  T numbers[kernels::kChainNumbers] = {};
  /// A bit for each operand that is loaded by groups, but for the one that is loaded first. They are asked for at the
  /// start, so that all of a thread's bytes are on their way together without holding registers.
  uint32_t prefetched = 0;
  /// A bit for each operand that is dense, aligned and of the type `T`.
  uint32_t plain = 0;
};

/// Where a thread tile starts.
struct TilePosition {
  static constexpr int64_t kMostLines = UINT32_MAX;

  __device__ TilePosition(const kernels::ChainWalk& walk, uint32_t line, int64_t column) : first(column), outer{line} {
    if (walk.rank <= 2) return;
    const uint32_t plane = line / uint32_t(walk.sizes[1]);
    outer[0] = line - plane * uint32_t(walk.sizes[1]);
    outer[2] = plane / uint32_t(walk.sizes[2]);
    outer[1] = plane - outer[2] * uint32_t(walk.sizes[2]);
  }

  template <class T>
  __device__ std::byte* in(const ChainCall<T>& call, int operand) const {
    const int64_t* strides = call.walk.byte_strides[operand];
    std::byte* at = call.data[operand] + first * strides[0];
    if (call.walk.rank > 1) at += outer[0] * strides[1] + outer[1] * strides[2] + outer[2] * strides[3];
    return at;
  }

  int64_t first;
  uint32_t outer[kernels::kChainRank - 1];
};

/// Calls `visit.operator()<opcode>()`. Only a `switch` becomes a jump table: a fold expression would compare with each
/// opcode in turn.
__device__ __forceinline__ void with_opcode(int opcode, const auto& visit) {
  static_assert(kOpcodes <= 128);
  // clang-format off
#define FRIT_CASE(n) case n: if constexpr (n < kOpcodes) return visit.template operator()<n>(); else break;
#define FRIT_4_CASES(n) FRIT_CASE(n) FRIT_CASE(n + 1) FRIT_CASE(n + 2) FRIT_CASE(n + 3)
#define FRIT_16_CASES(n) FRIT_4_CASES(n) FRIT_4_CASES(n + 4) FRIT_4_CASES(n + 8) FRIT_4_CASES(n + 12)
#define FRIT_64_CASES(n) FRIT_16_CASES(n) FRIT_16_CASES(n + 16) FRIT_16_CASES(n + 32) FRIT_16_CASES(n + 48)
  switch (opcode) { FRIT_64_CASES(0) FRIT_64_CASES(64) }
  // clang-format on
#undef FRIT_64_CASES
#undef FRIT_16_CASES
#undef FRIT_4_CASES
#undef FRIT_CASE
}

template <class T>
class Interpreter {
 public:
  using Values = T[kThreadTileOf<T>];

  __device__ Interpreter(const ChainCall<T>& call, const TilePosition& position, Presence<T> present)
      : call_(call), position_(position), present_(present) {}

  /// Leaves the last function's values in `result`.
  __device__ __forceinline__ void run() {
    prefetch_operands();
    MicroOp next = call_.code[0];
#pragma unroll 1
    for (int i = 1; next.opcode != kStop; ++i) {
      const MicroOp step = next;
      next = call_.code[i];
      // Left to itself, the compiler would test each bit before the loop, and hold the answers in registers.
      asm volatile("" : "+r"(present_.bits));
      with_opcode(step.opcode, [&]<int kOpcode>() { execute<kOpcode>(step.argument); });
    }
  }

  Values result;

 private:
  template <int kOpcode>
  __device__ __forceinline__ void execute(int argument) {
    if constexpr (kOpcode < kStop) apply_function<Function{kOpcode}>(argument);
    if constexpr (kOpcode == kLoad) load(argument);
    if constexpr (kOpcode == kStore) store(argument);
    if constexpr (kOpcode == kRoundToBool) round_to<kernels::Bool>();
    if constexpr (kOpcode == kRoundToF16) round_to<kernels::F16>();
    if constexpr (kOpcode == kRoundToBf16) round_to<kernels::Bf16>();
    if constexpr (kOpcode == kRoundToF32) round_to<float>();
    if constexpr (kOpcode == kResultFromNumber) fill(argument, result);
    if constexpr (kOpcode == kSecondFromNumber) fill(argument, second_);
    if constexpr (kOpcode == kSecondFromResult) move<kOpcode>(result, second_);
    if constexpr (kOpcode >= kSlotFromResult) {
      move<kOpcode>(result, slots_[kOpcode - kSlotFromResult]);
    } else if constexpr (kOpcode >= kSecondFromSlot) {
      move<kOpcode>(slots_[kOpcode - kSecondFromSlot], second_);
    } else if constexpr (kOpcode >= kResultFromSlot) {
      move<kOpcode>(slots_[kOpcode - kResultFromSlot], result);
    }
  }

  template <Function kFunction>
  __device__ __forceinline__ void apply_function(int sources) {
    if constexpr (kIsDefinedFor<kFunction, T>) {
      Values third;
      if constexpr (kArityOf<kFunction> == 3) {
        take(sources >> 8, third);
        take(sources & 255, result);
      }
      FRIT_UNROLL
      for (int i = 0; i < kThreadTileOf<T>; ++i)
        result[i] = apply<kFunction>(result[i], second_[i], kArityOf<kFunction> == 3 ? third[i] : T{});
    }
  }

  /// It ends in a way of its own for each `kBranch`. The compiler would otherwise merge the moves of several branches
  /// into one that takes pointers, which puts the arrays in memory.
  template <int kBranch>
  __device__ __forceinline__ static void move(const Values& from, Values& to) {
    FRIT_UNROLL
    for (int i = 0; i < kThreadTileOf<T>; ++i) to[i] = from[i];
    asm volatile("// branch %0" ::"n"(kBranch));
  }

  __device__ __forceinline__ void fill(int number, Values& to) const {
    FRIT_UNROLL
    for (T& value : to) value = call_.numbers[number];
  }

  __device__ __forceinline__ void take(int source, Values& to) const {
    static_assert(kSlots == 3);
    switch (source) {
      case 0: return move<0>(slots_[0], to);
      case 1: return move<1>(slots_[1], to);
      case 2: return move<2>(slots_[2], to);
      case Instruction::kPrevious: return move<3>(result, to);
      default: return fill(source - Instruction::kFirstNumber, to);
    }
  }

  template <class Element>
  __device__ __forceinline__ void round_to() {
    FRIT_UNROLL
    for (T& value : result) value = kernels::convert<T>(kernels::convert<Element>(value));
  }

  /// Whether the whole tile is in memory just as it is in registers, which spares most of the work of moving it.
  __device__ bool is_plain(int operand) const { return (call_.plain >> operand & 1) != 0 && present_.is_full(); }

  __device__ __forceinline__ void load(int operand) {
    const Layout& layout = call_.layouts[operand];
    const std::byte* at = position_.in(call_, operand);
    if (is_plain(operand)) {
      FRIT_UNROLL
      for (int g = 0; g < kGroups; ++g, at += layout.group_step) {
        const auto group = kernels::load<Group>(at);
        FRIT_UNROLL
        for (int e = 0; e < kGroupOf<T>; ++e) result[g * kGroupOf<T> + e] = group.values[e];
      }
      return;
    }
    ThreadTile<T> tile;
    tile.fetch(layout, at, present_);
    tile.unpack(layout, result);
  }

  __device__ __forceinline__ void store(int operand) const {
    const Layout& layout = call_.layouts[operand];
    std::byte* at = position_.in(call_, operand);
    if (!is_plain(operand)) return ThreadTile<T>().template store<false>(result, layout, at, present_);
    FRIT_UNROLL
    for (int g = 0; g < kGroups; ++g, at += layout.group_step) {
      Group group;
      FRIT_UNROLL
      for (int e = 0; e < kGroupOf<T>; ++e) group.values[e] = result[g * kGroupOf<T> + e];
      kernels::store(at, group);
    }
  }

  __device__ __forceinline__ void prefetch_operands() const {
    for (uint32_t rest = call_.prefetched; rest != 0; rest &= rest - 1) {
      const int operand = __ffs(rest) - 1;
      const std::byte* at = position_.in(call_, operand);
      FRIT_UNROLL
      for (int g = 0; g < kGroups; ++g, at += call_.layouts[operand].group_step) {
        if (present_.has(g)) prefetch(at);
      }
    }
  }

  struct alignas(16) Group {
    T values[kGroupOf<T>];
  };

  const ChainCall<T>& call_;
  TilePosition position_;
  Presence<T> present_;
  Values second_;
  Values slots_[kSlots];
};

}  // namespace frit::cuda
