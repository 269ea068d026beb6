// POST /v1/completions
#include "server/api/choices.hpp"

namespace frit::server {
namespace {

int64_t count_characters(std::string_view utf8) {
  return std::count_if(utf8.begin(), utf8.end(), [](char byte) { return (byte & 0xC0) != 0x80; });
}

/// Evaluation harnesses ask for one token after an echoed prompt, and drop the last log-probability unseen. So that one
/// must be there even for an end token, which the engine scores only if it takes it for an ordinary token.
bool must_score_end_token(const GenerateOptions& options) {
  return options.prompt_logprobs && options.max_tokens == 1 && !options.ignore_end_tokens && !options.regex &&
         !options.grammar;
}

class CompletionWriter final : public ChoiceWriter {
 public:
  /// A token among `ends` has no text, and ends its answer.
  CompletionWriter(const Task& task, bool echoes, std::vector<Token> ends)
      : ChoiceWriter(task, {"cmpl-", "text_completion", "text_completion"}),
        model_(task.served.model),
        prompts_(task.prompts),
        answers_per_prompt_(task.options.n),
        echoes_(echoes),
        has_logprobs_(task.options.logprobs.has_value()),
        ends_(std::move(ends)),
        places_(prompts_.size() * answers_per_prompt_) {}

 private:
  struct Place {
    bool has_begun = false;
    /// The characters of the prompt and of the answer before the next token.
    int64_t offset = 0;
  };

  Json chunk_choice(size_t index, const Request& request, const Answer& part) override {
    Place& place = places_[index];
    Json logprobs;
    if (has_logprobs_) {
      for (const char* key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"}) logprobs[key] = Json::array();
    }
    std::string text;
    if (!std::exchange(place.has_begun, true) && (echoes_ || has_logprobs_)) text = begin(index, request, logprobs);
    for (const auto* list : {&part.prompt_logprobs, &part.logprobs}) {
      for (const Logprob& each : *list) add_token(logprobs, place, each.token, &each);
    }
    const bool is_end = !part.tokens.empty() && std::find(ends_.begin(), ends_.end(), part.tokens[0]) != ends_.end();
    if (!is_end) text += part.text;
    const Json reason = finish_reason(is_end ? Finish::end_of_text : part.finish);
    if (text.empty() && !has_logprobs_ && reason.is_null()) return nullptr;
    return {{"index", index}, {"text", text}, {"logprobs", std::move(logprobs)}, {"finish_reason", reason}};
  }

  /// Gives the text to echo.
  std::string begin(size_t index, const Request& request, Json& logprobs) {
    const std::vector<Token>& tokens = request.prompt_tokens();
    const auto* given = std::get_if<std::string>(&prompts_[index / answers_per_prompt_]);
    std::string prompt = given != nullptr ? *given : model_.tokenizer().decode(tokens);
    Place& place = places_[index];
    place.offset = count_characters(prompt);
    if (!echoes_) return "";
    if (has_logprobs_) {
      // Counted back from the prompt's end, since a token that begins every text is not part of it.
      for (const Token token : tokens) place.offset -= count_characters(model_.tokenizer().token_bytes(token));
      add_token(logprobs, place, tokens[0], nullptr);
    }
    return prompt;
  }

  /// A prompt's first token has no score.
  void add_token(Json& logprobs, Place& place, Token token, const Logprob* score) const {
    const Tokenizer& tokenizer = model_.tokenizer();
    Json best;
    if (score != nullptr) {
      // Where tokens share a text, the likeliest stands for them.
      for (const auto& [other, logprob] : score->alternatives)
        best.emplace(token_text(tokenizer, other), finite_logprob(logprob));
      best.emplace(token_text(tokenizer, token), finite_logprob(score->logprob));
    }
    logprobs["tokens"].push_back(token_text(tokenizer, token));
    logprobs["token_logprobs"].push_back(score != nullptr ? Json(finite_logprob(score->logprob)) : Json());
    logprobs["top_logprobs"].push_back(std::move(best));
    logprobs["text_offset"].push_back(std::max<int64_t>(place.offset, 0));
    place.offset += count_characters(tokenizer.token_bytes(token));
  }

  const Model& model_;
  std::vector<Prompt> prompts_;
  size_t answers_per_prompt_;
  bool echoes_;
  bool has_logprobs_;
  std::vector<Token> ends_;
  std::vector<Place> places_;
};

}  // namespace

std::unique_ptr<Response> create_completion(const Call& call) {
  constexpr int64_t kUsualMaxTokens = 16;
  const Fields& body = call.body;
  Task task(call);
  GenerateOptions& options = task.options;
  read_choice_options(task);
  options.max_tokens = kUsualMaxTokens;
  task.read_max_tokens("max_tokens");
  for (const TextOrTokens& input : read_inputs(body, "prompt", kMostAnswers / options.n))
    std::visit([&](const auto& prompt) { task.prompts.emplace_back(prompt); }, input);
  body.allow_only("best_of", std::to_string(options.n));
  body.allow_only("suffix", R"("")");

  const bool echoes = body.flag("echo");
  options.logprobs = body.get_within<int64_t>("logprobs", 0, kMostAlternatives);
  options.prompt_logprobs = echoes && options.logprobs;
  std::vector<Token> ends;
  if (must_score_end_token(options)) {
    options.ignore_end_tokens = true;
    ends = task.served.model.tokenizer().end_tokens();
  }
  return generate(task, std::make_unique<CompletionWriter>(task, echoes, std::move(ends)));
}

}  // namespace frit::server
