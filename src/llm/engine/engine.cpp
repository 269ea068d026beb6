#include "core/fail.hpp"
#include "llm/engine/worker.hpp"

namespace frit {

/// Engines and their requests hold this, and the thread does not.
struct EngineState {
  EngineState(const Model& model, const EngineOptions& options)
      : worker(std::make_shared<llm::Worker>(model, options)) {}
  EngineState(const EngineState&) = delete;
  EngineState& operator=(const EngineState&) = delete;
  ~EngineState() {
    // A forked child has neither the thread nor, perhaps, the locks.
    if (worker->is_in_forked_child()) {
      new (&worker) std::shared_ptr<llm::Worker>;
    } else {
      worker->close();
    }
  }

  std::shared_ptr<llm::Worker> worker;
};

struct RequestState {
  RequestState(std::shared_ptr<EngineState> owner, std::vector<Token> tokens)
      : engine(std::move(owner)), prompt(std::move(tokens)) {}
  RequestState(const RequestState&) = delete;
  RequestState& operator=(const RequestState&) = delete;
  ~RequestState() { cancel(); }

  void cancel() const {
    if (engine->worker->is_in_forked_child() || std::ranges::all_of(channels, &llm::Channel::has_ended)) return;
    for (const auto& channel : channels) channel->cancel();
    engine->worker->sweep_soon();
  }

  std::shared_ptr<EngineState> engine;
  std::vector<Token> prompt;
  std::vector<std::shared_ptr<llm::Channel>> channels;
};

std::string_view name(Finish finish) {
  constexpr std::array kNames{"not_yet", "end_of_text", "max_tokens", "stop_string", "context_full", "cancelled"};
  return kNames.at(static_cast<size_t>(finish));
}

std::optional<Answer> Request::next(const Progress& progress) const {
  for (llm::Channel& channel = *state_->channels[choice_];;) {
    state_->engine->worker->await(channel, /*for_end=*/false, progress);
    // Another reader may have been quicker.
    const bool had_ended = channel.has_ended();
    if (std::optional<Answer> part = channel.take(); part || had_ended) return part;
  }
}

Answer Request::result(const Progress& progress) const {
  state_->engine->worker->await(*state_->channels[choice_], /*for_end=*/true, progress);
  return state_->channels[choice_]->whole();
}

bool Request::is_ready() const { return state_->channels[choice_]->is_ready(); }

void Request::when_ready(std::function<void()> callback) const {
  require(static_cast<bool>(callback), "there is no function to call");
  state_->channels[choice_]->when_ready(std::move(callback));
}

void Request::cancel() const { state_->cancel(); }

std::vector<Request> Request::choices() const {
  std::vector<Request> all;
  while (all.size() < state_->channels.size()) all.push_back({state_, all.size()});
  return all;
}

const std::vector<Token>& Request::prompt_tokens() const { return state_->prompt; }

Engine Request::engine() const { return Engine(state_->engine); }

Engine::Engine(const Model& model, const EngineOptions& options)
    : state_(std::make_shared<EngineState>(model, options)) {}

Request Engine::submit(const Prompt& prompt, const GenerateOptions& options) const {
  const llm::EncodedPrompt encoded = llm::encode_prompt(model(), prompt, options);
  const auto jobs = llm::Job::make(model(), encoded, options, {.context = context(), .parses = true});
  const auto request = std::make_shared<RequestState>(state_, encoded.tokens);
  for (const auto& job : jobs) request->channels.push_back(job->channel);
  state_->worker->add(jobs);
  return {request, 0};
}

bool Engine::step(const Progress& progress) const {
  require(!has_thread(), "the engine has a thread of its own, which makes its steps");
  return state_->worker->step(progress);
}

const Model& Engine::model() const { return state_->worker->model; }

int64_t Engine::context() const { return state_->worker->context; }

bool Engine::has_thread() const { return state_->worker->has_thread; }

EngineStats Engine::stats() const { return state_->worker->stats(); }

}  // namespace frit
