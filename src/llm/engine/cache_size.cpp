#include "llm/engine/cache_size.hpp"

#include "core/fail.hpp"
#include "frit/ops.hpp"
#include "llm/loading/placement.hpp"

namespace frit::llm {
namespace {

/// Its positions and slots are counted in 32 bits.
constexpr int64_t kMostPages = (int64_t{1} << 30) / kPageSize;

/// The host's memory is also everyone else's.
int64_t affordable_bytes(Device device) {
  return device.is_cpu() ? free_bytes(device) / 2 : (free_bytes(device) - activation_room(device)) / 10 * 9;
}

/// For all layers, if each device is to have room for its share of any kind of page.
int64_t affordable_bytes(const ModelState& model, const KvCache& cache) {
  if (!model.is_offloaded) return affordable_bytes(model.device);
  double bytes = 0x1p62;
  for (const Device device : {model.device, Device::cpu()}) {
    for (const PageKind kind : kPageKinds) {
      const auto own = static_cast<double>(cache.page_bytes(kind, device));
      if (own > 0)
        bytes = std::min(
            bytes, static_cast<double>(affordable_bytes(device)) / own * static_cast<double>(cache.page_bytes(kind)));
    }
  }
  return static_cast<int64_t>(bytes);
}

int64_t least_of_ranks(const ModelState& model, int64_t value) {
  for (const Group& group : {model.ranks.tensor_parallel, model.ranks.expert_parallel}) {
    if (group.size() == 1) continue;
    const Tensor own = Tensor::from_vector(std::vector{value}, model.device);
    value = std::ranges::min(all_gather(own, {.group = group}).to_vector<int64_t>());
  }
  return value;
}

void set_limits(CacheSize& size, PageKind kind, const CacheOptions& options) {
  CacheSize::Pages& pages = size.pages[kind];
  if (pages.least == 0) return;
  // Room for a few snapshots, and for the states after drafts.
  const int64_t extra = kind == PageKind::full ? 0 : kind == PageKind::window ? 2 * pages.least : 16;
  pages.most = std::min(size.bytes / std::max<int64_t>(pages.bytes_each, 1), kMostPages);
  if (options.sequences) pages.most = std::min(pages.most, (pages.least + extra) * *options.sequences);
  if (options.sequences && options.context) pages.first = pages.least;
  // Pages that hold nothing are of use only as long as a window's go with them.
  constexpr int64_t kKeptEmptyPages = 4096;
  const int64_t share = pages.bytes_each > 0 ? pages.most / 4 : kKeptEmptyPages;
  pages.kept = options.keeps_prefixes ? share : extra * options.sequences.value_or(1);
}

}  // namespace

int64_t activation_room(Device device) { return std::min(free_bytes(device) / 4, int64_t{1} << 30); }

CacheSize CacheSize::choose(const ModelState& model, const KvCache& cache, const CacheOptions& options) {
  const int64_t longest = model.info.context;
  require(options.context.value_or(1) >= 1 && options.context.value_or(1) <= longest,
          "the context is {} tokens, expected 1 to the model's {}", options.context.value_or(1), longest);
  // A longer context would give short prompts other rotary frequencies than the model was made for.
  const int64_t usual =
      model.architecture.short_context > 0 ? std::min(longest, model.architecture.short_context) : longest;
  CacheSize size{options.context.value_or(usual), INT64_MAX, {}};
  for (const PageKind kind : kPageKinds) size.pages[kind].bytes_each = -least_of_ranks(model, -cache.page_bytes(kind));
  auto& full = size.pages[PageKind::full];
  auto& window = size.pages[PageKind::window];
  auto& states = size.pages[PageKind::recurrent];
  if (cache.window > 0)
    window.least = std::min(pages_for(size.context), pages_for(cache.window + options.step_tokens) + 1);
  // A pass reads one state, and writes another.
  if (cache.is_recurrent) states.least = 2;
  const int64_t fixed_bytes = window.least * window.bytes_each + states.least * states.bytes_each;

  if (!options.context || !options.sequences)
    size.bytes = least_of_ranks(model, options.bytes.value_or(affordable_bytes(model, cache)));
  if (!options.context && full.bytes_each > 0) {
    // Further sequences need windows and states of their own, however short they are.
    const int64_t spare_bytes = fixed_bytes > 0 ? (size.bytes - fixed_bytes) / 4 * 3 : size.bytes;
    size.context = std::min(usual, std::clamp<int64_t>(spare_bytes / full.bytes_each, 1, kMostPages) * kPageSize);
  }
  full.least = pages_for(size.context);
  const int64_t least_bytes = fixed_bytes + full.least * full.bytes_each;
  require(!options.bytes || size.bytes >= least_bytes, "cache_bytes is {}, but a context of {} tokens takes {}",
          size.bytes, size.context, least_bytes);
  size.bytes = std::max(size.bytes, least_bytes);
  for (const PageKind kind : kPageKinds) set_limits(size, kind, options);
  full.reserved = full.least;
  const int64_t kinds = window.least > 0 && states.least > 0 ? 2 : 1;
  const int64_t share = std::min(size.bytes - least_bytes, size.bytes / 4) / kinds;
  for (Pages* pages : {&window, &states})
    pages->reserved = std::min(pages->most, pages->least + share / std::max<int64_t>(pages->bytes_each, 1));
  if (options.bytes && fixed_bytes == 0) full.first = full.most;
  return size;
}

}  // namespace frit::llm
