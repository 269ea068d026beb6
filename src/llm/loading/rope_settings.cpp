#include "llm/loading/rope_settings.hpp"

#include <cmath>
#include <numbers>

#include "core/fail.hpp"

namespace frit::llm {
namespace {

constexpr double kFullTurn = 2 * std::numbers::pi;
constexpr const char* kGgufType = "rope.scaling.type";
constexpr const char* kGgufFactor = "rope.scaling.factor";
constexpr const char* kGgufMagnitude = "rope.scaling.attn_factor";
constexpr const char* kGgufDivisors = "rope_freqs.weight";

std::vector<double> divided(std::vector<double> frequencies, const std::vector<double>& divisors) {
  for (size_t pair = 0; pair < divisors.size(); ++pair) frequencies[pair] /= divisors[pair];
  return frequencies;
}

/// The divisor of a pair that keeps the share `kept` of its frequency, and has the rest slowed by `factor`.
double blended_divisor(double kept, double factor) {
  kept = std::clamp(kept, 0.0, 1.0);
  return 1 / (kept + (1 - kept) / factor);
}

std::vector<double> plain_frequencies(double base, int64_t width) {
  std::vector<double> frequencies;
  for (int64_t pair = 0; pair < width / 2; ++pair) {
    frequencies.push_back(std::pow(base, -2 * static_cast<double>(pair) / static_cast<double>(width)));
  }
  return frequencies;
}

double yarn_magnitude(double factor, double weight = 1) {
  return factor <= 1 ? 1 : 0.1 * weight * std::log(factor) + 1;
}

class RopeReader {
 public:
  RopeReader(Settings& settings, Architecture& model, int64_t head_dim, const RopeTraits& traits)
      : settings_(settings),
        model_(model),
        traits_(traits),
        section_(settings.find({"rope_scaling"}).empty() ? "rope_parameters" : "rope_scaling") {
    if (!traits.layer_type.empty()) section_ += "." + traits.layer_type;
    for (const Json& entry : settings.find({section_})) {
      require(!entry.is_object(), "{} differs by the type of layer, which is not supported", section_);
    }
    const Json usual_base = settings.find({"rope_theta", "", traits.usual_base});
    base_ = settings.positive({key("rope_theta"), "rope.freq_base", usual_base, RopeTraits().usual_base});
    is_proportional_ = !traits.layer_type.empty() && settings.find({key("rope_type")}) == "proportional";
    frequencies_ = plain_frequencies(base_, read_width(head_dim));
  }

  Rope read() {
    const std::string type = is_proportional_ ? "" : read_type();
    if (is_proportional_) stop_later_pairs();
    if (type == "linear") scale_linearly();
    if (type == "llama3") scale_long_waves();
    if (type == "yarn") scale_by_yarn();
    if (settings_.is_gguf()) {
      frequencies_ = divided(frequencies_, settings_.positive_list({.gguf = kGgufDivisors}, pairs()));
      rope_.magnitude *= settings_.positive({.gguf = kGgufMagnitude, .otherwise = 1});
      settings_.ignore({kGgufFactor, "rope.scale_linear", "rope.scaling.original_context_length",
                        "rope.scaling.finetuned", "rope.scaling.yarn_beta_fast", "rope.scaling.yarn_beta_slow"});
    }
    if (type == "longrope" || settings_.is_gguf()) scale_by_longrope();
    rope_.frequencies = model_.tensors.add_constant(frequencies_);
    rope_.style = settings_.is_gguf() && traits_.gguf_interleaves ? "interleaved" : "half";
    return rope_;
  }

 private:
  std::string key(const char* name) const { return section_ + "." + name; }
  int64_t pairs() const { return std::ssize(frequencies_); }

  double read_share() {
    const Setting part{key("partial_rotary_factor"), "", settings_.find({"partial_rotary_factor"})};
    if (!traits_.may_be_partial && !is_proportional_) settings_.assume(part, {1});
    return settings_.find(part).is_null() ? traits_.usual_share : std::min(2.0, settings_.positive(part));
  }

  int64_t read_width(int64_t head_dim) {
    const auto usual = static_cast<int64_t>(static_cast<double>(head_dim) * (is_proportional_ ? 1 : read_share()));
    const int64_t width = settings_.size({.gguf = "rope.dimension_count", .otherwise = usual});
    require(width % 2 == 0 && width <= head_dim, "its rotary width is {}, expected an even number up to the head's {}",
            width, head_dim);
    return width;
  }

