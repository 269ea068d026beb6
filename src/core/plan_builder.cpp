#include "core/plan_builder.hpp"

#include <utility>

#include "core/integers.hpp"

namespace frit {
namespace {

thread_local bool decompositions_forced = false;

const Tensor& tensor_at(const Field& field, void* arguments) { return *static_cast<Tensor*>(field.locate(arguments)); }

bool writes_anything(const Schema& schema, void* arguments) {
  return std::any_of(schema.fields.begin(), schema.fields.end(), [&](const Field& field) {
    return field.is_tensor() && field.kind != FieldKind::input && tensor_at(field, arguments).elements() > 0;
  });
}

const KernelEntry* find_kernel(const Schema& schema, Device device, DType dtype) {
  const KernelTable& kernels = device.runtime().kernels();
  const auto entry = kernels.find(&schema);
  return entry != kernels.end() && entry->second.dtypes.contains(dtype) ? &entry->second : nullptr;
}

}  // namespace

bool force_decompositions(bool forced) { return std::exchange(decompositions_forced, forced); }

Support support(const Schema& schema, Device device, DType dtype) {
  if (!schema.fields[schema.principal].dtypes.contains(dtype)) return Support::unsupported;
  if (find_kernel(schema, device, dtype) != nullptr) return Support::kernel;
  return schema.decompose != nullptr ? Support::decomposed : Support::unsupported;
}

void PlanBuilder::place_in_workspace(Tensor& described) {
  require_dtype(device_, described.dtype());
  if (workspace_ == nullptr) {
    workspace_ = std::make_shared<Storage>(device_);
    workspace_->in_workspace = true;
  }
  const auto offset = static_cast<int64_t>(top_);
  TensorAccess::place(described, workspace_, offset);
  top_ = round_up(offset + static_cast<int64_t>(TensorAccess::footprint(described)), kWorkspaceAlignment);
  if (top_ > kMaxSize) fail(ErrorKind::memory, "the workspace would take {} bytes", top_);
  program_.workspace_bytes = std::max(program_.workspace_bytes, top_);
}

Tensor PlanBuilder::temporary(const Shape& shape, DType dtype) {
  Tensor tensor = Tensor::describe(shape, dtype);
  place_in_workspace(tensor);
  return tensor;
}

void PlanBuilder::record(const Schema& schema, void* arguments) {
  with_subject(schema.name, [&] {
    const Check::Allocator allocate = [this](Tensor& described) { place_in_workspace(described); };
    Check(schema, arguments, device_, allocate).run();
    lower(schema, arguments);
  });
}

bool PlanBuilder::try_kernel(const KernelEntry& kernel, const void* arguments) {
  const Scope scope(*this);
  const size_t steps = program_.steps.size();
  std::vector<std::function<void()>> outer = std::exchange(deferred_, {});
  const bool planned = kernel.plan(arguments, *this);
  const std::vector<std::function<void()>> actions = std::exchange(deferred_, std::move(outer));
  if (!planned) {
    program_.steps.resize(steps);
    return false;
  }
  for (const auto& action : actions) action();
  return true;
}

void PlanBuilder::lower(const Schema& schema, void* arguments) {
  if (!writes_anything(schema, arguments)) return;
  const DType dtype = tensor_at(schema.fields[schema.principal], arguments).dtype();
  const bool forced = decompositions_forced && schema.decompose != nullptr;
  const KernelEntry* kernel = forced ? nullptr : find_kernel(schema, device_, dtype);
  if (kernel != nullptr && try_kernel(*kernel, arguments)) return;
  if (schema.decompose == nullptr) fail(ErrorKind::type, "{} has no kernel for {}", device_.id(), dtype);
  const Scope scope(*this);
  schema.decompose(arguments, *this);
}

}  // namespace frit
