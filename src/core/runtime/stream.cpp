#include "frit/stream.hpp"

#include <utility>

#include "core/fail.hpp"
#include "core/graph/graph_state.hpp"
#include "core/ranks/host_messages.hpp"
#include "core/runtime/stream_state.hpp"

namespace frit {
namespace {

/// The streams that this thread made current, the latest last.
thread_local const auto scoped_streams = std::make_shared<std::vector<Stream>>();

bool inherits_fault(StreamState& stream) {
  DeviceRuntime& device = stream.device.runtime();
  return device.inherited_fault != 0 && &device.shared_stream().state() == &stream;
}

/// After a wait. A call on the CPU has raised its own fault by then.
void report_fault(StreamState& stream) {
  if (stream.is_cpu()) return;
  int64_t word = stream.queue->take_fault();
  if (word == 0 && inherits_fault(stream)) word = stream.device.runtime().inherited_fault.exchange(0);
  if (word != 0) raise_fault(word);
}

uint64_t next_order() {
  static std::atomic<uint64_t> made = 0;
  return ++made;
}

/// Calls `on_device` for each stretch of steps that a queue runs, and `on_host` for each step between them.
void for_each_stretch(const Program& program, const auto& on_device, const auto& on_host) {
  const std::span steps(program.steps);
  size_t first = 0;
  for (const size_t place : program.host_steps) {
    if (place > first) on_device(steps.subspan(first, place - first));
    on_host(steps[place]);
    first = place + 1;
  }
  if (first < steps.size()) on_device(steps.subspan(first));
}

/// Steps on the host may allocate for this stream, and may leave messages under way if they fail.
void with_host_steps(StreamState& stream, const auto& body) {
  const StreamScope scope{Stream(stream.shared_from_this())};
  try {
    body();
  } catch (const std::exception& error) {
    cancel_messages(error.what());
    throw;
  }
}

}  // namespace

std::function<void()> instantiate(StreamState& stream, const Program& program, std::byte* workspace) {
  Queue& queue = *stream.queue;
  if (program.host_steps.empty()) return queue.instantiate(program.steps, workspace);
  std::vector<std::function<void()>> parts;
  for_each_stretch(
      program, [&](std::span<const PlannedStep> steps) { parts.push_back(queue.instantiate(steps, workspace)); },
      [&](const PlannedStep& step) { parts.emplace_back([&step, &queue, workspace] { step(queue, workspace); }); });
  return [&stream, parts = std::move(parts)] {
    with_host_steps(stream, [&] {
      for (const auto& part : parts) part();
    });
  };
}

void* Queue::launch_stream() const { fail(ErrorKind::runtime, "only a CUDA kernel has a stream to launch on"); }

void Queue::run_tasks(int64_t /*count*/, void (* /*task*/)(void*, int64_t), void* /*state*/) {
  fail(ErrorKind::runtime, "only a CPU kernel has threads to run tasks on");
}

void Queue::dispatch(const ShaderLaunch& /*launch*/) {
  fail(ErrorKind::runtime, "only a Vulkan kernel can dispatch a shader");
}

StreamState::StreamState(Device owner_device, std::optional<uintptr_t> handle)
    : device(owner_device), queue(device.runtime().make_queue(handle)), order(device.is_cpu() ? 0 : next_order()) {}

StreamState::~StreamState() {
  if (is_cpu()) return;
  DeviceRuntime& runtime = device.runtime();
  if (creator == getpid()) {
    runtime.wait_until_idle();
    int64_t none = 0;
    runtime.inherited_fault.compare_exchange_strong(none, queue->take_fault());
  }
  queue.reset();
  runtime.pool().share(order);
}

void StreamState::submit(const Program& program, void* workspace) {
  const size_t padding = -reinterpret_cast<uintptr_t>(workspace) % kWorkspaceAlignment;
  run(program, program.workspace_bytes == 0 ? nullptr : static_cast<std::byte*>(workspace) + padding);
}

void StreamState::run(const Program& program, std::byte* workspace) {
  if (program.host_steps.empty()) return queue->run(program.steps, workspace);
  with_host_steps(*this, [&] {
    for_each_stretch(
        program, [&](std::span<const PlannedStep> steps) { queue->run(steps, workspace); },
        [&](const PlannedStep& step) { step(*queue, workspace); });
  });
}

void StreamState::submit(const Program& program) {
  if (program.workspace_bytes == 0) return submit(program, nullptr);
  submit(program, Storage::allocate(device, program.workspace_bytes)->data);
}

void StreamState::refuse_while_capturing(const char* action) const {
  if (Recording::is_in_function()) {
    fail(ErrorKind::runtime,
         "cannot {} in a compiled function, whose own code runs only once: choose with `where` instead of "
         "branching on values, and move transfers out of the function",
         action);
  }
  if (capturing()) fail(ErrorKind::runtime, "cannot {} while the stream is capturing a graph", action);
}

void StreamState::upload(const Tensor& contiguous, const void* host) {
  refuse_while_capturing("copy from the host");
  TensorAccess::storage(contiguous)->note_use(order);
  if (contiguous.bytes() > 0) queue->upload(contiguous.data(), host, contiguous.bytes());
}

void StreamState::download(const Tensor& contiguous, void* host) {
  refuse_while_capturing("read to the host");
  if (contiguous.bytes() == 0) return synchronize();
  queue->download(host, contiguous.data(), contiguous.bytes());
  report_fault(*this);
}

void StreamState::synchronize() {
  refuse_while_capturing("wait");
  queue->wait();
  report_fault(*this);
}

Stream::Stream(Device device, std::optional<uintptr_t> handle)
    : state_(std::make_shared<StreamState>(device, handle)) {}

const Stream& DeviceRuntime::shared_stream() {
  if (has_stream_) return *stream_;
  std::call_once(stream_made_, [this] { stream_.emplace(Device(*this)); });
  has_stream_ = true;
  return *stream_;
}

const Stream& current_stream(Device device) {
  const std::vector<Stream>& scoped = *scoped_streams;
  for (auto stream = scoped.rbegin(); stream != scoped.rend(); ++stream) {
    if (stream->device() == device) return *stream;
  }
  if (!device.is_cpu()) return device.runtime().shared_stream();
  // Threads that shared a CPU stream would wait for each other.
  thread_local const Stream own(device);
  return own;
}

Stream Stream::current(Device device) { return current_stream(device); }

Device Stream::device() const { return state_->device; }

uintptr_t Stream::handle() const { return state_->queue->handle(); }

void Stream::lend(const Tensor& tensor) const {
  state_->refuse_while_capturing("lend a tensor");
  if (!state_->is_cpu()) TensorAccess::storage(tensor)->used_elsewhere = true;
}

void Stream::synchronize() const { state_->synchronize(); }

bool Stream::has_fault() const {
  if (state_->is_cpu()) return false;
  return __atomic_load_n(state_->queue->fault_word(), __ATOMIC_RELAXED) != 0 || inherits_fault(*state_);
}

void Stream::wait_for(const Stream& other) const {
  state_->refuse_while_capturing("wait for another stream");
  if (other.device() == device()) return state_->queue->wait_for(*other.state_->queue);
  other.state_->queue->wait();
}

StreamScope::StreamScope(const Stream& stream) : stream_(stream), open_(scoped_streams) { open_->push_back(stream); }

StreamScope::~StreamScope() {
  // Scopes held by coroutines need not end in the order that they began.
  const auto mine = std::find_if(open_->rbegin(), open_->rend(),
                                 [this](const Stream& stream) { return &stream.state() == &stream_.state(); });
  if (mine != open_->rend()) open_->erase(std::next(mine).base());
}

}  // namespace frit
