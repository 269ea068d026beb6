#include "llm/c_api/options.hpp"

namespace frit::c {
namespace {

std::optional<std::string> unless_null(const char* text) {
  return text != nullptr ? std::optional<std::string>(text) : std::nullopt;
}

}  // namespace

GenerateOptions generate_options(const frit_generate_options* given) {
  const frit_generate_options c = options_from_c(given);
  GenerateOptions options{.max_tokens = unless_zero(c.max_tokens),
                          .sampling = {.temperature = c.temperature,
                                       .top_k = c.top_k,
                                       .top_p = c.top_p != 0 ? c.top_p : 1,
                                       .min_p = c.min_p,
                                       .repetition_penalty = c.repetition_penalty != 0 ? c.repetition_penalty : 1,
                                       .seed = c.has_seed ? c.seed : unless_zero(c.seed),
                                       .presence_penalty = c.presence_penalty,
                                       .frequency_penalty = c.frequency_penalty},
                          .chat_format = text_or_empty(c.chat_format),
                          .chat_template = text_or_empty(c.chat_template),
                          .tools = text_or_empty(c.tools),
                          .template_args = text_or_empty(c.template_args),
                          .tool_choice = text_or_empty(c.tool_choice),
                          .json_schema = unless_null(c.json_schema),
                          .regex = unless_null(c.regex),
                          .grammar = unless_null(c.grammar),
                          .n = c.n != 0 ? c.n : 1,
                          .logprobs = c.logprobs ? c.alternatives : unless_zero(c.alternatives),
                          .prompt_logprobs = c.prompt_logprobs,
                          .context = unless_zero(c.context),
                          .ignore_end_tokens = c.ignore_end_tokens,
                          .cache_scope = text_or_empty(c.cache_scope)};
  for (const auto& [token, bias] : span_of(c.logit_bias, c.logit_bias_count, "logit_bias"))
    options.sampling.logit_bias.emplace_back(token, bias);
  for (const char* text : span_of(c.stop, c.stop_count, "stop"))
    options.stop.emplace_back(text_of(text, "a stop text"));
  return options;
}

}  // namespace frit::c
