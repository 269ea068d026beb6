// A model's settings, from config.json or from GGUF's metadata.
#pragma once

#include <set>

#include "io/formats/gguf_writer.hpp"
#include "llm/loading/checkpoint.hpp"

namespace frit::llm {

/// One setting, by its name in each kind of file.
struct Setting {
  /// Its key in config.json. A dot leads into an object.
  std::string config{};
  /// Its key in GGUF, without the architecture's name and the dot after that. A tokenizer's key is whole.
  std::string gguf{};
  /// transformers' default, which stands for a key that config.json lacks.
  Json usual{};
  /// What it means for config.json to say null, or for GGUF to say nothing or 0.
  Json otherwise{};
};

/// It notes each setting that a family reads. That is how it knows what to write into a converted file, and which of a
/// GGUF file's keys nobody follows.
class Settings {
 public:
  /// `values` is config.json, or GGUF's metadata.
  Settings(const Json& values, std::string model_type, std::string gguf_name, Checkpoint& checkpoint);
  Settings(const Settings&) = delete;
  Settings& operator=(const Settings&) = delete;

  bool is_gguf() const { return checkpoint_.is_gguf(); }
  /// transformers' name for the architecture.
  const std::string& model_type() const { return model_type_; }

  /// Null if it has no value.
  Json find(const Setting& setting);
  /// As a double, a bool, a string, or an int64_t that may be 0.
  template <class T>
  T get(const Setting& setting) {
    return io::value_as<T>(find(setting), name_of(setting));
  }
  /// An integer from 1 to 2^28.
  int64_t size(const Setting& setting);
  std::optional<int64_t> optional_size(const Setting& setting);
  /// A number above 0.
  double positive(const Setting& setting);
  /// `count` positive numbers, or none. GGUF holds them in the tensor of the setting's name.
  std::vector<double> positive_list(const Setting& setting, int64_t count);
  /// One flag for each layer, or none. In config.json, the two `words` stand for false and true.
  std::vector<bool> layer_flags(const Setting& setting, int64_t layers, const std::array<Json, 2>& words);

  /// A size for each layer, if a GGUF file has a list of them, where 0 is allowed.
  std::optional<std::vector<int64_t>> gguf_layer_sizes(const std::string& gguf, int64_t layers);

  /// Changes one of config.json's own keys, as transformers does before it reads them.
  void replace(const std::string& config, Json value);
  /// Refuses any value but these. No value is fine.
  void assume(const Setting& setting, std::initializer_list<Json> values);
  /// Puts a value into a converted file, for a GGUF key that config.json has no counterpart of.
  void write(const std::string& gguf, Json value);
  void write_tensor(const std::string& name, const std::vector<double>& values);
  /// Lets a GGUF file have these keys, which change nothing.
  void ignore(std::initializer_list<const char*> gguf_keys);
  /// A model that sets this can be loaded, but not converted.
  void refuse_converting(const std::string& what);

  /// Refuses the keys of a GGUF file's architecture that were not read, as they may change its arithmetic.
  void refuse_unread() const;
  void write_to(io::GgufWriter& out) const;

 private:
  std::string gguf_key(const std::string& key) const;
  std::string name_of(const Setting& setting) const;

  /// A copy of config.json, which `values_` then is.
  Json config_;
  const Json& values_;
  std::string model_type_;
  std::string gguf_name_;
  Checkpoint& checkpoint_;
  std::set<std::string> read_keys_;
  std::map<std::string, Json> written_keys_;
  std::map<std::string, Tensor> written_tensors_;
  std::string inexpressible_;
};

}  // namespace frit::llm
