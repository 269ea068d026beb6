#include "llm/engine/step_input.hpp"

#include <bit>

namespace frit::llm {

StepInput::StepInput(std::span<const Chunk> chunks, int64_t singles, int64_t chunked, int64_t logits)
    : tokens(singles + chunked), singles_(singles), logits_(logits) {
  for (const Chunk& chunk : chunks) {
    const auto used = static_cast<uint64_t>(pages_for(chunk.sequence->cached + chunk.size()));
    pages = std::max(pages, static_cast<int64_t>(std::bit_ceil(used)));
  }
  values.assign(tokens, 0);
  values.resize(tokens * (2 + pages), -1);
  std::vector<int32_t> chunk_table;
  std::vector<int32_t> starts{0};
  std::vector<int32_t> wanted;
  int64_t next_single = 0;
  for (const Chunk& chunk : chunks) {
    const Sequence& sequence = *chunk.sequence;
    const auto used = std::span(sequence.pages).first(pages_for(sequence.cached + chunk.size()));
    int64_t row = chunk.is_single ? std::exchange(next_single, next_single + chunk.size()) : singles + starts.back();
    for (int64_t i = 0; i < chunk.size(); ++i, ++row) {
      values[row] = i < chunk.tokens ? sequence.tokens[sequence.cached + i] : chunk.drafts[i - chunk.tokens];
      values[tokens + row] = static_cast<int32_t>(sequence.cached + i);
      std::ranges::copy(used, values.begin() + 2 * tokens + row * pages);
      if (i < chunk.size() - chunk.logits) continue;
      wants_all_ = wants_all_ && row == std::ssize(wanted);
      wanted.push_back(static_cast<int32_t>(row));
    }
    if (chunk.is_single) continue;
    starts.push_back(static_cast<int32_t>(row - singles));
    chunk_table.insert(chunk_table.end(), used.begin(), used.end());
    chunk_table.resize(++chunks_ * pages, -1);
  }
  wants_all_ = wants_all_ && logits == tokens;
  // Padding joins the last chunk.
  starts.back() = static_cast<int32_t>(chunked);
  wanted.resize(wants_all_ ? 0 : logits);
  for (const auto* part : {&chunk_table, &starts, &wanted}) values.insert(values.end(), part->begin(), part->end());
}

DecoderInput StepInput::view(const Tensor& on_device) const {
  int64_t taken = 0;
  const auto next = [&](const Shape& shape) {
    taken += shape.elements();
    return on_device.slice(0, taken - shape.elements(), taken).reshape(shape);
  };
  DecoderInput input{next({tokens, 1}),
                     {next({tokens, 1}), next({tokens, pages}), singles_, next({chunks_, pages}), next({chunks_ + 1})},
                     wants_all_ ? Tensor() : next({logits_})};
  if (chunks_ == 1) input.places.chunk_starts = {};
  return input;
}

}  // namespace frit::llm
