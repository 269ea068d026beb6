#include "llm/loading/shard.hpp"

#include <numeric>

#include "core/fail.hpp"

namespace frit::llm {

Shard::Shard(Ranks ranks, std::span<const StoredRow> tensors) : ranks_(std::move(ranks)) {
  const auto require_one_each = [](int64_t count, const char* what, const Group& group) {
    require(count >= group.size(), "it has {} {}, expected at least one for each of the {} ranks", count, what,
            group.size());
  };
  require_one_each(vocabulary_size(tensors), "tokens", ranks_.tensor_parallel);
  for (const StoredRow& stored : tensors) {
    const Axis& first = stored.parts[0].axis;
    if (first.split == Split::experts) require_one_each(first.size, "experts", ranks_.expert_parallel);
    if (!is_block(stored.dtype)) continue;
    const Axis& columns = stored.inner_axes.back();
    const int64_t block = info(stored.dtype).values;
    int64_t& granule = granules_.try_emplace({stored.layer, columns.split}, 1).first->second;
    granule = std::lcm(granule, block / std::gcd(block, columns.size / columns.units));
  }
}

Share Shard::share(const StoredRow& stored, const Axis& axis) const {
  // Experts that are dealt out to ranks stay whole.
  if (axis.split == Split::none || (axis.split == Split::expert_hidden && ranks_.splits_experts())) {
    return {0, axis.size};
  }
  const auto found = granules_.find({stored.layer, axis.split});
  const int64_t granules = axis.units / (found != granules_.end() ? found->second : 1);
  const Share own = (axis.split == Split::experts ? ranks_.expert_parallel : ranks_.tensor_parallel).share(granules);
  return {own.first * (axis.size / granules), own.last * (axis.size / granules)};
}

}  // namespace frit::llm
