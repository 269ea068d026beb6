#include "llm/engine/kv_cache.hpp"

#include "core/integers.hpp"
#include "frit/ops/creation.hpp"

namespace frit::llm {
namespace {

constexpr int64_t kPageSize = 256;

DType usual_cache_dtype(const ModelState& model) {
  const auto dtype_of_matrix = [](const auto& mixer) { return mixer.output.weight().dtype(); };
  return std::visit(dtype_of_matrix, model.architecture.layers[0].mixer) == DType::f32 ? DType::f32 : DType::f16;
}

std::vector<Shape> cache_shapes(const Layer& layer, int64_t pages) {
  std::vector<Shape> shapes = std::visit([](const auto& mixer) { return mixer.state(); }, layer.mixer).paged;
  for (Shape& shape : shapes) shape = {pages, shape[0], kPageSize, shape[1]};
  return shapes;
}

}  // namespace

KvCache::KvCache(const ModelState& model, int64_t tokens, std::optional<DType> dtype, int64_t sequences)
    : context(tokens), dtype_(dtype.value_or(usual_cache_dtype(model))), is_dtype_chosen_(dtype) {
  if (!is_float(dtype_) || dtype_ == DType::f64) {
    fail(ErrorKind::type, "the cache's dtype is {}, expected f16, bf16 or f32", dtype_);
  }
  const int64_t pages = ceil_div(context, kPageSize);
  page_table =
      arange(sequences * pages, {}, 1, {.dtype = DType::i32, .device = model.device}).reshape({sequences, pages});
  allocate(model);
}

void KvCache::allocate(const ModelState& model) {
  layers.clear();
  with_subject(fmt::format("a cache of {} tokens", page_table.size(0) * context), [&] {
    for (const Layer& layer : model.architecture.layers) {
      std::vector<Tensor>& own = layers.emplace_back();
      for (const Shape& shape : cache_shapes(layer, page_table.elements())) {
        own.push_back(Tensor::empty(shape, dtype_, model.device));
      }
    }
  });
}

size_t KvCache::bytes_for(const ModelState& model, int64_t context) {
  size_t total = 0;
  for (const Layer& layer : model.architecture.layers) {
    for (const Shape& shape : cache_shapes(layer, ceil_div(context, kPageSize))) {
      total += Tensor::describe(shape, usual_cache_dtype(model)).bytes();
    }
  }
  return total;
}

size_t KvCache::bytes() const {
  size_t total = 0;
  for (const std::vector<Tensor>& layer : layers) {
    for (const Tensor& cache : layer) total += cache.bytes();
  }
  return total;
}

KvCache KvCache::with_table(const Tensor& table) const {
  KvCache other = *this;
  other.page_table = table;
  return other;
}

void KvCache::widen_or_fail(const ModelState& model) {
  require(dtype_ == DType::f16, "the logits are not finite: the model's weights hold NaN, or its values overflow f32");
  require(!is_dtype_chosen_,
          "the logits are not finite: keys or values may overflow the f16 cache, so choose bf16 or f32 as its dtype");
  dtype_ = DType::bf16;
  allocate(model);
}

int64_t checked_context(const ModelState& model, std::optional<int64_t> asked) {
  constexpr int64_t kUsualContext = 4096;
  const int64_t context = asked.value_or(std::min(kUsualContext, model.info.context));
  require(context >= 1 && context <= model.info.context, "the context is {} tokens, expected 1 to the model's {}",
          context, model.info.context);
  return context;
}

}  // namespace frit::llm
