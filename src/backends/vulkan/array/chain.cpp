#include "vulkan/array/chain.hpp"

#include "kernels/formats/number.hpp"

namespace frit::vulkan {
namespace {

using kernels::Instruction;

bool plan_chain(const Chain& chain, PlanBuilder& plan) {
  std::optional<ShaderChain> planned = ShaderChain::of(chain, kernels::ChainWalk::over(chain), true);
  if (!planned) return false;
  plan.launch([chain = std::move(*planned)](const Run& run) {
    Dispatch d(run, chain.lane());
    const shaders::Chain shader{.elements = chain.elements(), .chain = chain.bind(d, "chain_specialised")};
    d.launch_threads(chain.elements() / chain.width(), shader);
  });
  return true;
}

const kernels::ChainRegistration chains(kernel_table(), plan_chain);

}  // namespace

std::optional<ShaderChain> ShaderChain::of(const Chain& chain, const std::optional<kernels::ChainWalk>& walk,
                                           bool may_take_fours) {
  std::optional<kernels::ChainProgram> program = kernels::ChainProgram::of(chain, Instruction::kPrevious);
  if (!walk || !program) return std::nullopt;
  return ShaderChain(chain, *walk, std::move(*program), may_take_fours);
}

ShaderChain::ShaderChain(const Chain& chain, const kernels::ChainWalk& walk, kernels::ChainProgram program,
                         bool may_take_fours)
    : walk_(walk), program_(std::move(program)), operands_(chain.operands) {
  for (const Chain::Link& link : chain.links) stored_ |= link.operands[0] != Chain::kNone ? 1U << link.operands[0] : 0;
  if (!may_take_fours || elements() < kLarge || walk.sizes[0] % 4 != 0) return;
  width_ = 4;
  for (int k = 0; k < std::ssize(operands_); ++k) {
    const int64_t step = walk.byte_strides[k][0];
    dense_ |= fits_fours(operands_[k].dtype(), step, walk.line_bits(chain, k)) ? 1U << k : 0;
    repeated_ |= step == 0 ? 1U << k : 0;
  }
}

shaders::ChainCall ShaderChain::bind(Dispatch& dispatch, std::string_view specialised_form) const {
  std::array<int64_t, kernels::kChainOperands> addresses{};
  for (size_t k = 0; k < operands_.size(); ++k)
    addresses[k] = ((stored_ >> k & 1) != 0 ? dispatch.writes(operands_[k]) : dispatch.reads(operands_[k])).at.value;
  std::array<uint64_t, kernels::kChainNumbers> numbers{};
  std::ranges::transform(program_.numbers, numbers.begin(),
                         [this](double number) { return kernels::element_bits(number, lane()); });
  std::array<uint32_t, 2 * kernels::kChainInstructions> code{};
  const auto count = static_cast<uint32_t>(program_.code.size());
  std::memcpy(code.data(), program_.code.data(), count * sizeof(Instruction));
  if (elements() >= kLarge) {
    std::vector<uint32_t> constants{static_cast<uint32_t>(width_), dense_, repeated_, count};
    constants.insert(constants.end(), code.begin(), code.begin() + 2 * int64_t{count});
    dispatch.set_program(std::move(constants));
    dispatch.set_form(specialised_form);
  }
  using Line = std::array<int64_t, kernels::kChainRank>;
  return {.sizes = std::to_array(walk_.sizes),
          .strides = std::bit_cast<std::array<Line, kernels::kChainOperands>>(walk_.byte_strides),
          .addresses = addresses,
          .numbers = numbers,
          .code = code,
          .count = count,
          .rank = walk_.rank};
}

}  // namespace frit::vulkan
