#include "llm/loading/weights.hpp"

#include "core/tensor/storage.hpp"
#include "frit/ops/elementwise.hpp"
#include "frit/ops/movement.hpp"
#include "frit/ops/quantized.hpp"

namespace frit::llm {
namespace {

int64_t bytes_of(const StoredRow& stored) {
  return static_cast<int64_t>(Tensor::describe(stored.shape(), stored.dtype).bytes());
}

/// Runs of rows, one after the other, cut down to this rank's share of the other axes.
Tensor read_share(const StoredRow& stored, std::span<const Share> runs, const Shard& shard, Checkpoint& file) {
  const Share spanned{runs.front().first, runs.back().last};
  const TensorChange& change = stored.options.on_load;
  Tensor values = change ? change(stored.read(file, {0, stored.shape()[0]})).slice(0, spanned.first, spanned.last)
                         : stored.read(file, spanned);
  int64_t rows = 0;
  for (const Share run : runs) rows += run.size();
  if (rows < values.size(0)) {
    const Tensor joined = Tensor::empty(values.shape().with(0, rows), values.dtype(), Device::cpu());
    int64_t done = 0;
    for (const Share run : runs) {
      const int64_t first = run.first - runs.front().first;
      copy(values.slice(0, first, first + run.size()), {.out = joined.slice(0, done, done + run.size())});
      done += run.size();
    }
    values = joined;
  }
  for (int axis = 1; axis < values.rank(); ++axis) {
    const Share own = shard.share(stored, stored.inner_axes[axis - 1]);
    values = values.slice(axis, own.first, own.last);
  }
  return values;
}

Tensor dense_matrix(const StoredRow& stored, const Tensor& placed, const LoadOptions& options) {
  const DType dtype = options.dtype.value_or(placed.dtype());
  const Tensor matrix = dtype != placed.dtype() ? narrowed(placed, dtype, stored) : placed;
  // A CPU multiplies many rows a quarter faster by an f32 matrix whose columns are contiguous.
  const bool by_columns =
      stored.options.meets_many_rows && dtype == DType::f32 && placed.device().is_cpu() && !options.shared;
  return by_columns ? matrix.swap_axes(0, 1).contiguous().swap_axes(0, 1) : matrix.contiguous();
}

Tensor on_device(const StoredRow& stored, const Tensor& values, Device device, const LoadOptions& options) {
  const Tensor placed = values.to(device);
  if (placed.rank() == 1 || stored.options.role == Role::coefficients)
    return multiply(is_block(placed.dtype()) ? dequantize(placed) : placed.astype(DType::f32), stored.options.factor);
  if (!is_block(placed.dtype())) return dense_matrix(stored, placed, options);
  const bool is_looked_up = !stored.layer && stored.options.role != Role::output && !stored.options.is_multiplied;
  if (is_looked_up || (placed.rank() == 3 && placed.size(1) % kPanelRows != 0)) return placed.contiguous();
  return pack(placed.rank() == 3 ? placed.reshape({placed.size(0) * placed.size(1), placed.size(2)}) : placed);
}

}  // namespace

void load_weights(const TensorTable& table, std::span<const StoredRow> tensors, Checkpoint& file, const Ranks& ranks,
                  const Placement& placement, const LoadOptions& options, ModelInfo& info) {
  constexpr int64_t kWorthTrimming = 64 << 20;
  const Shard shard(ranks, tensors);
  int64_t total_bytes = 0;
  int64_t done_bytes = 0;
  for (const StoredRow& stored : tensors) total_bytes += bytes_of(stored);
  for (const StoredRow& stored : tensors) {
    io::report(options.progress, "loading", done_bytes, total_bytes);
    const Device device = placement.device_of(stored);
    std::vector<Share> runs;
    int64_t first_row = 0;
    for (const auto& [axis, module] : stored.parts) {
      const Share own = shard.share(stored, axis);
      runs.push_back({first_row + own.first, first_row + own.last});
      first_row += axis.size;
      if (!module) continue;
      const Tensor values = read_share(stored, std::exchange(runs, {}), shard, file);
      (stored.is_bias ? module->bias() : module->weight()) = on_device(stored, values, device, options);
      info.weight_bytes += static_cast<int64_t>(values.bytes());
    }
    if (bytes_of(stored) >= kWorthTrimming && (device.is_cpu() || !stored.layer)) device.trim();
    info.parameters += stored.shape().elements();
    done_bytes += bytes_of(stored);
  }
  for (const auto& [values, module] : table.constants)
    module.weight() = Tensor::from_vector(values, placement.device());
  file.require_unchanged();
  info.vocabulary = vocabulary_size(tensors);
  io::report(options.progress, "loading", total_bytes, total_bytes);
}

}  // namespace frit::llm