  std::string read_type() {
    if (settings_.is_gguf()) {
      const Setting setting{.gguf = kGgufType, .otherwise = "linear"};
      settings_.assume(setting, {"none", "linear", "yarn", "longrope"});
      const auto type = settings_.get<std::string>(setting);
      // LongRoPE's factors are tensors, which count whatever the type is.
      return type == "longrope" ? "linear" : type;
    }
    auto type = settings_.get<std::string>({key("rope_type"), "", settings_.find({key("type"), "", "default"})});
    if (type == "su" || (type == "yarn" && traits_.yarn_means_longrope)) return "longrope";
    // Dynamic scaling starts only beyond the model's context.
    require(type == "default" || type == "dynamic" || type == "linear" || type == "llama3" || type == "yarn" ||
                type == "longrope",
            "rotary scaling '{}' is not supported, only 'linear', 'dynamic', 'llama3', 'yarn' and 'longrope'", type);
    return type;
  }

  /// transformers lets the key at the top of config.json win.
  int64_t original_context() {
    constexpr const char* kName = "original_max_position_embeddings";
    const Json outer = settings_.find({kName, "", traits_.usual_original_context});
    return settings_.size(
        {outer.is_null() ? key(kName) : kName, "rope.scaling.original_context_length", outer, model_.context});
  }

  /// The pairs span the whole head, but only a share of them rotates.
  void stop_later_pairs() {
    constexpr double kNever = 1e30;
    const double factor = settings_.positive({key("factor"), "", 1});
    const auto rotating = static_cast<int64_t>(read_share() * static_cast<double>(pairs()));
    std::vector<double> divisors(std::min(rotating, pairs()), factor);
    divisors.resize(pairs(), kNever);
    frequencies_ = divided(frequencies_, divisors);
    settings_.write_tensor(kGgufDivisors, divisors);
  }

  void scale_linearly() {
    const Json older_key = settings_.is_gguf() ? settings_.find({.gguf = "rope.scale_linear", .otherwise = 1}) : Json();
    const double factor = settings_.positive({key("factor"), kGgufFactor, {}, older_key});
    for (double& frequency : frequencies_) frequency /= factor;
    settings_.write(kGgufType, "linear");
  }

  /// By the turns that it made in the original context, a pair is slowed fully, not at all, or by a blend.
  void scale_long_waves() {
    const double factor = settings_.positive({key("factor")});
    const auto low = settings_.get<double>({key("low_freq_factor")});
    const auto high = settings_.get<double>({key("high_freq_factor")});
    require(high > low, "high_freq_factor is not above low_freq_factor");
    const auto original = static_cast<double>(original_context());
    std::vector<double> divisors;
    for (const double frequency : frequencies_) {
      divisors.push_back(blended_divisor((original * frequency / kFullTurn - low) / (high - low), factor));
    }
    frequencies_ = divided(frequencies_, divisors);
    settings_.write_tensor(kGgufDivisors, divisors);
  }

  /// YaRN (Peng et al., 2023) blends by the pair's index, between those that made `beta_fast` and `beta_slow` turns.
  void scale_by_yarn() {
    const auto original = static_cast<double>(rope_.original_context = original_context());
    const double implied = settings_.is_gguf() ? 1 : static_cast<double>(model_.context) / original;
    const double factor = settings_.positive({key("factor"), kGgufFactor, {}, implied});
    const auto pair_with = [&](double turns) {
      return static_cast<double>(pairs()) * std::log(original / (turns * kFullTurn)) / std::log(base_);
    };
    double first = pair_with(settings_.positive({key("beta_fast"), "rope.scaling.yarn_beta_fast", {}, 32}));
    double last = pair_with(settings_.positive({key("beta_slow"), "rope.scaling.yarn_beta_slow", {}, 1}));
    if (settings_.get<bool>({key("truncate"), "rope.scaling.yarn_truncate", true, traits_.gguf_truncates})) {
      first = std::floor(first);
      last = std::ceil(last);
    }
    first = std::max(first, 0.0);
    last = std::min(last, static_cast<double>(2 * pairs() - 1));
    const double ramp = first == last ? 0.001 : last - first;
    for (int64_t pair = 0; pair < pairs(); ++pair) {
      frequencies_[pair] /= blended_divisor(1 - (static_cast<double>(pair) - first) / ramp, factor);
    }
    read_yarn_magnitude(factor);
    settings_.assume({.gguf = "rope.scaling.yarn_ext_factor"}, {1});
    settings_.write(kGgufType, "yarn");
    model_.context = std::max(model_.context, static_cast<int64_t>(std::min<double>(original * factor, 1 << 28)));
  }

