#include "llm/loading/generation_defaults.hpp"

#include "core/fail.hpp"

namespace frit::llm {
namespace {

using io::get;

constexpr const char* kGgufTemperature = "general.sampling.temp";
constexpr const char* kGgufTopK = "general.sampling.top_k";
constexpr const char* kGgufTopP = "general.sampling.top_p";
constexpr const char* kGgufMinP = "general.sampling.min_p";
constexpr const char* kGgufPenalty = "general.sampling.penalty_repeat";
constexpr const char* kGgufSuppressed = "tokenizer.ggml.suppress_tokens";

void read_suppressed(const Json& values, const char* key, Sampling& sampling) {
  for (const Json& token : io::member(values, key)) {
    const int64_t id = std::min<int64_t>(io::value_as<int64_t>(token, key), INT32_MAX);
    sampling.logit_bias.emplace_back(id, -std::numeric_limits<double>::infinity());
  }
}

/// Each key comes with the value that switches it off, as null and an empty list do.
void note_unsupported(const Json& values, std::initializer_list<std::pair<const char*, Json>> keys,
                      GenerationDefaults& defaults) {
  for (const auto& [key, off] : keys) {
    const Json& value = io::member(values, key);
    if (!value.empty() && value != off) defaults.unsupported.push_back(fmt::format("{} = {}", key, io::to_text(value)));
  }
}

void read_folder(const Json& config, GenerationDefaults& defaults) {
  constexpr int64_t kUsualTopK = 50;
  GenerateOptions& options = defaults.options;
  if (get<bool>(config, "do_sample", false)) {
    // A null `top_k` is none, but a missing one is transformers' default.
    options.sampling = {
        .temperature = get<double>(config, "temperature", 1),
        .top_k = std::max<int64_t>(0, get<int64_t>(config, "top_k", config.contains("top_k") ? 0 : kUsualTopK)),
        .top_p = get<double>(config, "top_p", 1),
        .min_p = get<double>(config, "min_p", 0)};
    note_unsupported(config, {{"typical_p", 1}, {"epsilon_cutoff", 0}, {"eta_cutoff", 0}, {"top_h", {}}}, defaults);
  }
  options.sampling.repetition_penalty = get<double>(config, "repetition_penalty", 1);
  read_suppressed(config, "suppress_tokens", options.sampling);
  if (!io::member(config, "max_new_tokens").is_null()) options.max_tokens = get<int64_t>(config, "max_new_tokens");
  for (const Json& text : io::member(config, "stop_strings")) {
    options.stop.push_back(io::value_as<std::string>(text, "stop_strings"));
  }
  note_unsupported(config,
                   {{"num_beams", 1},
                    {"min_length", 0},
                    {"min_new_tokens", 0},
                    {"no_repeat_ngram_size", 0},
                    {"encoder_no_repeat_ngram_size", 0},
                    {"encoder_repetition_penalty", 1},
                    {"guidance_scale", 1},
                    {"penalty_alpha", 0},
                    {"token_healing", false},
                    {"bad_words_ids", {}},
                    {"force_words_ids", {}},
                    {"begin_suppress_tokens", {}},
                    {"sequence_bias", {}},
                    {"forced_bos_token_id", {}},
                    {"forced_eos_token_id", {}},
                    {"dola_layers", {}},
                    {"exponential_decay_length_penalty", {}},
                    {"watermarking_config", {}}},
                   defaults);
}

void read_metadata(const Json& metadata, GenerationDefaults& defaults) {
  const bool filters = metadata.contains(kGgufTopK) || metadata.contains(kGgufTopP) || metadata.contains(kGgufMinP);
  defaults.options.sampling = {.temperature = get<double>(metadata, kGgufTemperature, filters ? 1 : 0),
                               .top_k = std::max<int64_t>(0, get<int64_t>(metadata, kGgufTopK, 0)),
                               .top_p = get<double>(metadata, kGgufTopP, 1),
                               .min_p = get<double>(metadata, kGgufMinP, 0),
                               .repetition_penalty = get<double>(metadata, kGgufPenalty, 1)};
  read_suppressed(metadata, kGgufSuppressed, defaults.options.sampling);
  note_unsupported(
      metadata,
      {{"general.sampling.sequence", ""}, {"general.sampling.xtc_probability", 0}, {"general.sampling.mirostat", 0}},
      defaults);
  if (defaults.options.sampling.repetition_penalty != 1) {
    note_unsupported(metadata, {{"general.sampling.penalty_last_n", -1}}, defaults);
  }
}

}  // namespace

GenerationDefaults read_generation_defaults(Source& source) {
  GenerationDefaults defaults;
  try {
    if (source.gguf() != nullptr) {
      read_metadata(source.gguf()->header().metadata, defaults);
    } else {
      const Json own_file = source.optional_json("generation_config.json");
      read_folder(own_file.is_null() ? source.json("config.json") : own_file, defaults);
    }
  } catch (const Error& error) {
    // Only those who ask for the defaults need them to be well formed.
    if (error.kind() != ErrorKind::value) throw;
    defaults = {.unsupported = {error.what()}};
  }
  return defaults;
}

void write_generation_defaults(const GenerationDefaults& defaults, io::GgufWriter& out) {
  const Sampling& sampling = defaults.options.sampling;
  if (sampling.repetition_penalty != 1) out.set(kGgufPenalty, static_cast<float>(sampling.repetition_penalty));
  std::vector<Token> suppressed(sampling.logit_bias.size());
  std::ranges::transform(sampling.logit_bias, suppressed.begin(), &std::pair<Token, double>::first);
  if (!suppressed.empty()) out.set(kGgufSuppressed, suppressed);
  if (sampling.temperature == 0) return;
  out.set(kGgufTemperature, static_cast<float>(sampling.temperature));
  out.set(kGgufTopK, static_cast<int32_t>(std::min<int64_t>(sampling.top_k, INT32_MAX)));
  out.set(kGgufTopP, static_cast<float>(sampling.top_p));
  out.set(kGgufMinP, static_cast<float>(sampling.min_p));
}

}  // namespace frit::llm
