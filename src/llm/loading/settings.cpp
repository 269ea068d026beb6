#include "llm/loading/settings.hpp"

#include <cmath>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace frit::llm {
namespace {

constexpr int64_t kLargestSize = int64_t{1} << 28;

/// Null if a key on the way is missing.
const Json* at_path(const Json& config, std::string_view path) {
  const Json* value = &config;
  for (const std::string_view key : split(path, '.')) {
    const auto found = value->find(key);
    if (found == value->end()) return nullptr;
    value = &*found;
  }
  return path.empty() ? nullptr : value;
}

}  // namespace

Settings::Settings(const Json& values, std::string model_type, std::string gguf_name, Checkpoint& checkpoint)
    : config_(checkpoint.is_gguf() ? Json() : values),
      values_(checkpoint.is_gguf() ? values : config_),
      model_type_(std::move(model_type)),
      gguf_name_(std::move(gguf_name)),
      checkpoint_(checkpoint) {}

std::string Settings::gguf_key(const std::string& key) const {
  return key.starts_with("tokenizer.") ? key : gguf_name_ + "." + key;
}

std::string Settings::name_of(const Setting& setting) const {
  return is_gguf() ? gguf_key(setting.gguf) : setting.config;
}

Json Settings::find(const Setting& setting) {
  if (is_gguf()) {
    const Json& value = io::member(values_, *read_keys_.insert(name_of(setting)).first);
    return value.is_null() || (value == 0 && !setting.otherwise.is_null()) ? setting.otherwise : value;
  }
  const Json* stored = at_path(values_, setting.config);
  Json value = stored != nullptr ? *stored : setting.usual;
  if (value.is_null()) value = setting.otherwise;
  if (!setting.gguf.empty()) {
    write(setting.gguf, value);
  } else if (!setting.otherwise.is_null() && value != setting.otherwise) {
    refuse_converting(fmt::format("{} = {}", setting.config, io::to_text(value)));
  }
  return value;
}

int64_t Settings::size(const Setting& setting) {
  const auto value = get<int64_t>(setting);
  require(value >= 1 && value <= kLargestSize, "{} is {}, expected 1 to {}", name_of(setting), value, kLargestSize);
  return value;
}

std::optional<int64_t> Settings::optional_size(const Setting& setting) {
  const Json value = find(setting);
  if (value.is_null() || (is_gguf() && value == 0)) return std::nullopt;
  return size(setting);
}

double Settings::positive(const Setting& setting) {
  const auto value = get<double>(setting);
  require(value > 0 && std::isfinite(value), "{} is {}, expected a positive number", name_of(setting), value);
  // config.json may spell it as an integer, which GGUF's readers would refuse.
  if (!setting.gguf.empty()) write(setting.gguf, value);
  return value;
}

std::vector<double> Settings::positive_list(const Setting& setting, int64_t count) {
  const std::string& name = is_gguf() ? setting.gguf : setting.config;
  std::vector<double> values;
  if (is_gguf()) {
    if (!checkpoint_.has(name)) return {};
    const Tensor described = checkpoint_.describe(name);
    require(described.shape() == Shape{count} && is_float(described.dtype()), "tensor {} is {} {}, expected {} floats",
            name, described.dtype(), described.shape(), count);
    values = checkpoint_.read(name, {0, count}).to_vector<double>();
  } else {
    const Json list = find({name});
    if (list.is_null()) return {};
    require(list.is_array() && std::ssize(list) == count, "{} is not a list of {} numbers", name, count);
    for (const Json& each : list) values.push_back(io::value_as<double>(each, name));
    write_tensor(setting.gguf, values);
  }
  for (const double value : values) require(value > 0, "{} holds {}, expected positive numbers", name, value);
  return values;
}

std::vector<bool> Settings::layer_flags(const Setting& setting, int64_t layers, const std::array<Json, 2>& words) {
  const Json list = find(setting);
  if (list.is_null()) return {};
  require(list.is_array() && std::ssize(list) >= layers, "{} is not a list with an entry for each of the {} layers",
          name_of(setting), layers);
  std::vector<bool> flags;
  for (int64_t layer = 0; layer < layers; ++layer) {
    const Json& entry = list[layer];
    require(entry.is_boolean() || entry == words[0] || entry == words[1], "{} has {}, which is not supported",
            name_of(setting), io::to_text(entry));
    flags.push_back(entry == true || entry == words[1]);
  }
  write(setting.gguf, flags);
  return flags;
}

std::optional<std::vector<int64_t>> Settings::gguf_layer_sizes(const std::string& gguf, int64_t layers) {
  const Json list = is_gguf() ? find({.gguf = gguf}) : Json();
  if (!list.is_array()) return std::nullopt;
  const std::string name = gguf_key(gguf);
  require(std::ssize(list) >= layers, "{} is not a list with an entry for each of the {} layers", name, layers);
  std::vector<int64_t> sizes;
  for (int64_t layer = 0; layer < layers; ++layer) {
    const int64_t value = sizes.emplace_back(io::value_as<int64_t>(list[layer], name));
    require(value <= kLargestSize, "{} holds {}, expected at most {}", name, value, kLargestSize);
  }
  return sizes;
}

void Settings::replace(const std::string& config, Json value) { config_[config] = std::move(value); }

void Settings::assume(const Setting& setting, std::initializer_list<Json> values) {
  const Json value = find(setting);
  require(value.is_null() || std::ranges::find(values, value) != values.end(), "{} = {} is not supported",
          name_of(setting), io::to_text(value));
}

void Settings::write(const std::string& gguf, Json value) { written_keys_[gguf] = std::move(value); }

void Settings::write_tensor(const std::string& name, const std::vector<double>& values) {
  written_tensors_[name] = Tensor::from_vector(std::vector<float>(values.begin(), values.end()), Device::cpu());
}

void Settings::ignore(std::initializer_list<const char*> gguf_keys) {
  for (const char* key : gguf_keys) read_keys_.insert(name_of({.gguf = key}));
}

void Settings::refuse_converting(const std::string& what) { inexpressible_ = what; }

void Settings::refuse_unread() const {
  if (!is_gguf()) return;
  for (const auto& [key, value] : values_.items()) {
    // A file with "prism.hadamard" keys holds rotated weights. A feature whose key is 0 is switched off.
    const bool matters = (key.starts_with(gguf_name_ + ".") || key.starts_with("prism.")) && value != 0;
    require(!matters || read_keys_.contains(key), "{} is not supported", key);
  }
}

void Settings::write_to(io::GgufWriter& out) const {
  require(inexpressible_.empty(), "GGUF cannot express {}", inexpressible_);
  out.set("general.architecture", gguf_name_);
  for (const auto& [key, value] : written_keys_) {
    const std::string name = gguf_key(key);
    if (value.is_number_integer()) out.set(name, value.get<uint32_t>());
    if (value.is_number_float()) out.set(name, value.get<float>());
    if (value.is_boolean()) out.set(name, value.get<bool>());
    if (value.is_string()) out.set(name, value.get<std::string>());
    if (!value.is_array() || value.empty()) continue;
    if (value[0].is_string()) out.set(name, value.get<std::vector<std::string>>());
    if (value[0].is_boolean()) out.set(name, value.get<std::vector<bool>>());
    if (value[0].is_number()) out.set(name, value.get<std::vector<int32_t>>());
  }
  for (const auto& [name, tensor] : written_tensors_) out.add_tensor(name, tensor, [kept = tensor] { return kept; });
}

}  // namespace frit::llm
