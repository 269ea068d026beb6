#include "llm/engine/cache_size.hpp"

#include "core/fail.hpp"
#include "frit/ops.hpp"

namespace frit::llm {
namespace {

/// Its positions and slots are counted in 32 bits.
constexpr int64_t kMostPages = (int64_t{1} << 30) / kPageSize;

int64_t free_bytes(Device device) {
  const MemoryUse use = device.memory();
  return static_cast<int64_t>(std::min<size_t>(use.limit - std::min(use.limit, use.in_use), INT64_MAX));
}

/// The host's memory is also everyone else's.
int64_t affordable_bytes(Device device) {
  return device.is_cpu() ? free_bytes(device) / 2 : (free_bytes(device) - activation_room(device)) / 10 * 9;
}

int64_t least_of_ranks(const ModelState& model, int64_t value) {
  for (const Group& group : {model.ranks.tensor_parallel, model.ranks.expert_parallel}) {
    if (group.size() == 1) continue;
    const Tensor own = Tensor::from_vector(std::vector{value}, model.device);
    value = std::ranges::min(all_gather(own, {.group = group}).to_vector<int64_t>());
  }
  return value;
}

}  // namespace

int64_t activation_room(Device device) { return std::min(free_bytes(device) / 4, int64_t{1} << 30); }

CacheSize CacheSize::choose(const ModelState& model, int64_t page_bytes, const CacheOptions& options) {
  const int64_t longest = model.info.context;
  require(options.context.value_or(1) >= 1 && options.context.value_or(1) <= longest,
          "the context is {} tokens, expected 1 to the model's {}", options.context.value_or(1), longest);
  if (options.context && options.sequences) {
    const int64_t pages = pages_for(*options.context);
    return {*options.context, pages, 0, pages * *options.sequences};
  }
  const int64_t bytes = options.bytes.value_or(affordable_bytes(model.device));
  const int64_t affordable = least_of_ranks(model, std::min(kMostPages, bytes / std::max<int64_t>(page_bytes, 1)));
  // A longer context would give short prompts other rotary frequencies than the model was made for.
  const int64_t usual =
      model.architecture.short_context > 0 ? std::min(longest, model.architecture.short_context) : longest;
  const int64_t context = options.context.value_or(std::min(usual, std::max<int64_t>(affordable, 1) * kPageSize));
  const int64_t pages = pages_for(context);
  if (options.bytes) {
    require(affordable >= pages, "cache_bytes is {}, but a context of {} tokens takes {}", bytes, context,
            pages * page_bytes);
    return {context, affordable, 0, affordable};
  }
  const int64_t most = options.sequences ? pages * *options.sequences : std::max(affordable, pages);
  return {context, 0, options.keeps_prefixes ? most / 4 : 0, most};
}

}  // namespace frit::llm
