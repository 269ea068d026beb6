#include "cuda/array/microcode.hpp"

namespace frit::cuda {
namespace {

using kernels::Instruction;
using ops::Function;

/// Alone, it may take a quicker formula.
bool is_narrow_gelu(const Instruction& instruction) {
  constexpr std::array kGelus{Function::gelu, Function::gelu_tanh, Function::bias_gelu, Function::bias_gelu_tanh};
  return info(instruction.dtype).bytes == 2 && std::ranges::count(kGelus, instruction.function) > 0;
}

Opcode rounding_to(DType dtype) {
  switch (dtype) {
    case DType::boolean: return kRoundToBool;
    case DType::f16: return kRoundToF16;
    case DType::bf16: return kRoundToBf16;
    default: return kRoundToF32;
  }
}

class MicrocodeWriter {
 public:
  explicit MicrocodeWriter(DType lane) : lane_(lane) {}

  void add(const Instruction& instruction) {
    if (instruction.arity == 0) {
      emit(kLoad, instruction.operand);
    } else {
      compute(instruction);
      if (instruction.operand != Instruction::kNone) emit(kStore, instruction.operand);
    }
    if (instruction.slot != Instruction::kNone) emit(kSlotFromResult + instruction.slot);
  }

  const Microcode& code() const { return code_; }

 private:
  void emit(int opcode, int argument = 0) {
    code_[count_++] = {static_cast<uint16_t>(opcode), static_cast<uint16_t>(argument)};
  }

  void take(int source, Opcode from_slot, Opcode from_number) {
    if (source < kSlots) return emit(from_slot + source);
    emit(from_number, source - Instruction::kFirstNumber);
  }

  void compute(Instruction instruction) {
    auto& [first, second, third] = instruction.sources;
    const bool commutes = instruction.function == Function::add || instruction.function == Function::multiply;
    if (commutes && second == Instruction::kPrevious) std::swap(first, second);
    if (instruction.arity > 1 && second == Instruction::kPrevious) {
      emit(kSecondFromResult);
    } else if (instruction.arity > 1) {
      take(second, kSecondFromSlot, kSecondFromNumber);
    }
    if (instruction.arity == 3) {
      emit(static_cast<int>(instruction.function), first | third << 8);
    } else {
      if (first != Instruction::kPrevious) take(first, kResultFromSlot, kResultFromNumber);
      if (instruction.function != Function::identity) emit(static_cast<int>(instruction.function));
    }
    if (instruction.dtype != lane_ && !kernels::traits(instruction.function).is_predicate)
      emit(rounding_to(instruction.dtype));
  }

  DType lane_;
  Microcode code_{};
  size_t count_ = 0;
};

}  // namespace

std::optional<kernels::ChainProgram> chain_program(const Chain& chain) {
  std::optional<kernels::ChainProgram> program = kernels::ChainProgram::of(chain, kSlots);
  return program && std::ranges::none_of(program->code, is_narrow_gelu) ? program : std::nullopt;
}

Microcode to_microcode(const kernels::ChainProgram& program) {
  MicrocodeWriter writer(program.lane);
  for (const Instruction& instruction : program.code) writer.add(instruction);
  return writer.code();
}

}  // namespace frit::cuda
