#include "frit/graph.hpp"

#include "core/fail.hpp"
#include "core/graph/graph_state.hpp"

namespace frit {

GraphState::GraphState(const Stream& on, Captured captured)
    : stream(on),
      lowered(std::move(captured), on.device()),
      temporaries(lowered.place_temporaries(on.device())),
      workspace(Storage::allocate(on.device(), lowered.program.workspace_bytes)),
      seeds(on.device(), lowered.program.steps.size()) {
  seeds.serve([this] { replay = instantiate(stream.state(), lowered.program, workspace->data); });
}

const GraphState& GraphState::of(const Graph& graph) { return *graph.state_; }

std::vector<std::string> launches(const Graph& graph) { return GraphState::of(graph).lowered.launches; }

void Graph::replay() const {
  StreamState& stream = state_->stream.state();
  stream.refuse_while_capturing("replay a graph");
  const std::lock_guard lock(state_->mutex);
  state_->seeds.redraw(*stream.queue);
  stream.raising_faults(state_->replay);
}

void Stream::begin_capture() const { Recording::begin(*state_, Recording::Kind::graph); }

bool Stream::is_capturing() const { return state_->capturing(); }

void Stream::cancel_capture() const noexcept {
  if (Recording::is_in_function()) return;
  if (Recording* recording = Recording::of(*state_)) recording->cancel();
}

Graph Stream::end_capture() const {
  Recording* recording = Recording::is_in_function() ? nullptr : Recording::of(*state_);
  if (recording == nullptr) fail(ErrorKind::runtime, "this thread is not capturing a graph on the stream");
  Captured captured = recording->end();
  const StreamScope scope(*this);
  return Graph(std::make_shared<GraphState>(*this, std::move(captured)));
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

}  // namespace frit
