#include "llm/loading/checkpoint.hpp"

#include <cmath>

#include "args/dtypes.hpp"
#include "core/fail.hpp"
#include "llm/loading/mxfp4_weight.hpp"

namespace frit::llm {
namespace {

/// frit finds such scales as it runs, where it needs any.
bool is_activation_scale(const std::string& name) {
  constexpr std::array kEndings{".input_scale", ".activation_scale", ".input_scale_ub", ".output_scale", ".q_scale",
                                ".k_scale",     ".v_scale",          ".kv_scale",       ".prob_scale"};
  return std::ranges::any_of(kEndings, [&](const char* ending) { return name.ends_with(ending); });
}

}  // namespace

void Checkpoint::follow_quantization(const Json& config) {
  if (!config.is_null() && !config.empty() && io::member(config, "quant_method") != "mxfp4")
    fp8_ = Fp8Settings::of_config(config);
}

void Checkpoint::open() {
  if (!files_.empty()) return;
  files_ = source_.weight_files();
  bool has_fp8 = false;
  for (const io::TensorFile& file : files_) {
    for (const auto& [name, tensor] : file.header().tensors) {
      index_.emplace(name, Place{&file});
      has_fp8 = has_fp8 || tensor.dtype == DType::f8_e4m3;
    }
  }
  if (!has_fp8) return;
  if (is_gguf()) fp8_.emplace();
  if (const Json file = fp8_ ? Json() : source_.optional_json("hf_quant_config.json"); !file.is_null())
    fp8_ = Fp8Settings::of_modelopt_file(file);
  for (auto& [name, place] : index_) place.is_scale = is_activation_scale(name);
}

std::map<std::string, Checkpoint::Place>& Checkpoint::index() {
  open();
  return index_;
}

std::string Checkpoint::scales_of(const std::string& name) {
  const std::string module = name.substr(0, name.rfind('.'));
  for (const std::string& scales :
       is_gguf() ? std::vector{module + ".scale"} : std::vector{name + "_scale_inv", name + "_scale"}) {
    if (has(scales)) return scales;
  }
  return {};
}

std::optional<Fp8Weight> Checkpoint::as_fp8(const std::string& name) {
  const Tensor codes = index().at(name).file->describe(name);
  if (codes.dtype() != DType::f8_e4m3 || codes.rank() < 2 || codes.rank() > 3) return std::nullopt;
  return with_subject("tensor " + name, [&] {
    require(fp8_.has_value(), "it has dtype {}, but config.json has no quantization_config", codes.dtype());
    const std::string scales = scales_of(name);
    // GGUF leaves out scales of 1.
    if (scales.empty() && is_gguf()) return Fp8Weight(codes.shape(), codes.shape().without(-1).without(-1), *fp8_);
    require(!scales.empty(), "it has dtype {}, but neither {}_scale_inv nor {}_scale", codes.dtype(), name, name);
    Place& place = index_.at(scales);
    place.is_scale = true;
    const Tensor described = place.file->describe(scales);
    if (!kFloats.contains(described.dtype()))
      fail(ErrorKind::type, "its scales have dtype {}, expected {}", described.dtype(), kFloats.str());
    return Fp8Weight(codes.shape(), described.shape(), *fp8_);
  });
}

std::string Checkpoint::exponents_of(const std::string& name) {
  constexpr std::string_view kCodes = "_blocks";
  const std::string exponents = name.ends_with(kCodes) ? name.substr(0, name.size() - kCodes.size()) + "_scales" : "";
  return has(exponents) ? exponents : "";
}

Tensor Checkpoint::describe(const std::string& name) {
  require(has(name), "there is no tensor called {}", name);
  Place& place = index_.at(name);
  place.is_used = true;
  const Tensor stored = place.file->describe(name);
  if (const std::string exponents = exponents_of(name); !exponents.empty()) {
    const Shape shape = with_subject("tensor " + name, [&] { return mxfp4_shape(stored, describe(exponents)); });
    return Tensor::describe(shape, DType::mxfp4);
  }
  const std::optional<Fp8Weight> weight = as_fp8(name);
  return weight ? Tensor::describe(stored.shape(), weight->dtype()) : stored;
}

Tensor Checkpoint::read(const std::string& name, Share rows) {
  const io::TensorFile& file = *index().at(name).file;
  Tensor stored = shared_ ? file.view(name).slice(0, rows.first, rows.last) : file.read(name, rows.first, rows.last);
  if (const std::string exponents = exponents_of(name); !exponents.empty())
    return join_mxfp4(stored, read(exponents, rows));
  const std::optional<Fp8Weight> weight = as_fp8(name);
  if (!weight) return stored;
  const std::string scales = scales_of(name);
  const std::vector<float> values =
      scales.empty() ? std::vector<float>(rows.last, 1) : index_.at(scales).file->read(scales).to_vector<float>();
  require(std::ranges::all_of(values, [](float each) { return std::isfinite(each); }),
          "tensor {} holds NaN or infinity", scales);
  return weight->join(stored, rows, values);
}

bool Checkpoint::is_scale(const std::string& name) { return index().at(name).is_scale; }

std::vector<std::string> Checkpoint::unused_names() {
  std::vector<std::string> names;
  for (const auto& [name, place] : index()) {
    if (!place.is_used && !place.is_scale) names.push_back(name);
  }
  return names;
}

void Checkpoint::require_unchanged() const {
  for (const io::TensorFile& file : files_) file.require_unchanged();
}

}  // namespace frit::llm
