#include "kernels/array/chain_program.hpp"

#include "kernels/formats/number.hpp"

namespace frit::kernels {
namespace {

/// The function of reals that gives the same for 0 and 1.
Function on_reals(Function function) {
  switch (function) {
    case Function::bitwise_and: return Function::logical_and;
    case Function::bitwise_or: return Function::logical_or;
    case Function::bitwise_xor: return Function::logical_xor;
    default: return function;
  }
}

/// The real type in which a link gives the bits that it gives alone, or bool if either does.
std::optional<DType> lane_of_link(const Chain::Link& link) {
  const MapForm form = form_of(link);
  const DType result = link.tensors[0].dtype();
  const DType computed = form.is_copy() ? result : form.dtype;
  if (is_integer(result) || !traits(on_reals(form.function)).of_reals) return std::nullopt;
  if (std::ranges::any_of(link.tensors, is_float8, &Tensor::dtype)) return std::nullopt;
  // A copy keeps a boolean's byte and a NaN's payload, which widening would not.
  if (form.is_copy() && link.operands[1] != Chain::kNone && info(result).bytes < 4) return std::nullopt;
  if (is_integer(computed)) {
    // Converting an integer to the lane must be the only rounding.
    const bool rounds_once = info(computed).bytes <= std::max<int>(info(result).bytes, 2) || result == DType::f64;
    if (form.function != Function::identity || !is_float(result) || !rounds_once) return std::nullopt;
  }
  if (computed == DType::f64 || result == DType::f64) return DType::f64;
  return is_float(computed) || is_float(result) ? DType::f32 : DType::boolean;
}

std::optional<DType> lane_of_chain(const Chain& chain) {
  std::optional<DType> common;
  for (const Chain::Link& link : chain.links) {
    const std::optional<DType> lane = lane_of_link(link);
    if (lane == DType::boolean) continue;
    if (!lane || (common && common != lane)) return std::nullopt;
    common = lane;
  }
  return common.value_or(DType::f32);
}

/// Writes the instructions with their inputs as the numbers of earlier ones, and then gives out the slots.
class Assembler {
 public:
  /// If it `reloads`, an operand is loaded for each link that uses it, and so needs no slot in between.
  Assembler(const Chain& chain, DType lane, bool reloads) : program_{lane}, loads_(chain.operands.size(), kAbsent) {
    for (const Chain::Link& link : chain.links) {
      if (reloads) std::ranges::fill(loads_, kAbsent);
      add_link(link);
    }
    if (chain.folded != Chain::kNone && results_[chain.folded] != results_.back())
      emit({.arity = 1, .dtype = lane}, {results_[chain.folded], kAbsent, kAbsent});
  }

  std::optional<ChainProgram> finish(int slots) && {
    std::vector<Instruction>& code = program_.code;
    if (code.size() > kChainInstructions || program_.numbers.size() > kChainNumbers) return std::nullopt;
    std::vector<int> busy_until(slots, 0);
    for (int i = 0; i < std::ssize(code); ++i) {
      for (int k = 0; k < code[i].arity; ++k) {
        const int input = inputs_[i][k];
        if (input != kAbsent) code[i].sources[k] = input == i - 1 ? Instruction::kPrevious : code[input].slot;
      }
      if (last_uses_[i] <= i + 1) continue;
      const auto free = std::ranges::find_if(busy_until, [i](int until) { return until <= i; });
      if (free == busy_until.end()) return std::nullopt;
      *free = last_uses_[i];
      code[i].slot = free - busy_until.begin();
    }
    return std::move(program_);
  }

 private:
  static constexpr int kAbsent = -1;
  using Inputs = std::array<int, 3>;

  int emit(const Instruction& instruction, const Inputs& inputs) {
    const auto index = static_cast<int>(program_.code.size());
    program_.code.push_back(instruction);
    inputs_.push_back(inputs);
    last_uses_.push_back(index);
    for (const int input : inputs) {
      if (input != kAbsent) last_uses_[input] = index;
    }
    return index;
  }

  int load(int operand, DType dtype) {
    if (loads_[operand] == kAbsent)
      loads_[operand] = emit({.dtype = dtype, .operand = static_cast<uint8_t>(operand)}, {kAbsent, kAbsent, kAbsent});
    return loads_[operand];
  }

  void add_link(const Chain::Link& link) {
    const MapForm form = form_of(link);
    const DType result = link.tensors[0].dtype();
    Instruction instruction{
        .function = on_reals(form.function), .arity = static_cast<uint8_t>(form.count() - 1), .dtype = result};
    if (link.operands[0] != Chain::kNone) instruction.operand = link.operands[0];
    Inputs inputs{kAbsent, kAbsent, kAbsent};
    for (int k = 1; k < form.count(); ++k) {
      if (form.numbers[k]) {
        const auto* bits = reinterpret_cast<const std::byte*>(&*form.numbers[k]);
        instruction.sources[k - 1] = Instruction::kFirstNumber + program_.numbers.size();
        program_.numbers.push_back(load_as<double>(form.is_copy() ? result : form.dtype, bits));
      } else if (link.producers[k] != Chain::kNone) {
        inputs[k - 1] = results_[link.producers[k]];
      } else {
        inputs[k - 1] = load(link.operands[k], link.tensors[k].dtype());
      }
    }
    results_.push_back(emit(instruction, inputs));
  }

  ChainProgram program_;
  /// For each instruction.
  std::vector<Inputs> inputs_;
  std::vector<int> last_uses_;
  /// The instruction that gives each operand, and each link.
  std::vector<int> loads_;
  std::vector<int> results_;
};

}  // namespace

std::optional<ChainProgram> ChainProgram::of(const Chain& chain, int slots) {
  const std::optional<DType> lane = lane_of_chain(chain);
  if (!lane) return std::nullopt;
  std::optional<ChainProgram> program = Assembler(chain, *lane, false).finish(slots);
  return program ? program : Assembler(chain, *lane, true).finish(slots);
}

}  // namespace frit::kernels
