#include "llm/loading/shard.hpp"

#include <numeric>

#include "core/fail.hpp"

namespace frit::llm {
namespace {

using P = PartNames;

Share scaled(Share share, int64_t factor) { return {share.first * factor, share.last * factor}; }

Share share_in_units(const Group& group, int64_t count, int64_t unit) {
  return scaled(group.share(count / unit), unit);
}

/// `axis` counts from the end, so it is the same in the whole and in each expert's piece.
void keep(StoredPart& part, int axis, Share share) {
  for (Tensor& piece : part.pieces) piece = piece.slice(axis, share.first, share.last);
  part.tensor = part.pieces.empty()
                    ? part.tensor.slice(axis, share.first, share.last)
                    : Tensor::describe(part.tensor.shape().with(axis, share.size()), part.tensor.dtype());
}

void keep_experts(StoredPart& part, Share experts) {
  if (part.pieces.empty()) return keep(part, 0, experts);
  part.pieces = {part.pieces.begin() + experts.first, part.pieces.begin() + experts.last};
  part.tensor = Tensor::describe(part.tensor.shape().with(0, experts.size()), part.tensor.dtype());
}

/// The same heads of the queries, the keys and the values.
void keep_in_each_third(StoredPart& part, Share rows) {
  const int64_t third = part.tensor.size(0) / 3;
  for (int64_t first = 0; first < 3 * third; first += third) {
    part.pieces.push_back(part.tensor.slice(0, first + rows.first, first + rows.last));
  }
  part.tensor = Tensor::describe(part.tensor.shape().with(0, 3 * rows.size()), part.tensor.dtype());
}

}  // namespace

Shard Shard::of(const Architecture& model, const Checkpoint& file, const LoadOptions& options) {
  require(!options.expert_parallel || model.experts > 0, "it is not a mixture of experts, so it has none to deal out");
  Shard shard{options.tensor_parallel.value_or(Group()), options.expert_parallel.value_or(Group()), {}, {}, {}, {}, {}};
  const int64_t vocabulary = vocabulary_rows(model, file);
  require(vocabulary >= shard.tensor_group.size(), "it has {} tokens, expected at least one for each of the {} ranks",
          vocabulary, shard.tensor_group.size());
  require(!shard.splits_experts() || model.experts >= shard.expert_group.size(),
          "it has {} experts, expected at least one for each of the {} ranks", model.experts,
          shard.expert_group.size());
  int64_t attention_block = 1;
  int64_t hidden_block = 1;
  for_each_part(model, file, [&](const StoredPart& part) {
    const int64_t block = info(part.tensor.dtype()).values;
    if (part.role == &P::attention_output) attention_block = std::lcm(attention_block, block);
    if (part.role == &P::down || part.role == &P::expert_down) hidden_block = std::lcm(hidden_block, block);
  });
  const int64_t heads_per_key = model.heads / model.kv_heads;
  const int64_t keys_per_unit = attention_block / std::gcd(attention_block, heads_per_key * model.head_dim);
  shard.kv_heads = share_in_units(shard.tensor_group, model.kv_heads, keys_per_unit);
  shard.heads = scaled(shard.kv_heads, heads_per_key);
  shard.hidden = share_in_units(shard.splits_experts() ? Group() : shard.tensor_group, model.hidden, hidden_block);
  shard.vocabulary = shard.tensor_group.share(vocabulary);
  shard.experts = shard.expert_group.share(model.experts);
  return shard;
}

StoredPart Shard::cut(const Architecture& model, StoredPart part) const {
  const auto is = [&](auto... roles) { return ((part.role == roles) || ...); };
  const int outputs = part.is_bias ? -1 : -2;
  if (splits_experts() && is(&P::expert_gate, &P::expert_up, &P::expert_down)) keep_experts(part, experts);
  if (!splits_tensors()) return part;
  if (is(&P::embedding, &P::output)) keep(part, outputs, vocabulary);
  if (is(&P::q)) keep(part, outputs, scaled(heads, model.head_dim));
  if (is(&P::k, &P::v)) keep(part, outputs, scaled(kv_heads, model.head_dim));
  if (is(&P::qkv)) keep_in_each_third(part, scaled(heads, model.head_dim));
  if (is(&P::gate, &P::up, &P::expert_gate, &P::expert_up)) keep(part, outputs, hidden);
  if (is(&P::attention_output) && !part.is_bias) keep(part, -1, scaled(heads, model.head_dim));
  if (is(&P::down, &P::expert_down) && !part.is_bias) keep(part, -1, hidden);
  return part;
}

}  // namespace frit::llm
