#include "llm/weights.hpp"

#include <cmath>

#include "core/fail.hpp"
#include "frit/ops/quantized.hpp"
#include "frit/schema.hpp"
#include "llm/source.hpp"

namespace frit::llm {
namespace {

class Loader {
 public:
  Loader(const Architecture& model, Source& source, Device device, const LoadOptions& options)
      : model_(model), file_(source.weights()), device_(device), options_(options) {
    for (const auto& [name, stored] : file_->header().tensors) total_bytes_ += static_cast<int64_t>(stored.bytes());
  }

  Weights load() {
    const PartNames& names = model_.parts;
    const Shape table = view(names.embedding + ".weight").shape();
    require(table.rank() == 2 && table[0] > 0 && table[0] <= INT32_MAX, "the embedding has shape {}, expected a matrix",
            table);
    const Shape shape{table[0], model_.width};
    // The largest matrix goes first, while there is room for it to be in memory twice.
    const bool tied = model_.tied && !has(names.output + ".weight");
    weights_.output = matrix((tied ? names.embedding : names.output) + ".weight", shape, true);
    weights_.embedding = tied ? weights_.output : matrix(names.embedding + ".weight", shape, false);
    if (model_.block == Block::gpt2) {
      weights_.positions = matrix(names.positions + ".weight", {model_.context, model_.width}, false);
    } else {
      weights_.frequencies = frequencies();
    }
    for (int64_t i = 0; i < model_.layers; ++i) weights_.layers.push_back(layer(i));
    weights_.final_norm = norm(names.final_norm);
    io::report(options_.progress, kTask, total_bytes_, total_bytes_);
    return std::move(weights_);
  }

 private:
  static constexpr const char* kTask = "loading";

  std::string stored_name(const std::string& name) const {
    const std::string prefixed = model_.parts.optional_prefix + name;
    return file_->has(prefixed) ? prefixed : name;
  }
  bool has(const std::string& name) const { return file_->has(stored_name(name)); }
  Tensor view(const std::string& name) const { return file_->view(stored_name(name)); }

  Tensor checked(const std::string& name, const Shape& shape) {
    io::report(options_.progress, kTask, weights_.bytes, total_bytes_);
    Tensor stored = view(name);
    require(stored.shape() == shape, "tensor {} has shape {}, expected {}", name, stored.shape(), shape);
    if (support(find_operator("linear"), device_, stored.dtype()) == Support::unsupported) {
      fail(ErrorKind::type, "tensor {} has dtype {}, which frit cannot compute with on {}", name, stored.dtype(),
           device_.id());
    }
    weights_.parameters += stored.elements();
    weights_.bytes += static_cast<int64_t>(stored.bytes());
    return stored;
  }

  Tensor vector(const std::string& name, int64_t length) {
    return checked(name, {length}).to(device_).astype(DType::f32);
  }

  /// On the CPU, a matrix that needs no change stays where the file is mapped.
  Tensor matrix(const std::string& name, const Shape& shape, bool multiplied, bool transposed = false) {
    const Tensor stored = checked(name, transposed ? Shape{shape[1], shape[0]} : shape);
    Tensor placed = stored.to(device_);
    if (transposed) placed = placed.swap_axes(0, 1);
    if (!is_block(placed.dtype())) {
      placed = placed.astype(options_.dtype.value_or(placed.dtype())).contiguous();
    } else if (multiplied) {
      placed = pack(placed);
    }
    if (placed.data() != stored.data()) file_->release(stored);
    constexpr size_t kWorthTrimming = 64 << 20;
    if (stored.bytes() >= kWorthTrimming) device_.trim();
    return placed;
  }

  Part projection(const std::string& name, int64_t outputs, int64_t inputs) {
    return {matrix(name + ".weight", {outputs, inputs}, true, model_.transposed),
            has(name + ".bias") ? vector(name + ".bias", outputs) : Tensor()};
  }

  Part norm(const std::string& name) {
    return {vector(name + ".weight", model_.width),
            model_.block == Block::gpt2 ? vector(name + ".bias", model_.width) : Tensor()};
  }

  Layer layer(int64_t index) {
    const PartNames& names = model_.parts;
    const std::string prefix = fmt::format("{}.{}.", names.layer_prefix, index);
    const int64_t q_rows = model_.heads * model_.head_dim;
    const int64_t kv_rows = model_.kv_heads * model_.head_dim;
    Layer parts;
    parts.attention_norm = norm(prefix + names.attention_norm);
    parts.attention_output = projection(prefix + names.attention_output, model_.width, q_rows);
    parts.feed_forward_norm = norm(prefix + names.feed_forward_norm);
    parts.up = projection(prefix + names.up, model_.hidden, model_.width);
    parts.down = projection(prefix + names.down, model_.width, model_.hidden);
    if (model_.block == Block::gpt2) {
      parts.qkv = projection(prefix + names.qkv, q_rows + 2 * kv_rows, model_.width);
      return parts;
    }
    parts.q = projection(prefix + names.q, q_rows, model_.width);
    parts.k = projection(prefix + names.k, kv_rows, model_.width);
    parts.v = projection(prefix + names.v, kv_rows, model_.width);
    parts.gate = projection(prefix + names.gate, model_.hidden, model_.width);
    require(!parts.gate.bias && !parts.up.bias, "a gated feed-forward layer with biases is not supported");
    return parts;
  }

  Tensor frequencies() {
    const int64_t pairs = model_.rope_width / 2;
    require(model_.rope_width <= weights_.output.elements(), "its rotary width of {} is too large", model_.rope_width);
    // GGUF holds a model's rotary scaling as a divisor for each pair.
    const std::string divisors = "rope_freqs.weight";
    std::vector<float> values = has(divisors) ? vector(divisors, pairs).to_vector<float>() : std::vector(pairs, 1.0F);
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const double exponent = -static_cast<double>(pair) / static_cast<double>(pairs);
      values[pair] = static_cast<float>(std::pow(model_.rope_base, exponent) / values[pair]);
    }
    return Tensor::from_vector(values, device_);
  }

  const Architecture& model_;
  std::shared_ptr<const io::TensorFile> file_;
  Device device_;
  const LoadOptions& options_;
  int64_t total_bytes_ = 0;
  Weights weights_;
};

}  // namespace

Weights Weights::load(const Architecture& model, Source& source, Device device, const LoadOptions& options) {
  return Loader(model, source, device, options).load();
}

}  // namespace frit::llm
