// A chain as a GPU thread runs it: a few instructions on values of one real type, which stay in its registers. A value
// of a narrower float is held rounded, and a boolean as 0 or 1.
#pragma once

#include "kernels/array/chain.hpp"

namespace frit::kernels {

inline constexpr int kChainInstructions = 32;
inline constexpr int kChainNumbers = 32;

/// It loads an operand or applies a function. The next instruction can use the result, and a later one only from a
/// slot.
struct alignas(8) Instruction {
  static constexpr uint8_t kPrevious = 8;
  static constexpr uint8_t kFirstNumber = 16;
  static constexpr uint8_t kNone = 255;

  Function function = Function::identity;
  /// 0 for a load.
  uint8_t arity = 0;
  /// Each is a slot, the previous result or a number.
  uint8_t sources[3] = {};
  /// Where the result is kept.
  uint8_t slot = kNone;
  /// What is loaded, or what the result is rounded to.
  DType dtype = DType::f32;
  /// What is loaded, or where the result is stored.
  uint8_t operand = kNone;
};
static_assert(sizeof(Instruction) == 8);

struct ChainProgram {
  /// Nothing if the chain computes in integers or in two types, or does not fit.
  static std::optional<ChainProgram> of(const Chain& chain, int slots);

  /// f32 or f64.
  DType lane;
  /// If the chain is folded, the last result is what is folded.
  std::vector<Instruction> code{};
  std::vector<double> numbers{};
};

}  // namespace frit::kernels
