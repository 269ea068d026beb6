#include "core/graph/tasks.hpp"

namespace frit {
namespace {

/// The description of each step, or nothing if one has none.
std::vector<const ArrayStep*> descriptions(std::span<const PlannedStep> steps) {
  std::vector<const ArrayStep*> found;
  for (size_t i = 0; i < steps.size(); i += 2) {
    found.push_back(steps[i].step.target<ArrayStep>());
    if (found.back() == nullptr) return {};
  }
  return found;
}

/// Each stretch of the workspace that overlapping views cover becomes a temporary.
void move_out_of_workspace(std::span<Task> tasks, Temporaries& temporaries, Device device) {
  // Views are compared by address, so a temporary needs some address even before it has memory.
  alignas(kWorkspaceAlignment) static std::byte nowhere;
  std::vector<std::pair<Extent, Tensor*>> views;
  for (Task& task : tasks) {
    for (Tensor& tensor : task.tensors) {
      if (!TensorAccess::storage(tensor)->in_workspace) continue;
      const Extent span = extent_at(tensor, nullptr);
      const int64_t offset = TensorAccess::offset(tensor);
      views.emplace_back(Extent{offset + span.first, offset + span.last}, &tensor);
    }
  }
  std::ranges::sort(views, {}, [](const auto& view) { return view.first.first; });
  Buffer* buffer = nullptr;
  Extent stretch;
  for (const auto& [extent, tensor] : views) {
    if (buffer == nullptr || extent.first >= stretch.last) {
      const auto stand_in = std::make_shared<Storage>(device);
      stand_in->data = &nowhere;
      buffer = &temporaries.emplace(stand_in.get(), Buffer{stand_in}).first->second;
      stretch.first = extent.first - extent.first % int64_t{kWorkspaceAlignment};
    }
    stretch.last = std::max(stretch.last, extent.last);
    buffer->bytes = stretch.last - stretch.first;
    TensorAccess::place(*tensor, buffer->stand_in, TensorAccess::offset(*tensor) - stretch.first);
  }
}

}  // namespace

std::vector<Task> tasks_of(Captured& captured, Device device) {
  std::vector<Task> tasks;
  for (const Node& node : captured.nodes) {
    const size_t first = tasks.size();
    const auto steps = std::span(captured.program.steps).subspan(node.first_step, node.step_count);
    for (const ArrayStep* step : descriptions(steps)) tasks.push_back({&node, step, step->tensors});
    move_out_of_workspace(std::span(tasks).subspan(first), captured.temporaries, device);
    if (tasks.size() > first || steps.empty()) continue;
    Task& whole = tasks.emplace_back(Task{&node, nullptr, {}});
    for (const Field& field : node.schema->fields) {
      for (const Tensor& tensor : tensors_of(field, node.arguments.get())) {
        if (captured.temporaries.contains(TensorAccess::storage(tensor))) whole.tensors.push_back(tensor);
      }
    }
  }
  return tasks;
}

}  // namespace frit