  void read_yarn_magnitude(double factor) {
    const auto weight = [&](const char* name) {
      return settings_.find({key(name)}).is_null() ? 0 : settings_.get<double>({key(name)});
    };
    constexpr const char* kMultiplier = "rope.scaling.yarn_log_multiplier";
    const double unit = traits_.log_multiplier_unit;
    double whole = weight("mscale_all_dim");
    if (unit > 0 && settings_.is_gguf()) whole = settings_.get<double>({.gguf = kMultiplier, .otherwise = 0}) / unit;
    if (unit > 0) settings_.write(kMultiplier, whole * unit);
    rope_.whole_magnitude = yarn_magnitude(factor, whole);
    // GGUF has no `mscale`. llama.cpp takes it to be 1, and in DeepSeek the same as the other.
    const double assumed = unit == 0 || whole == 0
                               ? yarn_magnitude(factor)
                               : yarn_magnitude(factor, unit == 1 ? 1 : whole) / rope_.whole_magnitude;
    const bool has_ratio = weight("mscale") != 0 && whole != 0;
    const double usual = settings_.is_gguf() ? assumed
                         : has_ratio         ? yarn_magnitude(factor, weight("mscale")) / rope_.whole_magnitude
                                             : yarn_magnitude(factor);
    rope_.magnitude = settings_.positive({key("attention_factor"), "rope.scaling.yarn_attn_factor", {}, usual});
    // llama.cpp's converter writes that key, but its runner reads only this one, as a factor on YaRN's own magnitude.
    settings_.write("rope.scaling.yarn_attn_factor", {});
    settings_.write(kGgufMagnitude, rope_.magnitude / assumed);
    if (unit > 0 && rope_.magnitude != assumed) settings_.refuse_converting("this model's mscale or attention_factor");
  }

  /// LongRoPE (Ding et al., 2024) has one divisor of each pair for short contexts, and another for long ones.
  void scale_by_longrope() {
    const auto short_divisors = settings_.positive_list({key("short_factor"), "rope_factors_short.weight"}, pairs());
    const auto long_divisors = settings_.positive_list({key("long_factor"), "rope_factors_long.weight"}, pairs());
    if (settings_.is_gguf() && short_divisors.empty() && long_divisors.empty()) return;
    require(!short_divisors.empty() && !long_divisors.empty(), "LongRoPE needs both short_factor and long_factor");
    rope_.original_context = model_.short_context = original_context();
    rope_.long_frequencies = model_.tensors.add_constant(divided(frequencies_, long_divisors));
    frequencies_ = divided(frequencies_, short_divisors);
    if (settings_.is_gguf()) return;
    const auto original = static_cast<double>(rope_.original_context);
    const double factor = settings_.find({key("factor")}).is_null() ? static_cast<double>(model_.context) / original
                                                                    : settings_.positive({key("factor")});
    const double usual = factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(original));
    rope_.magnitude = settings_.positive({key("attention_factor"), kGgufMagnitude, {}, usual});
    settings_.write(kGgufType, "longrope");
  }

  Settings& settings_;
  Architecture& model_;
  const RopeTraits& traits_;
  /// The object of config.json that holds the settings.
  std::string section_;
  double base_ = 0;
  bool is_proportional_ = false;
  std::vector<double> frequencies_;
  Rope rope_;
};

}  // namespace

Rope read_rope(Settings& settings, Architecture& model, int64_t head_dim, const RopeTraits& traits) {
  return RopeReader(settings, model, head_dim, traits).read();
}

Rope read_window_rope(Settings& settings, Architecture& model, int64_t head_dim) {
  const std::string section = "rope_parameters.sliding_attention.";
  settings.assume({section + "rope_type"}, {"default"});
  settings.assume({.gguf = "rope.dimension_count_swa"}, {head_dim});
  const Json usual = settings.find({"rope_local_base_freq"});
  const double base = settings.positive({section + "rope_theta", "rope.freq_base_swa", usual, RopeTraits().usual_base});
  return {.frequencies = model.tensors.add_constant(plain_frequencies(base, head_dim)), .style = "half"};
}

}  // namespace frit::llm
