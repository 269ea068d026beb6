#include "llm/loading/stored_tensors.hpp"

#include <set>

#include "args/dtypes.hpp"
#include "core/fail.hpp"
#include "core/integers.hpp"
#include "frit/ops/movement.hpp"
#include "frit/ops/quantized.hpp"
#include "llm/finite.hpp"

namespace frit::llm {
namespace {

constexpr std::string_view kExpertNumber = "{}";

std::string of_expert(std::string name, int64_t expert) {
  const size_t slot = name.find(kExpertNumber);
  return slot == std::string::npos ? name : name.replace(slot, kExpertNumber.size(), std::to_string(expert));
}

std::string folder_prefix(const TensorTable& table, const TensorRow& row) {
  return row.layer ? fmt::format("{}.{}.", table.layer_prefix, *row.layer) : "";
}

/// What may come before a folder's names. A model with a vision tower has one of the last three.
std::array<std::string, 5> outer_prefixes(const TensorTable& table) {
  return {table.optional_prefix, "", "model.language_model.", "language_model.model.", "language_model."};
}

std::string gguf_prefix(const TensorRow& row) { return row.layer ? fmt::format("blk.{}.", *row.layer) : ""; }

/// The file's name for one of a row's tensors, if it has that.
std::optional<std::string> find_name(const TensorTable& table, const TensorRow& row, const std::string& name,
                                     Checkpoint& file) {
  if (file.is_gguf()) return file.has(gguf_prefix(row) + name) ? std::optional(gguf_prefix(row) + name) : std::nullopt;
  const std::string inner = folder_prefix(table, row) + name;
  for (const std::string& outer : outer_prefixes(table)) {
    if (std::string whole = outer + inner; file.has(of_expert(whole, 0))) return whole;
  }
  return std::nullopt;
}

bool locate_other_form(StoredRow& stored, const TensorTable& table, Checkpoint& file) {
  for (const StoredForm& form : stored.options.other_forms) {
    const auto name = find_name(table, stored, file.is_gguf() ? form.gguf : form.folder, file);
    if (!name) continue;
    stored.stored_name = *name;
    stored.form = form;
    return true;
  }
  return false;
}

/// Whether the file has it. Either way, it gets the name that it should have there.
bool locate(StoredRow& stored, const TensorTable& table, Checkpoint& file) {
  TensorOptions& options = stored.options;
  options.transposed = options.transposed && !file.is_gguf() && !stored.is_bias;
  if (file.is_gguf()) options.skipped_rows = 0;
  const std::string& stem = file.is_gguf() ? stored.name.gguf : stored.name.folder;
  const std::string usual = stem + stored.ending();
  std::optional<std::string> name = find_name(table, stored, usual, file);
  // Checkpoints from TensorFlow's days have other names for a layer norm's weight and bias.
  if (!name) name = find_name(table, stored, stem + (stored.is_bias ? ".beta" : ".gamma"), file);
  stored.stored_name = name.value_or((file.is_gguf() ? gguf_prefix(stored) : folder_prefix(table, stored)) + usual);
  stored.form.reset();
  if (!name) return !stored.is_bias && locate_other_form(stored, table, file);
  // Such a tensor has been applied to its FP8 weight already.
  if (file.is_scale(of_expert(*name, 0))) return false;
  const Shape shape = stored.shape();
  const int rank = file.describe(of_expert(*name, 0)).rank();
  if (file.is_gguf() && shape.rank() == 2 && shape[0] == 1 && rank == 1) stored.is_squeezed = true;
  // A folder has a depthwise convolution as [channels, 1, taps].
  if (options.role == Role::coefficients && shape.rank() == 2 && rank == 3)
    stored.form = {.shape = {shape[0], 1, shape[1]}, .change = [](const Tensor& all) { return all.select(1, 0); }};
  return true;
}

DType checked_dtype(Checkpoint& file, const std::string& name, const Shape& expected) {
  const Tensor found = file.describe(name);
  require(found.shape() == expected, "tensor {} has shape {}, expected {}", name, found.shape(), expected);
  if (!kFloats.contains(found.dtype()) && !(is_block(found.dtype()) && found.rank() > 1)) {
    fail(ErrorKind::type, "tensor {} has dtype {}, which a model cannot compute with", name, found.dtype());
  }
  return found.dtype();
}

DType checked_dtype(Checkpoint& file, const StoredRow& stored) {
  const Shape shape = stored.shape();
  const std::string& name = stored.stored_name;
  if (stored.form) {
    const DType dtype = checked_dtype(file, name, stored.form->shape);
    return stored.form->is_dense && is_block(dtype) ? DType::bf16 : dtype;
  }
  if (stored.options.transposed) {
    const DType dtype = checked_dtype(file, name, {shape[1], shape[0]});
    require(!is_block(dtype), "tensor {} is FP8, which is not supported for a matrix that is stored transposed", name);
    return dtype;
  }
  if (stored.is_squeezed) return checked_dtype(file, name, shape.without(0));
  if (of_expert(name, 0) == name)
    return checked_dtype(file, name, shape.with(0, stored.options.skipped_rows + shape[0]));
  const DType first = checked_dtype(file, of_expert(name, 0), shape.without(0));
  for (int64_t expert = 1; expert < shape[0]; ++expert) {
    const std::string own = of_expert(name, expert);
    require(checked_dtype(file, own, shape.without(0)) == first, "tensor {} differs in dtype from expert 0's", own);
  }
  return first;
}

int64_t embedding_rows(const TensorTable& table, Checkpoint& file) {
  StoredRow stored{*std::ranges::find(table.rows, Role::embedding, [](const auto& row) { return row.options.role; })};
  locate(stored, table, file);
  const Shape shape = file.describe(stored.stored_name).shape();
  require(shape.rank() == 2 && shape[0] > 0 && shape[0] <= INT32_MAX,
          "the embedding has shape {}, expected [tokens, {}]", shape, stored.inner_axes[0].size);
  return shape[0];
}

void refuse_unused(const TensorTable& table, Checkpoint& file) {
  std::set<std::string, std::less<>> known_prefixes;
  for (const TensorRow& row : table.rows) {
    const std::string prefix = row.layer ? folder_prefix(table, row) : row.name.folder + ".";
    for (const std::string& outer : outer_prefixes(table)) known_prefixes.insert(outer + prefix);
  }
  for (const TensorRow& row : table.ignored) {
    const std::string stem = file.is_gguf() ? row.name.gguf : row.name.folder;
    if (const auto name = find_name(table, row, stem + ".weight", file)) file.describe(*name);
  }
  for (const std::string& name : file.unused_names()) {
    if (name.starts_with("blk.") && std::strtoll(&name[4], nullptr, 10) >= table.first_extra_layer.value_or(INT64_MAX))
      continue;
    const auto after = known_prefixes.upper_bound(name);
    const bool is_inside = after != known_prefixes.begin() && name.starts_with(*std::prev(after));
    const bool is_buffer = std::ranges::any_of(table.buffers, [&](const auto& each) { return name.ends_with(each); });
    require(!file.is_gguf() && (!is_inside || is_buffer), "tensor {} is not supported in this architecture", name);
  }
}

}  // namespace

Shape StoredRow::shape() const {
  Shape extents{0};
  for (const Part& part : parts) extents = extents.with(0, extents[0] + part.axis.size);
  for (const Axis& axis : inner_axes) extents.push_back(axis.size);
  return extents;
}

Tensor StoredRow::read(Checkpoint& file, Share rows) const {
  const bool is_changed = options.from_folder && !file.is_gguf() && !is_bias;
  if (!form && !is_changed) return read_unchanged(file, rows);
  Tensor whole = form ? file.read(stored_name, {0, form->shape[0]}) : read_unchanged(file, {0, shape()[0]});
  if (form) whole = form->change(whole.dtype() == dtype ? whole : dequantize(whole, {.dtype = dtype}));
  return (is_changed ? options.from_folder(whole) : whole).slice(0, rows.first, rows.last).contiguous();
}

Tensor StoredRow::read_unchanged(Checkpoint& file, Share rows) const {
  if (options.transposed) {
    return file.read(stored_name, {0, inner_axes[0].size}).swap_axes(0, 1).slice(0, rows.first, rows.last);
  }
  if (is_squeezed) return file.read(stored_name, {0, inner_axes[0].size}).expand_dims(0);
  if (of_expert(stored_name, 0) == stored_name)
    return file.read(stored_name, {options.skipped_rows + rows.first, options.skipped_rows + rows.last});
  Tensor stacked = Tensor::empty(shape().with(0, rows.size()), dtype, Device::cpu());
  for (int64_t i = 0; i < rows.size(); ++i) {
    copy(file.read(of_expert(stored_name, rows.first + i), {0, inner_axes[0].size}), {.out = stacked.select(0, i)});
  }
  return stacked;
}

std::string StoredRow::gguf_name() const { return gguf_prefix(*this) + name.gguf + ending(); }

std::vector<StoredRow> find_tensors(const TensorTable& table, Checkpoint& file) {
  const int64_t vocabulary = embedding_rows(table, file);
  std::vector<StoredRow> tensors;
  bool has_output = false;
  for (const TensorRow& row : table.rows) {
    StoredRow stored{row};
    if (const Axis& first = row.parts[0].axis; first.size == 0) stored.parts[0].axis = {vocabulary, first.split};
    if (!locate(stored, table, file) && row.options.is_optional) continue;
    stored.dtype = checked_dtype(file, stored);
    tensors.push_back(stored);
    has_output = has_output || row.options.role == Role::output;

    stored.is_bias = true;
    stored.is_squeezed = false;
    stored.inner_axes.clear();
    if (!row.options.bias || !locate(stored, table, file)) continue;
    stored.dtype = checked_dtype(file, stored);
    tensors.push_back(stored);
  }
  for (StoredRow& stored : tensors) {
    if (stored.options.role == Role::embedding && !has_output) stored.options.role = Role::output;
  }
  refuse_unused(table, file);
  return tensors;
}

int64_t vocabulary_size(std::span<const StoredRow> tensors) {
  return std::ranges::find(tensors, Role::output, [](const auto& each) { return each.options.role; })->shape()[0];
}

Tensor narrowed(const Tensor& values, DType dtype, const StoredRow& stored) {
  constexpr int64_t kValuesAtOnce = 1 << 22;
  Tensor result = is_block(dtype) ? quantize(values, dtype) : values.astype(dtype).contiguous();
  if (dtype != DType::f16 && !is_block(dtype)) return result;
  const int64_t rows = values.size(0);
  const int64_t step = ceil_div(kValuesAtOnce * rows, std::max<int64_t>(values.elements(), 1));
  for (int64_t first = 0; first < rows; first += step) {
    const auto part_of = [&](const Tensor& whole) { return whole.slice(0, first, std::min(rows, first + step)); };
    require(is_finite(part_of(values)), "tensor {} holds NaN or infinity", stored.stored_name);
    require(is_finite(is_block(dtype) ? dequantize(part_of(result)) : part_of(result)),
            "tensor {} has a value beyond the range of {}: choose bf16 or f32", stored.stored_name, dtype);
  }
  return result;
}

}  // namespace frit::llm
