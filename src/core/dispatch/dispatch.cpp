#include "core/dispatch/dispatch.hpp"

#include "core/dispatch/plan_builder.hpp"
#include "core/graph/recording.hpp"
#include "core/ranks/negotiation.hpp"
#include "frit/trace.hpp"

namespace frit {

struct PlanState {
  PlanState(const Schema& called, std::shared_ptr<void> given, Device on, Program planned)
      : schema(called), arguments(std::move(given)), device(on), program(std::move(planned)) {}

  const Schema& schema;
  std::shared_ptr<void> arguments;
  Device device;
  Program program;
  /// Every run writes the same outputs, so runs take turns.
  mutable ForkSafeMutex mutex;
};

namespace {

/// Null unless this thread is in `trace`.
thread_local std::vector<TracedCall>* traced_calls = nullptr;

Device device_of(const Schema& schema, void* arguments) {
  std::optional<Device> device;
  std::string_view first;
  for (const Field& field : schema.fields) {
    const auto note = [&](Device named) {
      if (!device) {
        device = named;
        first = field.name;
      }
      require(named == *device, "{} is on {}, but {} is on {}", field.name, named.id(), first, device->id());
    };
    require(field.kind > FieldKind::updated || field.optional || tensor_at(field, arguments), "{} is required",
            field.name);
    if (field.kind == FieldKind::device) {
      if (const auto& named = *static_cast<std::optional<Device>*>(field.locate(arguments))) note(*named);
    }
    for (const Tensor& tensor : tensors_of(field, arguments)) {
      require(!tensor || TensorAccess::storage(tensor) != nullptr, "{} is only described, and has no memory",
              field.name);
      if (!field.takes_number || TensorAccess::number(tensor) == nullptr) note(tensor.device());
    }
  }
  return device ? *device : Device();
}

bool same_layout(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape() || a.is_packed() != b.is_packed()) return false;
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.size(axis) > 1 && a.byte_strides()[axis] != b.byte_strides()[axis]) return false;
  }
  return true;
}

/// Refuses a write that would hit read-only memory, one element twice, or an argument that is still to be read.
void check_write(const Schema& schema, void* arguments, const Field& field) {
  const Tensor& written = tensor_at(field, arguments);
  require(!written.is_read_only(), "{} is read-only", field.name);
  if (written.elements() == 0) return;
  for (int axis = 0; axis < written.rank(); ++axis) {
    require(written.byte_strides()[axis] != 0 || written.size(axis) <= 1,
            "cannot write to {}: it is broadcast along axis {}", field.name, axis);
  }
  for (size_t i = 0; i < schema.fields.size(); ++i) {
    const Field& other = schema.fields[i];
    const bool may_alias = (field.may_alias >> i & 1) != 0;
    if (&other == &field || (may_alias && field.kind == FieldKind::updated)) continue;
    for (const Tensor& read : tensors_of(other, arguments)) {
      if (!may_overlap(written, read)) continue;
      require(may_alias && read.data() == written.data() && same_layout(read, written), "{} overlaps {} in memory{}",
              field.name, other.name, may_alias ? " without being the same view" : "");
    }
  }
}

struct Compiled {
  Device device = Device::cpu();
  Program program;
  /// The arguments that it was planned on, if those had a graph's stand-ins.
  std::shared_ptr<void> stood_in{};
};

/// A plan that is kept can be run at any time, so it needs the tensors themselves.
enum class Use : uint8_t { once, kept };

Compiled compile(const Schema& schema, void* arguments, Use use, Negotiation& negotiation) {
  const Device device = device_of(schema, arguments);
  uint32_t supplied = 0;
  for (size_t i = 0; i < schema.fields.size(); ++i) {
    const Field& field = schema.fields[i];
    if (field.is_tensor() && field.kind != FieldKind::input && tensor_at(field, arguments)) supplied |= 1U << i;
  }
  const Check::Allocator allocate = [device](Tensor& described) {
    require_dtype(device, described.dtype());
    auto storage = Storage::allocate(device, TensorAccess::footprint(described));
    storage->read_only = described.is_packed();
    TensorAccess::place(described, std::move(storage));
  };
  Check(schema, arguments, device, allocate, negotiation).run();
  for (size_t i = 0; i < schema.fields.size(); ++i) {
    if ((supplied >> i & 1) != 0) check_write(schema, arguments, schema.fields[i]);
  }
  PlanBuilder builder(schema, device, negotiation);
  std::shared_ptr<void> stood_in;
  if (Recording* recording = use == Use::once ? Recording::of(device) : nullptr) {
    stood_in = recording->plan(schema, arguments, [&] { builder.lower(schema, arguments); });
  } else {
    builder.lower(schema, arguments);
  }
  return {device, builder.finish(), std::move(stood_in)};
}

/// Runs `body` so that every rank of the operator's groups hears of an error on any.
void with_all_ranks(const Schema& schema, void* arguments, const auto& body) {
  with_subject(schema.name, [&] {
    Negotiation negotiation;
    negotiation.enrol(schema, arguments);
    negotiation.conduct([&] { body(negotiation); });
  });
}

Compiled compile(const Schema& schema, void* arguments, Use use) {
  Compiled compiled;
  with_all_ranks(schema, arguments, [&](Negotiation& ranks) { compiled = compile(schema, arguments, use, ranks); });
  return compiled;
}

void note_uses(const Schema& schema, void* arguments, const StreamState& stream) {
  if (stream.is_cpu()) return;
  for (const Field& field : schema.fields) {
    for (const Tensor& tensor : tensors_of(field, arguments)) TensorAccess::storage(tensor)->note_use(stream.order);
  }
}

