#include "core/graph/recording.hpp"

#include <list>
#include <utility>

#include "core/graph/array_step.hpp"

namespace frit {
namespace {

thread_local std::list<Recording> open_recordings;
/// Every operator asks, and this is quicker to reach than the list.
thread_local bool has_open_recordings = false;
thread_local bool plans_for_graph = false;

/// Puts a call's own tensors back when its planning ends, in whatever way.
class Substitution {
 public:
  Substitution() : outer_(std::exchange(plans_for_graph, true)) {}
  ~Substitution() {
    plans_for_graph = outer_;
    for (auto& [tensor, place] : own_) TensorAccess::place(*tensor, std::move(place.storage), place.offset);
  }
  Substitution(const Substitution&) = delete;
  Substitution& operator=(const Substitution&) = delete;

  void replace(Tensor& tensor, std::shared_ptr<Storage> stand_in) {
    own_.emplace_back(&tensor, TensorAccess::place_of(tensor));
    TensorAccess::place(tensor, std::move(stand_in), TensorAccess::offset(tensor));
  }

 private:
  bool outer_;
  std::vector<std::pair<Tensor*, Place>> own_;
};

std::shared_ptr<Storage> stand_in_for(const Storage& storage) {
  auto stand_in = std::make_shared<Storage>(storage.device);
  stand_in->data = storage.data;
  stand_in->read_only = storage.read_only;
  return stand_in;
}

}  // namespace

bool describes_steps() { return plans_for_graph; }

Recording& Recording::begin(StreamState& stream, Kind kind) {
  if (is_in_function()) fail(ErrorKind::runtime, "cannot capture a graph inside a compiled function");
  std::erase_if(open_recordings, [](const Recording& each) { return each.stream_.expired(); });
  std::list<Recording> begun;
  begun.emplace_back(stream, kind);
  std::thread::id nobody;
  if (!stream.capturer.compare_exchange_strong(nobody, std::this_thread::get_id())) {
    fail(ErrorKind::runtime, "the stream is already capturing a graph");
  }
  open_recordings.splice(open_recordings.end(), begun);
  has_open_recordings = true;
  return open_recordings.back();
}

Recording* Recording::of(const StreamState& stream) {
  if (!has_open_recordings) return nullptr;
  const auto found =
      std::ranges::find(open_recordings, &stream, [](const Recording& each) { return each.stream_.lock().get(); });
  return found != open_recordings.end() ? &*found : nullptr;
}

Recording* Recording::of(Device device) { return has_open_recordings ? of(current_stream(device).state()) : nullptr; }

bool Recording::is_in_function() {
  return has_open_recordings && !open_recordings.empty() && open_recordings.back().kind_ == Kind::function;
}

void Recording::cancel() noexcept {
  if (const std::shared_ptr<StreamState> stream = stream_.lock()) {
    stream->captured = {};
    stream->capturer = std::thread::id();
  }
  has_open_recordings = open_recordings.size() > 1;
  open_recordings.remove_if([this](const Recording& each) { return &each == this; });
}

Captured Recording::end() {
  Captured captured{std::move(nodes_), std::move(stream_.lock()->captured)};
  const auto buffers = std::move(buffers_);
  const auto constants = std::move(constants_);
  cancel();
  for (const auto& [storage, buffer] : buffers) {
    if (buffer.stand_in == nullptr) continue;
    if (std::shared_ptr<Storage> held = storage.lock()) {
      captured.kept.push_back(std::move(held));
    } else {
      captured.temporaries.emplace(buffer.stand_in.get(), buffer);
    }
  }
  return captured;
}

Recording* Recording::joined_by(const Schema& schema, const StreamState& stream) {
  Recording* recording = of(stream);
  if (is_in_function() && recording != &open_recordings.back()) {
    fail(ErrorKind::runtime,
         "{}: it goes to a stream on {}, but a compiled function runs on the current stream of its arguments' device, "
         "which is {}",
         schema.name, stream.device.id(), open_recordings.back().device_.id());
  }
  return recording;
}

void Recording::add(const Schema& schema, void* arguments, std::shared_ptr<void> stood_in, Program program) {
  if (stood_in == nullptr && kind_ == Kind::function)
    fail(ErrorKind::runtime, "{}: a compiled function cannot run a plan, whose tensors are fixed", schema.name);
  Program& captured = stream_.lock()->captured;
  const size_t first = captured.steps.size();
  std::ranges::move(program.steps, std::back_inserter(captured.steps));
  for (const size_t place : program.host_steps) captured.host_steps.push_back(first + place);
  nodes_.push_back({&schema, stood_in != nullptr ? std::move(stood_in) : schema.make(schema, arguments), first,
                    program.steps.size(), program.workspace_bytes});
}

std::shared_ptr<void> Recording::plan(const Schema& schema, void* arguments, const std::function<void()>& planner) {
  Substitution substitution;
  for (const Field& field : schema.fields) {
    const bool is_input = field.kind == FieldKind::input || field.kind == FieldKind::inputs;
    for (const Tensor& tensor : tensors_of(field, arguments)) {
      const std::shared_ptr<Storage> storage = TensorAccess::place_of(tensor).storage;
      const auto tracked = buffers_.find(storage);
      if (tracked == buffers_.end()) {
        if (kind_ == Kind::function && storage != nullptr && !storage->number)
          substitution.replace(const_cast<Tensor&>(tensor), find(storage));
      } else if (is_input && tracked->second.stand_in == nullptr && kind_ == Kind::graph) {
        // No call has written it, so it was filled in some other way, and must keep its contents.
        buffers_.erase(tracked);
      } else {
        substitution.replace(const_cast<Tensor&>(tensor), stand_in(tracked->second, storage));
      }
    }
  }
  planner();
  return schema.make(schema, arguments);
}

const std::shared_ptr<Storage>& Recording::stand_in(Buffer& buffer, const std::shared_ptr<Storage>& storage) {
  if (buffer.stand_in != nullptr) return buffer.stand_in;
  // Kernels read a packed weight ahead of their turn, so one that is made here must not share a temporary's memory.
  if (storage->read_only) constants_.push_back(storage);
  return buffer.stand_in = stand_in_for(*storage);
}

const std::shared_ptr<Storage>& Recording::find(const std::shared_ptr<Storage>& storage) {
  Found& found = found_[storage.get()];
  if (found.storage == nullptr) found = {storage, stand_in_for(*storage)};
  return found.stand_in;
}

void Recording::track(const std::shared_ptr<Storage>& storage, size_t bytes) {
  buffers_.emplace(storage, Buffer{nullptr, bytes});
}

Buffer Recording::release(const std::shared_ptr<Storage>& storage) {
  const auto tracked = buffers_.find(storage);
  if (tracked == buffers_.end()) return {};
  stand_in(tracked->second, storage);
  return std::move(buffers_.extract(tracked).mapped());
}

}  // namespace frit
