#include "server/metrics.hpp"

#include <fmt/core.h>

namespace frit::server {
namespace {

struct EngineMetric {
  std::string_view name;
  int64_t EngineStats::*value;
  std::string_view help;
};

constexpr EngineMetric kEngineMetrics[] = {
    {"running_answers", &EngineStats::running, "Answers that are being generated."},
    {"waiting_answers", &EngineStats::waiting, "Answers that wait for their turn."},
    {"cache_used_pages", &EngineStats::used_pages, "Pages of the KV cache that running answers hold."},
    {"cache_max_pages", &EngineStats::most_pages, "Pages that the KV cache may grow to."},
    {"cache_bytes", &EngineStats::cache_bytes, "The KV cache's size."},
    {"steps_total", &EngineStats::steps, "Steps of the engine."},
    {"prompt_tokens_total", &EngineStats::prompt_tokens, "Tokens in prompts."},
    {"cached_tokens_total", &EngineStats::cached_tokens, "Tokens in prompts that were found in the cache."},
    {"generated_tokens_total", &EngineStats::generated_tokens, "Tokens that were generated."},
    {"drafted_tokens_total", &EngineStats::drafted_tokens, "Tokens that were guessed ahead."},
    {"accepted_tokens_total", &EngineStats::accepted_tokens, "Guesses that were right."},
    {"preemptions_total", &EngineStats::preemptions, "Answers that were set aside for lack of pages."},
};

std::string metric_heading(std::string_view name, std::string_view type, std::string_view help) {
  return fmt::format("# HELP frit_{0} {1}\n# TYPE frit_{0} {2}\n", name, help, type);
}

std::string label_value(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (letter == '\\' || letter == '"' || letter == '\n') escaped += '\\';
    escaped += letter == '\n' ? 'n' : letter;
  }
  return escaped;
}

std::string engine_lines(const ServedModels& models) {
  std::vector<std::pair<std::string, EngineStats>> engines;
  for (const ServedModel& served : models.all()) {
    if (served.engine) engines.emplace_back(label_value(served.name), served.engine->stats());
  }
  std::string text;
  for (const auto& [name, value, help] : kEngineMetrics) {
    text += metric_heading(name, name.ends_with("_total") ? "counter" : "gauge", help);
    for (const auto& [model, stats] : engines)
      text += fmt::format("frit_{}{{model=\"{}\"}} {}\n", name, model, stats.*value);
  }
  return text;
}

std::string histogram_lines(std::string_view name, const Histogram& histogram, std::string_view help) {
  std::string text = metric_heading(name, "histogram", help);
  for (size_t i = 0; i < Histogram::kBounds.size(); ++i)
    text += fmt::format("frit_{}_bucket{{le=\"{}\"}} {}\n", name, Histogram::kBounds[i], histogram.buckets[i]);
  return text + fmt::format("frit_{0}_bucket{{le=\"+Inf\"}} {1}\nfrit_{0}_count {1}\nfrit_{0}_sum {2}\n", name,
                            histogram.count, histogram.sum);
}

}  // namespace

void Histogram::add(double value) {
  for (size_t i = 0; i < kBounds.size(); ++i) buckets[i] += value <= kBounds[i] ? 1 : 0;
  ++count;
  sum += value;
}

Piece Metrics::report(const ServedModels& models) const {
  std::string text = engine_lines(models);
  text += metric_heading("open_requests", "gauge", "Requests that are running or waiting.");
  text += fmt::format("frit_open_requests {}\n", open_requests);
  text += metric_heading("responses_total", "counter", "Responses, by path and status.");
  for (const auto& [kind, count] : responses)
    text += fmt::format("frit_responses_total{{path=\"{}\",status=\"{}\"}} {}\n", kind.first, kind.second, count);
  text += histogram_lines("time_to_first_token_seconds", first_token_seconds, "From a request to its first event.");
  text += histogram_lines("request_duration_seconds", request_seconds, "From a request to the end of its answer.");
  return {.content_type = "text/plain; version=0.0.4; charset=utf-8", .body = text};
}

}  // namespace frit::server