/// A graph takes the program if it is an rvalue, and otherwise a copy.
void submit(const Schema& schema, void* arguments, auto&& program, Device device,
            std::shared_ptr<void>&& stood_in = {}) {
  StreamState& stream = current_stream(device).state();
  note_uses(schema, arguments, stream);
  if (Recording* recording = Recording::joined_by(schema, stream))
    return recording->add(schema, arguments, std::move(stood_in), std::forward<decltype(program)>(program));
  stream.raising_faults([&] { with_subject(schema.name, [&] { stream.submit(program); }); });
}

}  // namespace

const Field& find_field(const Schema& schema, std::string_view name) {
  for (const Field& field : schema.fields) {
    if (field.name == name) return field;
  }
  fail(ErrorKind::value, "{} has no argument called '{}'", schema.name, name);
}

Device device_of_call(const Schema& schema, void* arguments) {
  return with_subject(schema.name, [&] { return device_of(schema, arguments); });
}

Plan plan_call(const Schema& schema, void* arguments) {
  auto [device, program, stood_in] = compile(schema, arguments, Use::kept);
  return Plan(std::make_shared<PlanState>(schema, schema.make(schema, arguments), device, std::move(program)));
}

void run_call(const Schema& schema, void* arguments) {
  auto [device, program, stood_in] = compile(schema, arguments, traced_calls != nullptr ? Use::kept : Use::once);
  if (traced_calls == nullptr) return submit(schema, arguments, std::move(program), device, std::move(stood_in));
  submit(schema, arguments, program, device);
  traced_calls->push_back(
      {&schema, Plan(std::make_shared<PlanState>(schema, schema.make(schema, arguments), device, program))});
}

std::vector<TracedCall> trace(const std::function<void()>& body) {
  require(traced_calls == nullptr, "this thread is already tracing its operators");
  std::vector<TracedCall> calls;
  traced_calls = &calls;
  try {
    body();
  } catch (...) {
    traced_calls = nullptr;
    throw;
  }
  traced_calls = nullptr;
  return calls;
}

void infer_call(const Schema& schema, void* arguments) {
  with_all_ranks(schema, arguments, [&](Negotiation& ranks) {
    Check(
        schema, arguments, Device::cpu(), [](Tensor& /*described*/) {}, ranks)
        .run();
  });
}

void withdraw_call(const Schema& schema, void* arguments, const std::exception& reason) noexcept {
  try {
    Negotiation negotiation;
    negotiation.enrol(schema, arguments);
    negotiation.report_error(reason);
  } catch (const std::exception&) {
    return;  // There are no ranks to tell.
  }
}

size_t Plan::workspace_bytes() const {
  // The slack lets the caller pass memory of any alignment.
  const size_t bytes = state_->program.workspace_bytes;
  return bytes == 0 ? 0 : bytes + kWorkspaceAlignment;
}

Device Plan::device() const { return state_->device; }

Tensor Plan::tensor(std::string_view name) const {
  const Field& field = find_field(state_->schema, name);
  require(field.is_tensor(), "{}: {} is not a tensor", state_->schema.name, name);
  return tensor_at(field, state_->arguments.get());
}

void Plan::run(void* workspace, size_t bytes, const Stream& stream) const {
  const std::string_view name = state_->schema.name;
  if (workspace == nullptr) bytes = 0;
  require(bytes >= workspace_bytes(), "{}: the workspace has {} bytes, expected {}", name, bytes, workspace_bytes());
  if (stream.device() != device()) {
    fail(ErrorKind::value, "{}: the plan is for {}, but the stream is on {}", name, device().id(),
         stream.device().id());
  }
  note_uses(state_->schema, state_->arguments.get(), stream.state());
  if (Recording* recording = Recording::joined_by(state_->schema, stream.state()))
    return recording->add(state_->schema, state_->arguments.get(), nullptr, state_->program);
  const std::lock_guard lock(state_->mutex);
  stream.state().raising_faults([&] { stream.state().submit(state_->program, workspace); });
}

void Plan::run() const {
  const std::lock_guard lock(state_->mutex);
  submit(state_->schema, state_->arguments.get(), state_->program, state_->device);
}

void Plan::rebind(std::span<const Binding> bindings) {
  const Schema& schema = state_->schema;
  const std::shared_ptr<void> arguments = schema.make(schema, state_->arguments.get());
  for (const auto& [name, next] : bindings) {
    const Tensor planned = tensor(name);
    require(planned && next, "{}: {} cannot be added to a plan or removed from it", schema.name, name);
    require(same_layout(planned, next) && next.device() == device(),
            "{}: {} is {} {} with byte strides {} on {}, but was planned as {} {} with byte strides {} on {}",
            schema.name, name, next.dtype(), next.shape(), next.byte_strides(), next.device().id(), planned.dtype(),
            planned.shape(), planned.byte_strides(), device().id());
    tensor_at(find_field(schema, name), arguments.get()) = next;
  }
  // Planning afresh checks aliasing, and picks kernels that suit the new addresses.
  Plan rebound = plan_call(schema, arguments.get());
  require(rebound.workspace_bytes() <= workspace_bytes(),
          "{}: the new tensors are less well aligned and need {} bytes of workspace, not {}: plan again", schema.name,
          rebound.workspace_bytes(), workspace_bytes());
  *this = std::move(rebound);
}

}  // namespace frit
