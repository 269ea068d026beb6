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

KvCache::KvCache(const ModelState& model, std::optional<DType> dtype)
    : dtype_(dtype.value_or(usual_cache_dtype(model))), is_dtype_chosen_(dtype) {
  if (dtype_ != DType::f16 && dtype_ != DType::bf16 && dtype_ != DType::f32 && dtype_ != DType::f8_e4m3) {
    fail(ErrorKind::type, "the cache's dtype is {}, expected f16, bf16, f32 or f8_e4m3", dtype_);
  }
  for (const Layer& layer : model.architecture.layers) {
    std::vector<Tensor>& own = layers.emplace_back();
    for (const Shape& token : std::visit([](const auto& mixer) { return mixer.state(); }, layer.mixer).paged) {
      own.push_back(Tensor::empty({0, token[0], kPageSize, token[1]}, dtype_, model.device));
    }
  }
}

int64_t KvCache::page_bytes() const {
  int64_t total = 0;
  for (const std::vector<Tensor>& layer : layers) {
    for (const Tensor& cache : layer) total += cache.shape().without(0).elements() * info(dtype_).bytes;
  }
  return total;
}

void KvCache::grow(int64_t pages) {
  if (before_change) before_change();
  for (std::vector<Tensor>& layer : layers) {
    for (Tensor& cache : layer) {
      if (cache.size(0) >= pages) continue;
      const Tensor larger = Tensor::empty(cache.shape().with(0, pages), dtype_, cache.device());
      copy(cache, {.out = larger.slice(0, 0, cache.size(0))});
      cache = larger;
    }
  }
}

void KvCache::copy_tokens(Page from, Page to, int64_t count) const {
  for (const std::vector<Tensor>& layer : layers) {
    for (const Tensor& cache : layer) {
      copy(cache.select(0, from).slice(1, 0, count), {.out = cache.select(0, to).slice(1, 0, count)});
    }
  }
}

void KvCache::widen() {
  if (before_change) before_change();
  for (std::vector<Tensor>& layer : layers) {
    for (Tensor& cache : layer) cache = Tensor::empty(cache.shape(), DType::bf16, cache.device());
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
