#include "core/dispatch/plan_builder.hpp"

#include <utility>

#include "core/dispatch/registry.hpp"
#include "core/integers.hpp"
#include "core/ranks/negotiation.hpp"
#include "core/text.hpp"

namespace frit {
namespace {

thread_local bool decompositions_forced = false;

bool writes_anything(const Schema& schema, void* arguments) {
  return std::any_of(schema.fields.begin(), schema.fields.end(), [&](const Field& field) {
    return field.is_tensor() && field.kind != FieldKind::input && tensor_at(field, arguments).elements() > 0;
  });
}

const KernelEntry* find_kernel(const Schema& schema, const KernelTable& kernels) {
  const auto entry = kernels.find(&schema);
  return entry != kernels.end() ? &entry->second : nullptr;
}

bool leads_to(const Schema& outer, const Schema& inner) {
  const std::vector<std::string_view> names = split(outer.uses, ' ');
  return &outer == &inner || std::any_of(names.begin(), names.end(),
                                         [&](std::string_view name) { return leads_to(*find_built_in(name), inner); });
}

/// Tailored builds rely on `uses`, so the tests hold each declaration to it.
void check_use(const Schema& outer, const Schema& inner) {
  static const bool wanted = !environment("FRIT_CHECK_USES").empty();
  if (!wanted || outer.vendor != "frit" || inner.name == "astype" || inner.name == "copy") return;
  if (!leads_to(outer, inner))
    fail(ErrorKind::runtime, "it plans {}, which its declaration's `uses` lacks", inner.name);
}

}  // namespace

bool force_decompositions(bool forced) { return std::exchange(decompositions_forced, forced); }

Support support(const Schema& schema, std::string_view backend, const KernelTable& kernels, DType dtype) {
  if (!schema.fields[schema.principal].dtypes.contains(dtype)) return Support::unsupported;
  for (const KernelEntry* kernel : {find_package_kernel(schema, backend), find_kernel(schema, kernels)}) {
    if (kernel != nullptr && kernel->dtypes.contains(dtype)) return Support::kernel;
  }
  return schema.decompose != nullptr ? Support::decomposed : Support::unsupported;
}

Support support(const Schema& schema, Device device, DType dtype) {
  return support(schema, device.runtime().backend(), device.runtime().kernel_table(), dtype);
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

void PlanBuilder::on_host(Step step) {
  program_.host_steps.push_back(program_.steps.size());
  launch(std::move(step));
}

void PlanBuilder::plan_when_run(std::function<void(const Run&, PlanBuilder&)> planner) {
  on_host([planner = std::move(planner), device = device_, owner = current_](const Run& run) {
    Negotiation none;
    PlanBuilder later(*run.called, device, none);
    later.current_ = owner;
    planner(run, later);
    // The first plan's temporaries stay in its workspace, and the later ones get an address of their own.
    const std::shared_ptr<Storage> memory = Storage::allocate(device, later.program_.workspace_bytes);
    if (later.workspace_ != nullptr) {
      later.workspace_->in_workspace = false;
      later.workspace_->data = memory->data;
    }
    Stream::current(device).state().run(later.program_, run.workspace);
  });
}

void PlanBuilder::record(const Schema& schema, void* arguments) {
  if (schema.fields.empty())
    fail(ErrorKind::runtime, "it needs {}, which FRIT_OPS left out of this build", schema.name);
  if (current_ != nullptr) check_use(*current_, schema);
  with_subject(schema.name, [&] {
    const Check::Allocator allocate = [this](Tensor& described) { place_in_workspace(described); };
    negotiation_.enrol(schema, arguments);
    Check(schema, arguments, device_, allocate, negotiation_).run();
    lower(schema, arguments);
  });
}

bool PlanBuilder::try_kernel(const KernelEntry* kernel, DType dtype, const void* arguments) {
  if (kernel == nullptr || !kernel->dtypes.contains(dtype)) return false;
  const Scope scope(*this);
  const size_t steps = program_.steps.size();
  std::vector<std::function<void()>> outer = std::exchange(deferred_, {});
  const bool planned = kernel->plan(arguments, *this);
  const std::vector<std::function<void()>> actions = std::exchange(deferred_, std::move(outer));
  if (!planned) {
    program_.steps.resize(steps);
    std::erase_if(program_.host_steps, [steps](size_t index) { return index >= steps; });
    return false;
  }
  for (const auto& action : actions) action();
  return true;
}

void PlanBuilder::lower(const Schema& schema, void* arguments) {
  constexpr int kMaxDepth = 24;
  if (!schema.communicates && !writes_anything(schema, arguments)) return;
  if (depth_ == kMaxDepth) fail(ErrorKind::runtime, "it decomposes without end");
  const Schema* outer = std::exchange(current_, &schema);
  ++depth_;
  choose(schema, arguments);
  --depth_;
  current_ = outer;
}

void PlanBuilder::choose(const Schema& schema, void* arguments) {
  const DType dtype = tensors_of(schema.fields[schema.principal], arguments)[0].dtype();
  if (!decompositions_forced || schema.decompose == nullptr) {
    const DeviceRuntime& runtime = device_.runtime();
    // What a package's kernel plans is not the declaration's to list.
    current_ = nullptr;
    if (try_kernel(find_package_kernel(schema, runtime.backend()), dtype, arguments)) return;
    current_ = &schema;
    if (try_kernel(find_kernel(schema, runtime.kernel_table()), dtype, arguments)) return;
  }
  if (schema.decompose == nullptr) fail(ErrorKind::type, "{} has no kernel for this call in {}", device_.id(), dtype);
  const Scope scope(*this);
  schema.decompose(schema, arguments, *this);
}

}  // namespace frit
