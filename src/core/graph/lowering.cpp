#include "core/graph/lowering.hpp"

#include "core/graph/fusion.hpp"

namespace frit {
namespace {

void append_call(Program& to, const Node& node, Program& captured) {
  for (size_t i = node.first_step; i < node.first_step + node.step_count; ++i) {
    if (captured.steps[i].step.target<ArrayStep>() != nullptr) continue;
    if (std::ranges::binary_search(captured.host_steps, i)) to.host_steps.push_back(to.steps.size());
    to.steps.push_back(std::move(captured.steps[i]));
  }
  to.workspace_bytes = std::max(to.workspace_bytes, node.workspace_bytes);
}

std::string operator_names(const Fused& fused, std::span<const Task> tasks) {
  std::string names;
  const Node* named = nullptr;
  for (const size_t member : fused.members) {
    if (tasks[member].node == named) continue;
    named = tasks[member].node;
    names.append(names.empty() ? "" : " ").append(named->schema->name);
  }
  return names;
}

/// A temporary takes the smallest free block that holds it, or else makes the largest free one larger.
std::vector<Lowered::Block> share_memory(std::span<const Fused> launches, const Temporaries& temporaries) {
  std::unordered_map<const Storage*, size_t> last_use;
  for (size_t i = 0; i < launches.size(); ++i) {
    for (const Tensor& tensor : launches[i].tensors) {
      if (temporaries.contains(TensorAccess::storage(tensor))) last_use[TensorAccess::storage(tensor)] = i;
    }
  }
  std::vector<Lowered::Block> blocks;
  // The blocks that are free, by their sizes, and the others, by the last launch that uses them.
  std::multimap<size_t, size_t> free;
  std::multimap<size_t, size_t> taken;
  for (size_t i = 0; i < launches.size(); ++i) {
    for (const Tensor& tensor : launches[i].tensors) {
      const auto unplaced = last_use.extract(TensorAccess::storage(tensor));
      if (!unplaced) continue;
      const Buffer& buffer = temporaries.at(unplaced.key());
      if (free.empty()) {
        free.emplace(0, blocks.size());
        blocks.emplace_back();
      }
      const auto fit = free.lower_bound(buffer.bytes);
      const size_t chosen = free.extract(fit != free.end() ? fit : std::prev(fit)).mapped();
      blocks[chosen].bytes = std::max(blocks[chosen].bytes, buffer.bytes);
      blocks[chosen].stand_ins.push_back(buffer.stand_in);
      taken.emplace(unplaced.mapped(), chosen);
    }
    while (const auto ended = taken.extract(i)) free.emplace(blocks[ended.mapped()].bytes, ended.mapped());
  }
  return blocks;
}

}  // namespace

Lowered::Lowered(Captured captured, Device device) {
  const std::vector<Task> tasks = tasks_of(captured, device);
  std::vector<Fused> all = fuse(tasks, captured.temporaries, device);
  for (Fused& fused : all) {
    const Task& first = tasks[fused.members[0]];
    if (first.step == nullptr) append_call(program, *first.node, captured.program);
    std::ranges::move(fused.program.steps, std::back_inserter(program.steps));
    program.workspace_bytes = std::max(program.workspace_bytes, fused.program.workspace_bytes);
    launches.resize(program.steps.size(), operator_names(fused, tasks));
  }
  blocks = share_memory(all, captured.temporaries);
  for (const auto& [storage, buffer] : captured.temporaries) buffer.stand_in->data = nullptr;
  nodes = std::move(captured.nodes);
  kept = std::move(captured.kept);
}

std::vector<std::shared_ptr<Storage>> Lowered::place_temporaries(Device device) const {
  std::vector<std::shared_ptr<Storage>> memory;
  for (const Block& block : blocks) {
    memory.push_back(Storage::allocate(device, block.bytes));
    for (const auto& stand_in : block.stand_ins) stand_in->data = memory.back()->data;
  }
  return memory;
}

}  // namespace frit
