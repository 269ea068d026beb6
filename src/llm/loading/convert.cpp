// From a Hugging Face model or another GGUF file to GGUF, laid out as llama.cpp expects it.
#include "core/fail.hpp"
#include "core/text.hpp"
#include "frit/model.hpp"
#include "frit/ops/quantized.hpp"
#include "io/formats/gguf.hpp"
#include "llm/embedding/model_files.hpp"
#include "llm/loading/family.hpp"
#include "llm/loading/generation_defaults.hpp"
#include "llm/loading/stored_tensors.hpp"
#include "llm/text/vocabulary_writer.hpp"

namespace frit {
namespace llm {
namespace {

struct Recipe {
  std::string_view name;
  uint32_t file_type;
  DType usual;
  DType output;
  DType sensitive;
};

const Recipe& find_recipe(const std::string& name) {
  using enum DType;
  static constexpr std::array kRecipes{Recipe{"f32", 0, f32, f32, f32},        Recipe{"f16", 1, f16, f16, f16},
                                       Recipe{"bf16", 32, bf16, bf16, bf16},   Recipe{"q8_0", 7, q8_0, q8_0, q8_0},
                                       Recipe{"q4_0", 2, q4_0, q6_k, q4_0},    Recipe{"q4_k_m", 15, q4_k, q6_k, q6_k},
                                       Recipe{"q5_k_m", 17, q5_k, q6_k, q6_k}, Recipe{"q6_k", 18, q6_k, q6_k, q6_k}};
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
  return dtype == DType::q4_k ? DType::q5_0 : dtype == DType::q5_k ? DType::q5_1 : DType::q8_0;
}

/// The first and last eighth of the layers, and every third one between them.
bool gets_more_bits(int64_t layer, int64_t layers) {
  return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

DType format_for(const StoredRow& stored, const Recipe& recipe, int64_t layers) {
  const Role role = stored.options.role;
  if (stored.inner_axes.empty() || role == Role::exact || role == Role::coefficients) return DType::f32;
  // A model that was trained in MXFP4 has nothing to gain from more bits.
  if (stored.dtype == DType::mxfp4 && is_block(recipe.usual)) return DType::mxfp4;
  const bool is_finer =
      role == Role::very_sensitive || (role == Role::sensitive && gets_more_bits(stored.layer.value_or(0), layers));
  const DType wanted = role == Role::output ? recipe.output : is_finer ? recipe.sensitive : recipe.usual;
  return fitting(wanted, stored.inner_axes.back().size);
}

Tensor converted(const StoredRow& stored, Checkpoint& file, DType dtype) {
  const Shape shape = stored.shape();
  Tensor values = stored.read(file, {0, shape[0]});
  if (is_block(values.dtype())) {
    if (values.dtype() == dtype && (file.is_gguf() || !stored.options.to_gguf)) return values;
    values = dequantize(values);
  }
  if (stored.options.to_gguf && !file.is_gguf()) values = stored.options.to_gguf(values);
  if (const int64_t run = stored.options.interleaved_rows; run > 0 && !file.is_gguf()) {
    values = values.reshape({-1, 2, run / 2, shape.elements() / shape[0]}).swap_axes(1, 2).reshape(shape);
  }
  return narrowed(values, dtype, stored);
}

/// All keys but those that describe the old file's layout or formats, and the tensors that hold settings.
void copy_gguf(Source& source, Checkpoint& checkpoint, std::span<const StoredRow> weights, io::GgufWriter& out) {
  const std::string header = source.gguf()->header_bytes();
  for (const auto& [key, bytes] : io::gguf_entries(header)) {
    const auto starts_key = [&key = key](const char* prefix) { return key.starts_with(prefix); };
    constexpr std::array kOutdated{"general.file_type", "general.quantization_version", "general.alignment", "split.",
                                   "quantize."};
    if (std::ranges::none_of(kOutdated, starts_key)) out.copy_entry(bytes);
  }
  std::set<std::string> names;
  for (const StoredRow& stored : weights) names.insert(stored.stored_name);
  for (const io::TensorFile& file : source.weight_files()) {
    for (const auto& entry : file.header().tensors) {
      const std::string& name = entry.first;
      if (names.contains(name) || checkpoint.is_scale(name)) continue;
      out.add_tensor(name, file.describe(name), [=] { return file.read(name); });
    }
  }
}

/// The writer reads each tensor from `model` when its turn comes.
io::GgufWriter plan_file(Source& source, Description& model, const Recipe& recipe) {
  constexpr uint32_t kQuantisationVersion = 2;
  io::GgufWriter out;
  if (!model.checkpoint.is_gguf()) {
    model.settings->write_to(out);
    write_generation_defaults(read_generation_defaults(source), out);
  }
  const std::vector<StoredRow> tensors = find_tensors(model.architecture.tensors, model.checkpoint);
  if (model.checkpoint.is_gguf()) {
    copy_gguf(source, model.checkpoint, tensors, out);
  } else {
    Vocabulary vocabulary = Vocabulary::read(source);
    write_embedding(model, tensors, vocabulary, out);
    write_vocabulary(std::move(vocabulary), vocabulary_size(tensors), out);
  }
  out.set("general.file_type", recipe.file_type);
  out.set("general.quantization_version", kQuantisationVersion);
  for (const StoredRow& stored : tensors) {
    const DType dtype = format_for(stored, recipe, model.architecture.layer_count());
    out.add_tensor(stored.gguf_name(), Tensor::describe(stored.shape(), dtype),
                   [stored, dtype, &model] { return converted(stored, model.checkpoint, dtype); });
  }
  return out;
}

}  // namespace
}  // namespace llm

void convert(const std::string& source, const std::filesystem::path& output, const ConvertOptions& options) {
  const llm::Recipe& recipe = llm::find_recipe(options.quant);
  const auto file =
      with_subject(output.string(), [&] { return std::make_unique<io::NewFile>(output, options.overwrite); });
  llm::Source opened(source, options.progress);
  const auto model = with_subject(source, [&] { return std::make_unique<llm::Description>(opened, false); });
  const io::GgufWriter writer = with_subject(source, [&] { return llm::plan_file(opened, *model, recipe); });
  with_subject(output.string(), [&] {
    writer.write(*file, options.progress);
    model->checkpoint.require_unchanged();
    file->commit(options.progress);
  });
}

}  // namespace frit
