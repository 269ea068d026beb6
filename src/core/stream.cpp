#include "frit/stream.hpp"

#include <utility>

#include "core/fail.hpp"
#include "core/fault.hpp"
#include "core/stream_state.hpp"

namespace frit {
namespace {

/// The streams that this thread made current, the latest last.
thread_local const auto scoped_streams = std::make_shared<std::vector<Stream>>();

void report_fault(int64_t word) {
  const int64_t value = word >> kFaultBits;
  constexpr ErrorKind kKind = ErrorKind::value;
  switch (static_cast<Fault>(word & ((1 << kFaultBits) - 1))) {
    case Fault::none: return;
    case Fault::take_index: fail(kKind, "take: index {} is out of range", value);
    case Fault::embedding_id: fail(kKind, "embedding: id {} is out of range for the table", value);
    case Fault::rope_position: fail(kKind, "rope: position {} is out of range for the cos and sin tables", value);
    case Fault::cache_position: fail(kKind, "paged cache: position {} is out of range for the page table", value);
    case Fault::cache_page: fail(kKind, "paged cache: page {} is out of range for the cache", value);
    case Fault::key_length: fail(kKind, "attention: key length {} is out of range for the keys", value);
  }
}

uint64_t next_order() {
  static std::atomic<uint64_t> made = 0;
  return ++made;
}

}  // namespace

StreamState::StreamState(Device owner_device, std::optional<uintptr_t> handle)
    : device(owner_device), queue(device.runtime().make_queue(handle)), order(device.is_cpu() ? 0 : next_order()) {}

StreamState::~StreamState() {
  queue.reset();  // This waits for its work.
  if (order != 0) device.runtime().pool().share(order);
}

void StreamState::submit(const Program& program, void* workspace) {
  if (capturing()) {
    captured.steps.insert(captured.steps.end(), program.steps.begin(), program.steps.end());
    captured.workspace_bytes = std::max(captured.workspace_bytes, program.workspace_bytes);
    return;
  }
  const size_t padding = -reinterpret_cast<uintptr_t>(workspace) % kWorkspaceAlignment;
  queue->run(program.steps, program.workspace_bytes == 0 ? nullptr : static_cast<std::byte*>(workspace) + padding);
}

void StreamState::submit(const Program& program) {
  if (program.workspace_bytes == 0 || capturing()) return submit(program, nullptr);
  submit(program, Storage::allocate(device, program.workspace_bytes)->data);
}

void StreamState::refuse_while_capturing(const char* action) const {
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
  report_fault(queue->take_fault());
}

void StreamState::synchronize() {
  refuse_while_capturing("wait");
  queue->wait();
  report_fault(queue->take_fault());
}

struct GraphState {
  Stream stream;
  Program program;
  std::shared_ptr<Storage> workspace;
  std::function<void()> replay;
};

void Graph::replay() const {
  state_->stream.state().refuse_while_capturing("replay a graph");
  state_->replay();
}

Stream::Stream(Device device, std::optional<uintptr_t> handle)
    : state_(std::make_shared<StreamState>(device, handle)) {}

const Stream& DeviceRuntime::shared_stream() {
  std::call_once(stream_made_, [this] { stream_.emplace(Device(*this)); });
  return *stream_;
}

Stream Stream::current(Device device) {
  for (auto stream = scoped_streams->rbegin(); stream != scoped_streams->rend(); ++stream) {
    if (stream->device() == device) return *stream;
  }
  if (!device.is_cpu()) return device.runtime().shared_stream();
  // CPU work needs no ordering between threads, and this way each thread hears only of its own faults.
  thread_local const Stream own(device);
  return own;
}

Device Stream::device() const { return state_->device; }

uintptr_t Stream::handle() const { return state_->queue->handle(); }

void Stream::lend(const Tensor& tensor) const {
  state_->refuse_while_capturing("lend a tensor");
  if (state_->order != 0) TensorAccess::storage(tensor)->used_elsewhere = true;
}

void Stream::synchronize() const { state_->synchronize(); }

bool Stream::has_fault() const { return __atomic_load_n(state_->queue->fault_word(), __ATOMIC_RELAXED) != 0; }

void Stream::wait_for(const Stream& other) const {
  state_->refuse_while_capturing("wait for another stream");
  if (other.device() == device()) return state_->queue->wait_for(*other.state_->queue);
  other.state_->queue->wait();
}

void Stream::begin_capture() const {
  std::thread::id nobody;
  if (!state_->capturer.compare_exchange_strong(nobody, std::this_thread::get_id())) {
    fail(ErrorKind::runtime, "the stream is already capturing a graph");
  }
}

bool Stream::is_capturing() const { return state_->capturing(); }

void Stream::cancel_capture() const noexcept {
  if (!state_->capturing()) return;
  state_->captured = {};
  state_->capturer = std::thread::id();
}

Graph Stream::end_capture() const {
  if (!state_->capturing()) fail(ErrorKind::runtime, "this thread is not capturing a graph on the stream");
  Program program = std::move(state_->captured);
  cancel_capture();
  const StreamScope scope(*this);
  auto workspace = Storage::allocate(device(), program.workspace_bytes);
  auto graph = std::make_shared<GraphState>(GraphState{*this, std::move(program), std::move(workspace), {}});
  graph->replay = state_->queue->instantiate(graph->program.steps, graph->workspace->data);
  return Graph(std::move(graph));
}

Graph Stream::capture(const std::function<void()>& body) const {
  const StreamScope scope(*this);
  begin_capture();
  try {
    body();
  } catch (...) {
    cancel_capture();
    throw;
  }
  return end_capture();
}

StreamScope::StreamScope(const Stream& stream) : stream_(stream), open_(scoped_streams) { open_->push_back(stream); }

StreamScope::~StreamScope() {
  // Scopes held by coroutines need not end in the order that they began.
  const auto mine = std::find_if(open_->rbegin(), open_->rend(),
                                 [this](const Stream& stream) { return &stream.state() == &stream_.state(); });
  if (mine != open_->rend()) open_->erase(std::next(mine).base());
}

}  // namespace frit
