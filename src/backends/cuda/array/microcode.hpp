// A chain's program as the CUDA interpreter takes it: steps so small that each is one jump, and no further choice.
#pragma once

#include "kernels/array/chain_program.hpp"

namespace frit::cuda {

/// With a fourth, the 128 registers that let 512 threads share a multiprocessor would not be enough.
inline constexpr int kSlots = 3;

/// A thread has a `result`, a `second` input and the slots. The opcodes before these are the functions, which replace
/// the result. Those that name a slot are followed by one for each further slot.
enum Opcode : uint8_t {
  kStop = kernels::kFunctions,
  kLoad,
  kStore,
  kRoundToBool,
  kRoundToF16,
  kRoundToBf16,
  kRoundToF32,
  kResultFromNumber,
  kSecondFromNumber,
  kSecondFromResult,
  kResultFromSlot,
  kSecondFromSlot = kResultFromSlot + kSlots,
  kSlotFromResult = kSecondFromSlot + kSlots,
  kOpcodes = kSlotFromResult + kSlots,
};

struct alignas(4) MicroOp {
  uint16_t opcode = kStop;
  /// An operand or a number. A function of three inputs takes the first and the third itself, and has a byte for the
  /// source of each.
  uint16_t argument = 0;
};

/// An instruction takes at most two moves, its function, a rounding, a store and a move to its slot.
using Microcode = std::array<MicroOp, 6 * kernels::kChainInstructions + 1>;

/// Nothing if the interpreter cannot run the chain.
std::optional<kernels::ChainProgram> chain_program(const Chain& chain);
Microcode to_microcode(const kernels::ChainProgram& program);

}  // namespace frit::cuda
