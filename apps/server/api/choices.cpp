#include "server/api/choices.hpp"

#include <fmt/core.h>

namespace frit::server {
namespace {

/// Strings and lists grow, as a client that streams would put them together.
void add_up(Json& sum, Json chunk) {
  if (sum.is_null()) {
    sum = std::move(chunk);
  } else if (chunk.is_string()) {
    sum.get_ref<std::string&>() += chunk.get_ref<const std::string&>();
  } else if (chunk.is_array()) {
    for (Json& item : chunk) sum.push_back(std::move(item));
  } else if (chunk.is_object()) {
    for (const auto& item : chunk.items()) add_up(sum[item.key()], std::move(item.value()));
  }
}

}  // namespace

ChoiceWriter::ChoiceWriter(const Task& task, const Names& names)
    : AnswerWriter(task),
      envelope_{{"id", new_id(names.id_prefix)},
                {"object", task.streams ? names.chunk : names.whole},
                {"created", std::time(nullptr)},
                {"model", task.served.name}},
      sums_(task.prompts.size() * task.options.n) {
  const Fields stream_options = task.body.object("stream_options");
  sends_usage_ = stream_options.flag("include_usage");
  stream_options.allow_only("include_obfuscation", "false");
}

void ChoiceWriter::add(size_t index, const Request& request, const Answer& part) {
  Json choice = chunk_choice(index, request, part);
  if (choice.is_null()) return;
  if (!streams()) return add_up(sums_[index], std::move(choice));
  send_chunk(Json::array({std::move(choice)}), nullptr);
}

Json ChoiceWriter::finish(const Usage& usage) {
  const Json counts{{"prompt_tokens", usage.prompt_tokens},
                    {"completion_tokens", usage.generated_tokens},
                    {"total_tokens", usage.prompt_tokens + usage.generated_tokens},
                    {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}}};
  if (streams()) {
    if (sends_usage_) send_chunk(Json::array(), counts);
    send_data("[DONE]");
    return nullptr;
  }
  envelope_["usage"] = counts;
  for (Json& sum : sums_) envelope_["choices"].push_back(whole_choice(std::move(sum)));
  return std::move(envelope_);
}

void ChoiceWriter::fail(const ApiError& error) { send_data(to_text(error.for_openai())); }

void ChoiceWriter::send_chunk(Json choices, const Json& usage) {
  envelope_["choices"] = std::move(choices);
  if (sends_usage_) envelope_["usage"] = usage;
  send_data(to_text(envelope_));
}

void read_choice_options(Task& task) {
  task.options.n = task.body.get_within<int64_t>("n", 1, kMostAnswers).value_or(1);
  task.read_stop("stop");
}

Json finish_reason(Finish finish) {
  if (finish == Finish::not_yet) return nullptr;
  return is_cut_short(finish) ? "length" : "stop";
}

std::string token_text(const Tokenizer& tokenizer, Token token) {
  constexpr std::string_view kReplacement = "\uFFFD";
  const std::string_view bytes = tokenizer.token_bytes(token);
  if (to_text(bytes).find(kReplacement) == std::string::npos || bytes == kReplacement) return std::string(bytes);
  std::string spelt = "bytes:";
  for (const char byte : bytes) spelt += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return spelt;
}

}  // namespace frit::server
