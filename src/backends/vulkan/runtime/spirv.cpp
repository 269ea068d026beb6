#include "vulkan/runtime/spirv.hpp"

namespace frit::vulkan {
namespace {

// The numbers of the SPIR-V specification.
constexpr size_t kHeaderWords = 5;
enum Opcode : uint32_t {
  kExtInst = 12,
  kEntryPoint = 15,
  kExecutionMode = 16,
  kCapability = 17,
  kDecorate = 71,
  kMemberDecorate = 72
};
constexpr uint32_t kFNegate = 127, kFAdd = 129, kFSub = 131, kFMul = 133, kFDiv = 136, kFma = 50;
constexpr uint32_t kDenormMode = 4459, kSpecialsMode = 4461, kDenormCapability = 4464, kSpecialsCapability = 4466;
constexpr uint32_t kNoContraction = 42, kSubgroupCapability = 61;

void for_each_instruction(std::span<const uint32_t> code, const auto& visit) {
  for (size_t at = kHeaderWords; at < code.size(); at += code[at] >> 16)
    visit(code[at] & 0xFFFF, code.subspan(at, code[at] >> 16));
}

}  // namespace

std::vector<uint32_t> with_rules(std::span<const uint32_t> code, const FloatRules& rules) {
  std::vector<uint32_t> result(code.begin(), code.begin() + kHeaderWords);
  const auto emit = [&](Opcode opcode, auto... operands) {
    result.insert(result.end(), {uint32_t{1 + sizeof...(operands)} << 16 | opcode, operands...});
  };
  if (!rules.keeps_specials.empty()) emit(kCapability, kSpecialsCapability);
  if (!rules.keeps_subnormals.empty()) emit(kCapability, kDenormCapability);
  bool undecorated = rules.is_precise;
  for_each_instruction(code, [&](uint32_t opcode, std::span<const uint32_t> words) {
    if (undecorated && (opcode == kDecorate || opcode == kMemberDecorate)) {
      undecorated = false;
      for_each_instruction(code, [&](uint32_t other, std::span<const uint32_t> its) {
        const bool is_arithmetic =
            other == kFNegate || other == kFAdd || other == kFSub || other == kFMul || other == kFDiv;
        if (is_arithmetic || (other == kExtInst && its[4] == kFma)) emit(kDecorate, its[2], kNoContraction);
      });
    }
    result.insert(result.end(), words.begin(), words.end());
    if (opcode != kEntryPoint) return;
    for (const uint32_t width : rules.keeps_specials) emit(kExecutionMode, words[2], kSpecialsMode, width);
    for (const uint32_t width : rules.keeps_subnormals) emit(kExecutionMode, words[2], kDenormMode, width);
  });
  return result;
}

bool uses_subgroups(std::span<const uint32_t> code) {
  bool found = false;
  for_each_instruction(code, [&](uint32_t opcode, std::span<const uint32_t> words) {
    found = found || (opcode == kCapability && words[1] == kSubgroupCapability);
  });
  return found;
}

}  // namespace frit::vulkan
