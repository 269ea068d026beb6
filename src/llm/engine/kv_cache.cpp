#include "llm/engine/kv_cache.hpp"

#include "core/fail.hpp"
#include "frit/ops.hpp"

namespace frit::llm {
namespace {

DType usual_cache_dtype(const ModelState& model) {
  const auto dtype_of_matrix = [](const auto& mixer) { return mixer.output.weight().dtype(); };
  return std::visit(dtype_of_matrix, model.architecture.layers[0].mixer) == DType::f32 ? DType::f32 : DType::f16;
}

}  // namespace

KvCache::KvCache(const ModelState& model, std::optional<DType> dtype, int64_t context)
    : dtype_(dtype.value_or(usual_cache_dtype(model))), is_dtype_chosen_(dtype) {
  if (dtype_ != DType::f16 && dtype_ != DType::bf16 && dtype_ != DType::f32 && dtype_ != DType::f8_e4m3) {
    fail(ErrorKind::type, "the cache's dtype is {}, expected f16, bf16, f32 or f8_e4m3", dtype_);
  }
  std::vector<StateSpec> specs;
  for (const llm::Layer& layer : model.architecture.layers)
    window = std::max(window, specs.emplace_back(layer.state()).window.value_or(0));
  if (window >= context) window = 0;
  for (const StateSpec& spec : specs) {
    const Device device = model.architecture.layers[layers.size()].device();
    is_recurrent = is_recurrent || !spec.recurrent.empty();
    const PageKind paged = spec.window && window > 0 ? PageKind::window : PageKind::full;
    Layer& own =
        layers.emplace_back(Layer{spec.recurrent.empty() ? paged : PageKind::recurrent, {}, spec.borrowed_layer});
    for (const Shape& token : spec.paged)
      own.tensors.push_back(Tensor::empty({0, token[0], kPageSize, token[1]}, dtype_, device));
    for (const Shape& state : spec.recurrent) {
      Shape slots{0};
      for (const int64_t extent : state) slots.push_back(extent);
      own.tensors.push_back(Tensor::empty(slots, DType::f32, device));
    }
  }
}

int64_t KvCache::page_bytes(PageKind kind, std::optional<Device> device) const {
  int64_t total = 0;
  for (const Layer& layer : layers) {
    if (layer.kind != kind) continue;
    for (const Tensor& cache : layer.tensors) {
      if (!device || cache.device() == device) total += cache.shape().without(0).elements() * info(cache.dtype()).bytes;
    }
  }
  return total;
}

void KvCache::grow(PageKind kind, int64_t pages) {
  if (before_change) before_change();
  for (Layer& layer : layers) {
    for (Tensor& cache : layer.tensors) {
      if (layer.kind != kind || cache.size(0) >= pages) continue;
      const Tensor larger = Tensor::empty(cache.shape().with(0, pages), cache.dtype(), cache.device());
      copy(cache, {.out = larger.slice(0, 0, cache.size(0))});
      cache = larger;
    }
  }
}

void KvCache::copy_tokens(PageKind kind, Page from, Page to, int64_t count) const {
  for (const Layer& layer : layers) {
    if (layer.kind != kind) continue;
    for (const Tensor& cache : layer.tensors)
      copy(cache.select(0, from).slice(1, 0, count), {.out = cache.select(0, to).slice(1, 0, count)});
  }
}

void KvCache::widen() {
  if (before_change) before_change();
  for (Layer& layer : layers) {
    if (layer.kind == PageKind::recurrent) continue;
    for (Tensor& cache : layer.tensors) {
      // The old one goes first, so that the new one finds room.
      const Shape shape = cache.shape();
      cache = Tensor::empty(shape.with(0, 0), DType::bf16, cache.device());
      cache = Tensor::empty(shape, DType::bf16, cache.device());
    }
  }
  dtype_ = DType::bf16;
}

Error KvCache::not_finite() const {
  return {
      ErrorKind::value,
      dtype_ == DType::f16
          ? "the logits are not finite: keys or values may overflow the f16 cache, so choose bf16 or f32 as its dtype"
          : "the logits are not finite: the model's weights hold NaN, or its values overflow f32"};
}

}  // namespace frit::llm
