// From a Hugging Face model to GGUF, laid out as llama.cpp expects it.
#include "core/fail.hpp"
#include "core/text.hpp"
#include "frit/model.hpp"
#include "frit/ops/quantized.hpp"
#include "io/formats/gguf_writer.hpp"
#include "llm/loading/checkpoint.hpp"
#include "llm/loading/parts.hpp"
#include "llm/text/vocabulary_writer.hpp"

namespace frit {
namespace llm {
namespace {

struct Recipe {
  std::string_view name;
  uint32_t file_type;
  DType usual;
  DType output;
  /// For the values and the down projection of some layers, where errors cost most.
  DType finer;
};

const Recipe& find_recipe(const std::string& name) {
  using enum DType;
  static constexpr std::array kRecipes{Recipe{"f32", 0, f32, f32, f32},      Recipe{"f16", 1, f16, f16, f16},
                                       Recipe{"bf16", 32, bf16, bf16, bf16}, Recipe{"q8_0", 7, q8_0, q8_0, q8_0},
                                       Recipe{"q4_0", 2, q4_0, q6_k, q4_0},  Recipe{"q4_k_m", 15, q4_k, q6_k, q6_k}};
  std::string known;
  for (const Recipe& recipe : kRecipes) {
    if (recipe.name == lower_case(name)) return recipe;
    known += fmt::format(" {}", recipe.name);
  }
  fail(ErrorKind::value, "unknown quantisation '{}', expected one of{}", name, known);
}

/// The format itself if rows hold whole blocks of it, else the nearest that is at least as fine.
DType fitting(DType dtype, int64_t columns) {
  if (columns % info(dtype).values == 0) return dtype;
  if (columns % info(DType::q8_0).values != 0) return DType::f16;
  return dtype == DType::q4_k ? DType::q5_0 : DType::q8_0;
}

void write_sizes(const Architecture& model, const Recipe& recipe, io::GgufWriter& out) {
  constexpr uint32_t kQuantisationVersion = 2;
  const auto integer = [&](const char* key, int64_t value) {
    out.set(model.gguf_name + key, static_cast<uint32_t>(value));
  };
  const auto real = [&](const char* key, double value) { out.set(model.gguf_name + key, static_cast<float>(value)); };
  out.set("general.architecture", model.gguf_name);
  out.set("general.file_type", recipe.file_type);
  out.set("general.quantization_version", kQuantisationVersion);
  integer(".block_count", model.layers);
  integer(".context_length", model.context);
  integer(".embedding_length", model.width);
  integer(".feed_forward_length", model.hidden);
  integer(".attention.head_count", model.heads);
  integer(".attention.head_count_kv", model.kv_heads);
  if (model.experts > 0) {
    require(model.renormalizes_gates, "GGUF cannot express that norm_topk_prob is false");
    integer(".expert_count", model.experts);
    integer(".expert_used_count", model.experts_per_token);
    integer(".expert_feed_forward_length", model.hidden);
  }
  if (model.block == Block::gpt2) return real(".attention.layer_norm_epsilon", model.eps);
  real(".attention.layer_norm_rms_epsilon", model.eps);
  integer(".attention.key_length", model.head_dim);
  integer(".attention.value_length", model.head_dim);
  if (model.window) integer(".attention.sliding_window", *model.window);
  integer(".rope.dimension_count", model.rope_width);
  real(".rope.freq_base", model.rope_base);
  if (model.rope_scaling.factor == 1 || model.rope_scaling.original_context != 0) return;
  out.set(model.gguf_name + ".rope.scaling.type", std::string("linear"));
  real(".rope.scaling.factor", model.rope_scaling.factor);
}

class Converter {
 public:
  Converter(Source& source, const Recipe& recipe)
      : model_(Architecture::read(source)), recipe_(recipe), file_(source, model_.parts.optional_prefix) {
    const int64_t rows = vocabulary_rows(model_, file_);
    write_sizes(model_, recipe, out_);
    write_vocabulary(Vocabulary::read(source), rows, out_);
    for_each_part(model_, file_, [&](const StoredPart& part) { add_part(part); });
    if (model_.rope_scaling.original_context == 0) return;
    std::vector<float> divisors;
    for (int64_t pair = 0; pair < model_.rope_width / 2; ++pair)
      divisors.push_back(static_cast<float>(model_.rope_divisor(pair)));
    const Tensor tensor = Tensor::from_vector(divisors, Device::cpu());
    out_.add_tensor(kRopeDivisors, tensor, [tensor] { return Tensor(tensor); });
  }

  const io::GgufWriter& writer() const { return out_; }

 private:
  DType dtype_for(const StoredPart& part) const {
    if (part.tensor.rank() == 1 || part.role == &PartNames::positions || part.role == &PartNames::router)
      return DType::f32;
    // The first and last eighth of the layers, and every third one between them.
    const int64_t eighth = model_.layers / 8;
    const bool chosen = part.layer < eighth || part.layer >= 7 * model_.layers / 8 || (part.layer - eighth) % 3 == 2;
    const bool costly =
        part.role == &PartNames::v || part.role == &PartNames::down || part.role == &PartNames::expert_down;
    const DType wanted = part.is_output                                       ? recipe_.output
                         : (chosen && costly) || part.role == &PartNames::qkv ? recipe_.finer
                                                                              : recipe_.usual;
    return fitting(wanted, part.tensor.size(-1));
  }

  void add_part(const StoredPart& part) {
    const DType dtype = dtype_for(part);
    const bool turns = part.role == &PartNames::q || part.role == &PartNames::k;
    const bool reordered = turns && model_.gguf_rope_style != model_.rope_style;
    out_.add_tensor(part.name_in(kGgufParts), Tensor::describe(part.tensor.shape(), dtype), [=, this] {
      Tensor values = part.values();
      if (reordered) {
        const int64_t columns = values.elements() / values.size(0);
        values = values.reshape({-1, 2, model_.head_dim / 2, columns}).swap_axes(1, 2).reshape(values.shape());
      }
      values = is_block(dtype) ? quantize(values, dtype) : values.astype(dtype).contiguous();
      part.release_from(file_);
      return values;
    });
  }

  Architecture model_;
  const Recipe& recipe_;
  Checkpoint file_;
  io::GgufWriter out_;
};

}  // namespace
}  // namespace llm

void convert(const std::string& source, const std::filesystem::path& output, const ConvertOptions& options) {
  const llm::Recipe& recipe = llm::find_recipe(options.quant);
  const auto file =
      with_subject(output.string(), [&] { return std::make_unique<io::NewFile>(output, options.overwrite); });
  llm::Source opened(source, options.progress);
  require(opened.gguf() == nullptr, "{}: it is GGUF already: convert takes a Hugging Face folder or hub name", source);
  const auto converter = with_subject(source, [&] { return std::make_unique<llm::Converter>(opened, recipe); });
  with_subject(output.string(), [&] {
    converter->writer().write(*file, options.progress);
    file->commit();
  });
}

}  // namespace frit
