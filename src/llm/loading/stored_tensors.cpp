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

/// As a folder has it. Checkpoints from TensorFlow's days have other names for a layer norm's weight and bias.
std::string folder_name(const StoredRow& stored, const TensorTable& table, Checkpoint& file) {
  const std::string plain = folder_prefix(table, stored) + stored.name.folder;
  const char* usual = stored.is_bias ? ".bias" : ".weight";
  for (const char* ending : {usual, stored.is_bias ? ".beta" : ".gamma"}) {
    for (const std::string& name : {table.optional_prefix + plain + ending, plain + ending}) {
      if (file.has(of_expert(name, 0))) return name;
    }
  }
  return plain + usual;
}

/// Whether the file has it. Either way, it gets the name that it should have there.
bool locate(StoredRow& stored, const TensorTable& table, Checkpoint& file) {
  stored.stored_name = file.is_gguf() ? stored.gguf_name() : folder_name(stored, table, file);
  stored.options.transposed = stored.options.transposed && !file.is_gguf() && !stored.is_bias;
  if (file.is_gguf()) stored.options.skipped_rows = 0;
  if (!file.has(of_expert(stored.stored_name, 0))) return false;
  const bool is_one_row = stored.inner_axes.size() == 1 && stored.shape()[0] == 1;
  stored.is_squeezed = is_one_row && file.is_gguf() && file.describe(stored.stored_name).rank() == 1;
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
    known_prefixes.insert({prefix, table.optional_prefix + prefix});
  }
  for (const std::string& name : file.unused_names()) {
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

std::string StoredRow::gguf_name() const {
  return (layer ? fmt::format("blk.{}.", *layer) : "") + name.gguf + (is_bias ? ".bias" : ".weight");
}

std::vector<StoredRow> find_tensors(const TensorTable& table, Checkpoint& file) {
  const int64_t vocabulary = embedding_rows(table, file);
  std::vector<StoredRow> tensors;
  bool has_output = false;
  for (const TensorRow& row : table.rows) {
    StoredRow stored{row};
    if (row.parts[0].axis.split == Split::vocabulary) stored.parts[0].axis = {vocabulary, Split::vocabulary};
    if (!locate(stored, table, file) && row.options.is_optional) continue;
    stored.dtype = checked_dtype(file, stored);
    tensors.push_back(stored);
    has_output = has_output || row.options.role == Role::output;

    stored.is_bias = true;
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
