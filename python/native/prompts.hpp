// Prompts, and the keywords of generation, as Python gives them.
#pragma once

#include <nanobind/stl/map.h>

#include "bindings.hpp"
#include "frit/engine.hpp"

namespace frit::python {

using Ids = std::vector<Token>;
using Text = std::optional<std::string>;
using Members = nb::typed<nb::mapping, nb::str, nb::any>;
using Objects = nb::typed<nb::sequence, Members>;
using PromptLike = std::variant<nb::str, Objects>;
using PromptsLike = nb::typed<nb::sequence, PromptLike>;
using PromptOrIds = std::variant<nb::str, Objects, nb::typed<nb::sequence, int>>;
using Stops = std::optional<std::variant<std::string, std::vector<std::string>>>;
using DraftLike = std::optional<std::variant<std::string, Model>>;

// These need the GIL.

std::string json_of(nb::handle value);
ChatOptions chat_options(const std::optional<Objects>& tools, const std::optional<Members>& template_args,
                         const Text& format, const Text& source);
/// A text, a list of messages, or a list of tokens.
Prompt to_prompt(nb::handle given);
template <class... Kinds>
Prompt to_prompt(const std::variant<Kinds...>& given) {
  return to_prompt(std::visit([](nb::handle each) { return each; }, given));
}
std::vector<Prompt> to_prompts(nb::handle given);
std::optional<Draft> to_draft(const DraftLike& given);

/// Binds `body(self, prompt, options, more...)`, which has the GIL, with the keywords that all generation takes.
/// `annotations` name the further arguments, and end with the doc.
template <class Owner, class Result, class Given, class... More, class... Annotations>
void bind_generate(nb::class_<Owner>& owner, const char* name,
                   Result (*body)(Owner&, const Given&, GenerateOptions, More...), const Annotations&... annotations) {
  const auto method = [body](Owner& self, const Given& prompt, std::optional<int64_t> max_tokens, const Stops& stop,
                             double temperature, int64_t top_k, double top_p, double min_p, double repetition_penalty,
                             std::optional<int64_t> seed, const std::optional<Objects>& tools,
                             const std::optional<Members>& template_args, const Text& chat_format,
                             const Text& chat_template, const Text& tool_choice, double presence_penalty,
                             double frequency_penalty, const std::optional<std::map<Token, double>>& logit_bias,
                             const std::optional<std::variant<std::string, Members>>& json_schema, const Text& regex,
                             const Text& grammar, std::optional<int64_t> context, bool ignore_end_tokens,
                             More... more) {
    const ChatOptions chat = chat_options(tools, template_args, chat_format, chat_template);
    GenerateOptions options{
        .max_tokens = max_tokens,
        .sampling = {temperature, top_k, top_p, min_p, repetition_penalty, seed, presence_penalty, frequency_penalty},
        .chat_format = chat.chat_format,
        .chat_template = chat.chat_template,
        .tools = chat.tools,
        .template_args = chat.template_args,
        .tool_choice = tool_choice.value_or(""),
        .regex = regex,
        .grammar = grammar,
        .context = context,
        .ignore_end_tokens = ignore_end_tokens};
    if (stop) options.stop = stop->index() == 0 ? std::vector{std::get<0>(*stop)} : std::get<1>(*stop);
    if (logit_bias) options.sampling.logit_bias.assign(logit_bias->begin(), logit_bias->end());
    if (json_schema)
      options.json_schema = json_schema->index() == 0 ? std::get<0>(*json_schema) : json_of(std::get<1>(*json_schema));
    return body(self, prompt, std::move(options), std::move(more)...);
  };
  const Sampling usual;
  owner.def(name, method, "prompt"_a, nb::kw_only(), "max_tokens"_a = nb::none(), "stop"_a = nb::none(),
            "temperature"_a = usual.temperature, "top_k"_a = usual.top_k, "top_p"_a = usual.top_p,
            "min_p"_a = usual.min_p, "repetition_penalty"_a = usual.repetition_penalty, "seed"_a = nb::none(),
            "tools"_a = nb::none(), "template_args"_a = nb::none(), "chat_format"_a = nb::none(),
            "chat_template"_a = nb::none(), "tool_choice"_a = nb::none(), "presence_penalty"_a = usual.presence_penalty,
            "frequency_penalty"_a = usual.frequency_penalty, "logit_bias"_a = nb::none(), "json_schema"_a = nb::none(),
            "regex"_a = nb::none(), "grammar"_a = nb::none(), "context"_a = nb::none(), "ignore_end_tokens"_a = false,
            annotations...);
}

/// `generate` and `score`, and sessions and batches.
void bind_generation(nb::module_& module, nb::class_<Model>& model);
/// `embed` and `rerank`, and what says whether a model has them.
void bind_embedding(nb::class_<Model>& model);

}  // namespace frit::python
