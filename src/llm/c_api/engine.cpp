// The C functions of engine.h.
#include <deque>

#include "frit/engine.h"
#include "frit/engine.hpp"
#include "llm/c_api/options.hpp"

using namespace frit;
using namespace frit::c;

struct frit_engine {
  Engine engine;
};

struct frit_request {
  /// Keeps the answer, and gives C's view of it.
  const frit_answer* show(Answer given) {
    answer = std::move(given);
    calls.clear();
    lists.clear();
    for (const ToolCall& call : answer.tool_calls)
      calls.push_back({call.id.c_str(), call.name.c_str(), call.arguments.c_str()});
    view = {.text = answer.text.c_str(),
            .text_bytes = answer.text.size(),
            .reasoning = answer.reasoning.c_str(),
            .reasoning_bytes = answer.reasoning.size(),
            .tool_calls = calls.data(),
            .tool_call_count = calls.size(),
            .tokens = answer.tokens.data(),
            .token_count = answer.tokens.size(),
            .logprobs = list_of(answer.logprobs),
            .logprob_count = answer.logprobs.size(),
            .prompt_logprobs = list_of(answer.prompt_logprobs),
            .prompt_logprob_count = answer.prompt_logprobs.size(),
            .finish = static_cast<int32_t>(answer.finish),
            .prompt_tokens = answer.usage.prompt_tokens,
            .cached_tokens = answer.usage.cached_tokens,
            .generated_tokens = answer.usage.generated_tokens};
    return &view;
  }

  const frit_logprob* list_of(const std::vector<Logprob>& logprobs) {
    std::vector<frit_logprob>& list = lists.emplace_back();
    for (const Logprob& each : logprobs) {
      std::vector<frit_logprob>& alternatives = lists.emplace_back();
      for (const auto& [token, logprob] : each.alternatives) alternatives.push_back({token, logprob, nullptr, 0});
      list.push_back({each.token, each.logprob, alternatives.data(), alternatives.size()});
    }
    return list.data();
  }

  Request request;
  Answer answer{};
  std::vector<frit_tool_call> calls{};
  std::deque<std::vector<frit_logprob>> lists{};
  frit_answer view{};
};

namespace {

frit_status submit(frit_engine* engine, const frit_generate_options* options, frit_request** request,
                   const std::function<Prompt()>& prompt) {
  return made(request, "request",
              [&] { return required(engine, "engine").engine.submit(prompt(), generate_options(options)); });
}

}  // namespace

frit_status frit_engine_create(const frit_model* model, const frit_engine_options* options, frit_engine** engine) {
  return made(engine, "engine", [&] {
    const frit_engine_options c = options_from_c(options);
    require(c.draft_model == nullptr || !c.lookup, "drafts come from draft_model or by lookup, and not both");
    EngineOptions chosen{unless_zero(c.context), unless_zero(c.cache_bytes), dtype_named(c.cache_dtype)};
    if (c.lookup) chosen.draft = Draft::lookup();
    if (c.draft_model != nullptr) chosen.draft = Draft{c.draft_model->model};
    chosen.reproducible = c.reproducible;
    if (c.step_tokens != 0) chosen.step_tokens = c.step_tokens;
    return Engine(required(model, "model").model, chosen);
  });
}

frit_status frit_engine_submit(frit_engine* engine, const char* prompt, const frit_generate_options* options,
                               frit_request** request) {
  return submit(engine, options, request, [&] { return std::string(text_of(prompt, "prompt")); });
}

frit_status frit_engine_submit_chat_json(frit_engine* engine, const char* messages,
                                         const frit_generate_options* options, frit_request** request) {
  return submit(engine, options, request, [&] { return parse_messages(text_of(messages, "messages")); });
}

frit_status frit_engine_submit_tokens(frit_engine* engine, const frit_token* ids, size_t count,
                                      const frit_generate_options* options, frit_request** request) {
  return submit(engine, options, request, [&] {
    const std::span<const Token> tokens = span_of(ids, count, "ids");
    return std::vector(tokens.begin(), tokens.end());
  });
}

void frit_engine_destroy(frit_engine* engine) { delete engine; }

frit_status frit_request_next(frit_request* request, const frit_answer** part) {
  return made(part, "part", [&] {
    std::optional<Answer> next = required(request, "request").request.next();
    return next ? request->show(*std::move(next)) : nullptr;
  });
}

frit_status frit_request_result(frit_request* request, const frit_answer** answer) {
  return made(answer, "answer", [&] {
    frit_request& own = required(request, "request");
    return own.show(own.request.result());
  });
}

frit_status frit_request_choice(const frit_request* request, size_t number, frit_request** choice) {
  return made(choice, "choice", [&] {
    const std::vector<Request> all = required(request, "request").request.choices();
    require(number < all.size(), "choice {} is out of range for a request of {}", number, all.size());
    return all[number];
  });
}

frit_status frit_request_cancel(const frit_request* request) {
  return guarded([&] { required(request, "request").request.cancel(); });
}

void frit_request_destroy(frit_request* request) { delete request; }
