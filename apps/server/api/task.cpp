#include "server/api/task.hpp"

#include <fmt/format.h>

#include <charconv>

namespace frit::server {
namespace {

/// As in `frit run`, a temperature of 0 sets the model's settings aside. Where those do not sample, the APIs' own
/// default applies.
GenerateOptions default_options(const Fields& body, const GenerationDefaults& defaults) {
  const std::optional<double> temperature = body.get_within("temperature", 0.0, 100.0);
  if (!temperature && !defaults.unsupported.empty()) {
    body.refuse("temperature", fmt::format("is needed, because the model's files ask for {}, which is not supported",
                                           fmt::join(defaults.unsupported, " and ")));
  }
  GenerateOptions options = temperature == 0.0 ? GenerateOptions() : defaults.options;
  options.sampling.temperature =
      temperature.value_or(options.sampling.temperature > 0 ? options.sampling.temperature : 1);
  return options;
}

std::vector<std::pair<Token, double>> read_logit_bias(const Fields& biases) {
  std::vector<std::pair<Token, double>> all;
  for (const auto& item : biases.json().items()) {
    const std::string& key = item.key();
    Token token = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), token);
    if (error != std::errc() || end != key.data() + key.size()) biases.refuse(key, "does not name a token by its id");
    all.emplace_back(token, biases.get_within(key, -100.0, 100.0).value_or(0));
  }
  return all;
}

void read_sampling(const Fields& body, Sampling& sampling) {
  // Clients of vLLM turn top_k off with -1.
  sampling.top_k = std::max<int64_t>(0, body.get_within<int64_t>("top_k", -1, INT32_MAX).value_or(sampling.top_k));
  sampling.top_p = body.get_within("top_p", 0.0, 1.0).value_or(sampling.top_p);
  if (sampling.top_p == 0) std::tie(sampling.top_k, sampling.top_p) = std::pair(1, 1);
  sampling.min_p = body.get_within("min_p", 0.0, 1.0).value_or(sampling.min_p);
  sampling.repetition_penalty =
      body.get_within("repetition_penalty", 0.01, 100.0).value_or(sampling.repetition_penalty);
  sampling.presence_penalty = body.get_within("presence_penalty", -2.0, 2.0).value_or(0);
  sampling.frequency_penalty = body.get_within("frequency_penalty", -2.0, 2.0).value_or(0);
  std::ranges::copy(read_logit_bias(body.object("logit_bias")), std::back_inserter(sampling.logit_bias));
  sampling.seed = body.get<int64_t>("seed");
}

std::optional<TextOrTokens> as_input(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  return as_tokens(value);
}

}  // namespace

Task::Task(const Call& call)
    : body(call.body),
      served(call.model(Ability::generate)),
      streams(body.flag("stream")),
      options(default_options(body, served.model.generation_defaults())) {
  read_sampling(body, options.sampling);
  options.regex = body.get<std::string>("regex");
  options.grammar = body.get<std::string>("grammar");
  options.ignore_end_tokens = body.flag("ignore_eos");
  options.cache_scope = call.cache_scope;
  // These are about billing, bookkeeping and the provider's cache.
  body.ignore({"user", "metadata", "store", "service_tier", "safety_identifier", "prompt_cache_key",
               "prompt_cache_retention", "prompt_cache_options", "cache_control"});
}

void Task::read_max_tokens(std::string_view key) {
  if (const auto most = body.get_within<int64_t>(key, 0, INT32_MAX)) options.max_tokens = most;
}

/// The engine looks for each of them after each token, while every other answer waits.
void Task::read_stop(std::string_view key) {
  constexpr size_t kMostStops = 64;
  constexpr size_t kMostBytes = 1024;
  std::vector<std::string> stops = body.strings(key);
  const auto is_long = [](const std::string& stop) { return stop.size() > kMostBytes; };
  if (stops.size() > kMostStops || std::any_of(stops.begin(), stops.end(), is_long))
    body.refuse(key, fmt::format("is past the limit of {} strings of {} bytes", kMostStops, kMostBytes));
  if (!stops.empty()) options.stop = std::move(stops);
}

std::optional<std::vector<Token>> as_tokens(const Json& value) {
  if (!value.is_array()) return std::nullopt;
  std::vector<Token> tokens;
  for (const Json& id : value) {
    if (!id.is_number_unsigned() || id.get<uint64_t>() > INT32_MAX) return std::nullopt;
    tokens.push_back(id.get<Token>());
  }
  return tokens;
}

std::vector<TextOrTokens> read_inputs(const Fields& body, std::string_view key, int64_t most) {
  constexpr std::string_view kExpected = "a text, a list of token ids, or a list of those";
  body.require(key);
  const Json& given = body.take(key);
  if (given.empty() || given.is_object()) body.refuse_value(key, kExpected);
  if (std::optional<TextOrTokens> only = as_input(given)) return {*std::move(only)};
  std::vector<TextOrTokens> inputs;
  for (const Json& item : given) {
    std::optional<TextOrTokens> input = as_input(item);
    if (!input) body.refuse_value(key, kExpected);
    if (std::ssize(inputs) == most) body.refuse(key, fmt::format("has more than the limit of {} items", most));
    inputs.push_back(*std::move(input));
  }
  return inputs;
}

}  // namespace frit::server
