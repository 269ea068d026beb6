// The tensors that a model calls for. Loading, sharding and converting all walk this one table.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>

#include "frit/tensor.hpp"

namespace frit::llm {

/// A weight, and its bias if it has one. Copies share them, so a layer holds the modules that loading fills in.
class Module {
 public:
  explicit operator bool() const { return static_cast<bool>(weight()); }
  bool operator==(const Module&) const = default;
  Tensor& weight() const { return tensors_->first; }
  Tensor& bias() const { return tensors_->second; }

 private:
  std::shared_ptr<std::pair<Tensor, Tensor>> tensors_ = std::make_shared<std::pair<Tensor, Tensor>>();
};

/// What an axis runs over, where ranks divide that among themselves.
enum class Split : uint8_t { none, heads, hidden, expert_hidden, experts, vocabulary };

struct Axis {
  Axis(int64_t length, Split divided = Split::none, std::optional<int64_t> pieces = {})
      : size(length), split(divided), units(pieces.value_or(length)) {}

  /// The file says how long this is.
  static Axis vocabulary(Split divided = Split::vocabulary) { return {0, divided}; }

  int64_t size;
  Split split;
  /// Ranks take whole units. For the axes of attention, a unit is a KV head and its query heads.
  int64_t units;
};

/// It decides a tensor's format in a converted file, and its layout on the device.
enum class Role : uint8_t {
  ordinary,
  /// Quantising it costs the most accuracy, so mixed formats give it more bits in half of the layers.
  sensitive,
  /// Likewise, in every layer.
  very_sensitive,
  /// It is small, and stays in f32.
  exact,
  /// It is no matrix of a product, and is f32 on the device too.
  coefficients,
  /// It is looked up by token. Without an `output`, it serves as that too.
  embedding,
  output,
};

/// It takes a whole tensor on the CPU, and may give a view of it.
using TensorChange = std::function<Tensor(const Tensor&)>;

/// Another form in which files hold a tensor, such as joined with others.
struct StoredForm {
  /// The whole names, but for a layer's prefix and number. An empty one means that no such file has this form.
  std::string folder{};
  std::string gguf{};
  Shape shape;
  /// From that to the table's shape.
  TensorChange change;
  /// The change needs single values, so a block format is widened to bf16 first.
  bool is_dense = false;
};

struct TensorOptions {
  Role role = Role::ordinary;
  bool is_optional = false;
  /// The file may have a bias beside it.
  bool bias = false;
  /// A folder holds it as [inputs, outputs].
  bool transposed = false;
  /// GGUF interleaves the two halves of each run of this many rows, so that rotary pairs are neighbours.
  int64_t interleaved_rows = 0;
  /// A vector is multiplied by this as it is loaded.
  double factor = 1;
  /// A folder has this many more rows before its first, which are never used.
  int64_t skipped_rows = 0;
  /// It multiplies whole texts, and never the single tokens of decoding.
  bool meets_many_rows = false;
  /// The names have their endings already.
  bool has_whole_names = false;
  /// It stands outside the layers, and yet is multiplied by and not looked up.
  bool is_multiplied = false;
  /// Like the embedding, it has a row for each token, which `rows_of` looks up.
  bool is_token_table = false;
  std::vector<StoredForm> other_forms{};
  /// What llama.cpp's converter does to a folder's values. Loading does the first too.
  TensorChange from_folder{};
  TensorChange to_gguf{};
  /// What loading alone does, to the tensor of either kind of file.
  TensorChange on_load{};
};

/// The names leave out ".weight", and in a layer its prefix and number. With "{}" in `folder`, each expert has a
/// tensor.
struct TensorName {
  std::string folder;
  std::string gguf;
};

struct TensorRow {
  /// A run of the first axis, and the module that receives it. Where the last part's module is all there is, it
  /// receives them all, joined.
  struct Part {
    Axis axis;
    std::optional<Module> module;
  };

  /// Absent outside the layers.
  std::optional<int64_t> layer;
  TensorName name;
  std::vector<Part> parts;
  /// Those after the first. A matrix is [outputs, inputs], and experts are [experts, outputs, inputs].
  std::vector<Axis> inner_axes;
  TensorOptions options;
};

struct TensorTable {
  using LayerIndex = std::optional<int64_t>;

  Module add(LayerIndex layer, TensorName name, const std::vector<Axis>& shape, const TensorOptions& options = {}) {
    return add_joined(layer, std::move(name), {shape[0]}, {shape.begin() + 1, shape.end()}, options);
  }

  /// A tensor that stacks several along its first axis. Each rank holds its share of each, stacked likewise.
  Module add_joined(LayerIndex layer, TensorName name, const std::vector<Axis>& parts, std::vector<Axis> inner_axes,
                    const TensorOptions& options = {}) {
    TensorRow& row = rows.emplace_back(TensorRow{layer, std::move(name), {}, std::move(inner_axes), options});
    for (const Axis& axis : parts) row.parts.push_back({axis, std::nullopt});
    return row.parts.back().module.emplace();
  }

  /// The same, but each part is loaded as a module of its own.
  std::vector<Module> add_parts(LayerIndex layer, TensorName name, const std::vector<Axis>& parts,
                                std::vector<Axis> inner_axes, const TensorOptions& options = {}) {
    add_joined(layer, std::move(name), parts, std::move(inner_axes), options);
    std::vector<Module> modules;
    for (TensorRow::Part& part : rows.back().parts) modules.push_back(part.module.emplace());
    return modules;
  }

  /// A tensor that files may have, and that is never used.
  void ignore(LayerIndex layer, TensorName name) { ignored.push_back({layer, std::move(name), {}, {}, {}}); }

  /// Values that follow from the settings, as f32 on the device.
  Module add_constant(const std::vector<double>& values) {
    return constants.emplace_back(std::vector<float>(values.begin(), values.end()), Module()).second;
  }

  TensorRow& row_of(const Module& module) {
    return *std::ranges::find_if(rows, [&](const TensorRow& row) { return row.parts.back().module == module; });
  }

  std::vector<TensorRow> rows;
  std::vector<TensorRow> ignored;
  /// GGUF's layers from this one on only predict further tokens, and are left out.
  std::optional<int64_t> first_extra_layer;
  std::vector<std::pair<std::vector<float>, Module>> constants;
  /// In a folder, this comes before a layer's number.
  std::string layer_prefix = "layers";
  /// Folders differ in whether they put this before every name but the output's.
  std::string optional_prefix = "model.";
  /// The endings of the tensors in a folder's layers that are no weights. Any other that the table lacks is refused.
  std::vector<std::string> buffers{"rotary_emb.inv_freq"};
};

}  // namespace frit::llm
