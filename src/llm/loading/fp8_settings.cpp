// Each tensor's dtype and the shape of its scales say most of what the settings do: which modules are quantised, and
// whether by row or as a whole. What they say about rounding activations or the KV cache is checked to mean FP8, and
// then left aside, as frit keeps those at least as fine.
#include "llm/loading/fp8_settings.hpp"

#include <set>

#include "core/fail.hpp"
#include "frit/dtype.hpp"

namespace frit::llm {
namespace {

using io::Json;

/// An object of settings, in which every key must be read or be known to change nothing. Null means nothing anywhere.
class Section {
 public:
  Section(const Json& values, std::string name) : values_(values), name_(std::move(name)) {
    require(values.is_object(), "{} is {}, expected an object", name_, io::to_text(values));
  }

  std::string name_of(const std::string& key) const { return name_ + "." + key; }
  const Json& read(const std::string& key) { return io::member(values_, *read_keys_.insert(key).first); }
  Section inner(const std::string& key) { return {read(key), name_of(key)}; }
  void ignore(std::initializer_list<const char*> keys) { read_keys_.insert(keys.begin(), keys.end()); }

  void assume(const std::string& key, std::initializer_list<Json> allowed) {
    if (!read(key).is_null()) demand(key, allowed);
  }
  const Json& demand(const std::string& key, std::initializer_list<Json> allowed) {
    if (std::ranges::find(allowed, read(key)) == allowed.end()) refuse(key);
    return read(key);
  }
  [[noreturn]] void refuse(const std::string& key) {
    constexpr size_t kLongest = 100;
    fail(ErrorKind::value, "{} = {} is not supported", name_of(key), io::to_text(read(key)).substr(0, kLongest));
  }
  void refuse_unread() {
    for (const auto& entry : values_.items()) {
      if (!entry.value().is_null() && !read_keys_.contains(entry.key())) refuse(entry.key());
    }
  }

 private:
  const Json& values_;
  std::string name_;
  std::set<std::string> read_keys_;
};

constexpr int64_t kUsualSide = 128;

/// `sides` are what `key` stands for. A block of fp8_128 must lie within one of them, and a model has only one size.
void set_block(Section& section, const std::string& key, const Json& sides, Fp8Settings& settings) {
  const auto is_side = [](const Json& side) { return side.is_number_integer() && side > 0 && side <= INT32_MAX; };
  if (!sides.is_array() || sides.size() != 2 || !std::ranges::all_of(sides, is_side)) section.refuse(key);
  const auto block = sides.get<std::array<int64_t, 2>>();
  if (block[1] % info(DType::fp8_128).values != 0 || settings.block.value_or(block) != block) section.refuse(key);
  settings.block = block;
}

void read_transformers(Section& config, Fp8Settings& settings) {
  config.assume("activation_scheme", {"dynamic", "static"});
  config.assume("kv_cache_scheme", {"static"});
  config.assume("fmt", {"e4m3"});
  config.assume("scale_fmt", {"float", "ue8m0"});
  config.assume("expert_dtype", {"fp8"});
  config.ignore({"modules_to_convert", "ignored_layers", "weight_per_tensor", "act_per_tensor"});
  const Json& block = config.read("weight_block_size");
  set_block(config, "weight_block_size", block.is_null() ? Json{kUsualSide, kUsualSide} : block, settings);
}

/// compressed-tensors describes weights, activations and the cache with the same keys.
void check_is_fp8(Section& numbers) {
  numbers.demand("type", {"float"});
  numbers.assume("num_bits", {8});
  numbers.assume("symmetric", {true});
  numbers.ignore({"observer", "observer_kwargs", "scale_dtype", "zp_dtype"});
}

void check_rounding(Section& parent, const std::string& key) {
  if (parent.read(key).is_null() || parent.read(key) == "FP8") return;
  Section numbers = parent.inner(key);
  check_is_fp8(numbers);
  numbers.ignore({"dynamic", "strategy", "group_size", "block_structure", "actorder"});
  numbers.refuse_unread();
}

void read_group(Section group, Fp8Settings& settings) {
  Section weights = group.inner("weights");
  check_is_fp8(weights);
  weights.assume("dynamic", {false});
  weights.assume("actorder", {false, "weight", "static"});
  weights.assume("strategy", {"tensor", "channel", "group", "block"});
  if (const Json& block = weights.read("block_structure"); !block.is_null())
    set_block(weights, "block_structure", block, settings);
  if (const Json& size = weights.read("group_size"); !size.is_null() && size != -1)
    set_block(weights, "group_size", {1, size}, settings);
  weights.refuse_unread();
  check_rounding(group, "input_activations");
  group.assume("format", {"float-quantized", "naive-quantized"});
  group.ignore({"targets"});
  group.refuse_unread();
}

void read_groups(Section& config, Fp8Settings& settings) {
  check_rounding(config, "kv_cache_scheme");
  config.ignore({"ignore"});
  if (config.read("config_groups").is_null()) return;
  Section groups = config.inner("config_groups");
  for (const auto& entry : config.read("config_groups").items()) {
    // A list is the targets of the preset that its key names.
    const std::string& name = entry.key();
    if (!entry.value().is_array()) {
      read_group(groups.inner(name), settings);
    } else if (name == "FP8_BLOCK") {
      set_block(groups, name, {kUsualSide, kUsualSide}, settings);
    } else if (name != "FP8" && name != "FP8_DYNAMIC") {
      groups.refuse(name);
    }
  }
}

void read_compressed_tensors(Section& config, Fp8Settings& settings) {
  config.demand("format", {"float-quantized", "naive-quantized"});
  config.assume("quantization_status", {"compressed", "frozen"});
  config.assume("transform_config", {Json::object()});
  // Dense weights hold their own zeros.
  if (io::member(config.read("sparsity_config"), "format") != "dense")
    config.assume("sparsity_config", {Json::object()});
  config.ignore({"global_compression_ratio", "version", "run_compressed", "use_optimized_inference"});
  read_groups(config, settings);
}

void read_modelopt(Section& config, Fp8Settings& settings) {
  const Json& algorithm = config.demand("quant_algo", {"FP8", "FP8_PER_CHANNEL_PER_TOKEN", "FP8_PB_WO"});
  const Json side = config.read("group_size").is_null() ? Json(kUsualSide) : config.read("group_size");
  if (algorithm == "FP8_PB_WO") set_block(config, "group_size", {side, side}, settings);
  config.assume("kv_cache_quant_algo", {"FP8"});
  config.ignore({"producer", "exclude_modules"});
  read_groups(config, settings);
}

}  // namespace

Fp8Settings Fp8Settings::of_config(const Json& config) {
  Section section(config, "quantization_config");
  Fp8Settings settings;
  const Json& method = section.demand("quant_method", {"fp8", "fbgemm_fp8", "compressed-tensors", "modelopt"});
  if (method == "fp8") read_transformers(section, settings);
  if (method == "fbgemm_fp8") section.ignore({"activation_scale_ub"});
  if (method == "compressed-tensors") read_compressed_tensors(section, settings);
  if (method == "modelopt") read_modelopt(section, settings);
  section.ignore({"modules_to_not_convert", "dequantize"});
  section.refuse_unread();
  return settings;
}

Fp8Settings Fp8Settings::of_modelopt_file(const Json& file) {
  Section section(io::member(file, "quantization"), "hf_quant_config.json's quantization");
  Fp8Settings settings;
  read_modelopt(section, settings);
  section.refuse_unread();
  return settings;
}

}  // namespace frit::llm
