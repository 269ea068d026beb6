// The table of tensors, matched against a checkpoint.
#pragma once

#include "llm/loading/checkpoint.hpp"
#include "llm/loading/tensor_table.hpp"

namespace frit::llm {

/// The weight or the bias of a row of the table. Its shape and dtype have been checked.
struct StoredRow : TensorRow {
  /// With the axes of the table, however the file holds it.
  Shape shape() const;
  /// Entries of the first axis, on the CPU.
  Tensor read(Checkpoint& file, Share rows) const;
  Tensor read_unchanged(Checkpoint& file, Share rows) const;
  std::string gguf_name() const;
  const char* ending() const { return options.has_whole_names ? "" : is_bias ? ".bias" : ".weight"; }

  bool is_bias = false;
  /// As the file has it, but with "{}" for the number of an expert.
  std::string stored_name{};
  DType dtype = DType::f32;
  /// Unless the file has it as the table does.
  std::optional<StoredForm> form{};
  /// GGUF may hold a matrix of one row as a vector.
  bool is_squeezed = false;
};

/// In the order of the table. A tensor that is missing or misshapen is an error, and so is one that the table lacks:
/// anywhere in GGUF, or inside a layer or the output of a folder. Others, such as a vision tower's, are left alone.
std::vector<StoredRow> find_tensors(const TensorTable& table, Checkpoint& file);

int64_t vocabulary_size(std::span<const StoredRow> tensors);

/// Dense `values` in another format. It fails where f16 or a block format would give infinity or NaN.
Tensor narrowed(const Tensor& values, DType dtype, const StoredRow& stored);

}  // namespace frit::llm
