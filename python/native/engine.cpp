// The engine, its requests and their answers.
#include <nanobind/stl/pair.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <mutex>

#include "interrupts.hpp"
#include "prompts.hpp"

namespace frit::python {
namespace {

using Record = nb::typed<nb::dict, nb::str, nb::any>;

/// Tells an event loop which requests are ready, through a file that it can watch. So the engine never needs the GIL.
class Doorbell {
 public:
  int fileno() const { return state_->descriptor; }

  void watch(const Request& request, int64_t number) const {
    request.when_ready([state = state_, number] {
      const std::lock_guard lock(state->mutex);
      state->ready.push_back(number);
      eventfd_write(state->descriptor, 1);
    });
  }

  std::vector<int64_t> take() const {
    const std::lock_guard lock(state_->mutex);
    eventfd_t count = 0;
    eventfd_read(state_->descriptor, &count);
    return std::exchange(state_->ready, {});
  }

 private:
  struct State {
    State() {
      if (descriptor < 0) throw Error(ErrorKind::io, "cannot open another file, to wait for an engine with");
    }
    State(const State&) = delete;
    State& operator=(const State&) = delete;
    ~State() { close(descriptor); }

    int descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    std::mutex mutex;
    std::vector<int64_t> ready;
  };
  std::shared_ptr<State> state_ = std::make_shared<State>();
};

std::vector<Record> tool_calls_of(const Answer& answer) {
  std::vector<Record> calls;
  for (const ToolCall& call : answer.tool_calls) {
    nb::dict function;
    function["name"] = call.name;
    function["arguments"] = call.arguments;
    nb::dict& record = calls.emplace_back();
    record["id"] = call.id;
    record["type"] = "function";
    record["function"] = function;
  }
  return calls;
}

/// A class whose members cannot be changed, and show when it is printed.
template <class T>
nb::class_<T> record_class(nb::module_& module, const char* name, const char* doc) {
  const auto describe = [](nb::handle self) {
    return nb::cast<std::string>(python_function("frit._records", "describe")(self));
  };
  return nb::class_<T>(module, name, doc).def("__repr__", describe);
}

void bind_answers(nb::module_& module) {
  record_class<Logprob>(module, "Logprob", "By the model's own logits, before penalties, temperature and constraints.")
      .def_ro("token", &Logprob::token)
      .def_ro("logprob", &Logprob::logprob)
      .def_ro("alternatives", &Logprob::alternatives,
              "The likeliest tokens in its place, best first, each with its own.");
  record_class<Usage>(module, "Usage", "What an answer took.")
      .def_ro("prompt_tokens", &Usage::prompt_tokens)
      .def_ro("cached_tokens", &Usage::cached_tokens, "Those of the prompt that were in the cache already.")
      .def_ro("generated_tokens", &Usage::generated_tokens, "An end token counts.")
      .def_ro("prompt_seconds", &Usage::prompt_seconds)
      .def_ro("decode_seconds", &Usage::decode_seconds);
  record_class<Answer>(module, "Answer", "An answer, or the part of it that is new.")
      .def_ro("text", &Answer::text)
      .def_ro("reasoning", &Answer::reasoning)
      .def_prop_ro("tool_calls", tool_calls_of, "In OpenAI's form, as a message takes them.")
      .def_ro("tokens", &Answer::tokens, "Without the end token.")
      .def_ro("logprobs", &Answer::logprobs, "One for each of `tokens`, if they were asked for.")
      .def_ro("prompt_logprobs", &Answer::prompt_logprobs, "Likewise for the prompt's tokens, but its first.")
      .def_prop_ro(
          "finish", [](const Answer& self) { return name(self.finish); },
          "end_of_text, max_tokens, stop_string, context_full or cancelled. Before the end, not_yet.")
      .def_ro("stop", &Answer::stop, "The stop string that ended it, if one did.")
      .def_ro("usage", &Answer::usage);
  record_class<EngineStats>(module, "EngineStats", "Answers and pages now, and totals of steps and tokens.")
      .def_ro("running", &EngineStats::running)
      .def_ro("waiting", &EngineStats::waiting)
      .def_ro("pages", &EngineStats::pages)
      .def_ro("most_pages", &EngineStats::most_pages)
      .def_ro("used_pages", &EngineStats::used_pages)
      .def_ro("cache_bytes", &EngineStats::cache_bytes)
      .def_ro("steps", &EngineStats::steps)
      .def_ro("prompt_tokens", &EngineStats::prompt_tokens)
      .def_ro("cached_tokens", &EngineStats::cached_tokens)
      .def_ro("generated_tokens", &EngineStats::generated_tokens)
      .def_ro("drafted_tokens", &EngineStats::drafted_tokens)
      .def_ro("accepted_tokens", &EngineStats::accepted_tokens)
      .def_ro("preemptions", &EngineStats::preemptions);
}

std::string next_text(const Request& request) {
  const Progress check = interruptible();
  check("", 0, 0);  // A loop in C, such as that of str.join, would not.
  while (std::optional<Answer> part = request.next(check)) {
    if (!part->text.empty()) return std::move(part->text);
  }
  throw nb::stop_iteration();
}

void bind_requests(nb::module_& module) {
  nb::class_<Request>(module, "Request", "An answer under way, and an iterator of its text. Dropping it cancels it.")
      .def("__iter__", [](const Request& self) { return self; })
      .def("__next__", next_text, WithoutGil())
      .def("__aiter__", [](const Request& self) { return self; })
      .def(
          "__anext__",
          [](const Request& self) { return python_function("frit._asynchronous", "next_text")(Request(self)); },
          nb::sig("def __anext__(self) -> collections.abc.Awaitable[str]"))
      .def(
          "next_part", [](const Request& self) { return self.next(interruptible()); }, WithoutGil(),
          "Wait for more of the answer, and give all that is new. After the end, None.")
      .def(
          "result", [](const Request& self) { return self.result(interruptible()); }, WithoutGil(),
          "Wait for the end, and give the whole answer.")
      .def("cancel", &Request::cancel, WithoutGil(), "End all of its answers, which keep what they have.")
      .def_prop_ro("is_ready", &Request::is_ready, "Whether `next_part` would return at once.")
      .def_prop_ro("choices", &Request::choices, "Each of the `n` answers. The request itself stands for the first.")
      .def_prop_ro("engine", &Request::engine);
  nb::class_<Doorbell>(module, "Doorbell")
      .def(nb::init<>())
      .def("fileno", &Doorbell::fileno)
      .def("watch", &Doorbell::watch)
      .def("take", &Doorbell::take);
}

Request submit(Engine& engine, const PromptOrIds& given, GenerateOptions options, int64_t n,
               std::optional<int64_t> logprobs, bool prompt_logprobs, std::string cache_scope) {
  const Prompt prompt = to_prompt(given);
  std::tie(options.n, options.logprobs, options.prompt_logprobs) = std::tie(n, logprobs, prompt_logprobs);
  options.cache_scope = std::move(cache_scope);
  const ReleasedGil released;
  return engine.submit(prompt, options);
}

}  // namespace

void bind_engine(nb::module_& module) {
  bind_answers(module);
  bind_requests(module);
  const auto create = [](Engine* self, const Model& model, std::optional<int64_t> context,
                         std::optional<int64_t> cache_bytes, const DraftLike& draft, bool reproducible,
                         std::optional<DTypeLike> cache_dtype, int64_t step_tokens, bool background) {
    new (self)
        Engine(model, {context, cache_bytes, cache_dtype, to_draft(draft), reproducible, step_tokens, background});
  };
  nb::class_<Engine> engine(module, "Engine",
                            "Generates any number of answers together, from one KV cache. Threads may share it.");
  engine
      .def("__init__", create, "model"_a, "context"_a = nb::none(), "cache_bytes"_a = nb::none(),
           "draft"_a = nb::none(), "reproducible"_a = false, nb::kw_only(), "cache_dtype"_a = nb::none(),
           "step_tokens"_a = EngineOptions().step_tokens, "background"_a = true,
           "`draft` is \"lookup\" or a smaller model. Unless it works in the `background`, it does so only in `step`, "
           "and "
           "while a request is waited for.")
      .def(
          "step", [](const Engine& self) { return self.step(interruptible()); }, WithoutGil(),
          "For an engine without a thread: make one step. False if there is nothing to do.")
      .def_prop_ro("context", &Engine::context)
      .def_prop_ro("has_thread", &Engine::has_thread)
      .def_prop_ro("stats", &Engine::stats);
  bind_generate(
      engine, "submit", submit, "n"_a = 1, "logprobs"_a = nb::none(), "prompt_logprobs"_a = false, "cache_scope"_a = "",
      "Start on a text, a list of messages or a list of tokens, and return at once. `logprobs` is the number of "
      "alternatives that come with each token's.");
}

}  // namespace frit::python
