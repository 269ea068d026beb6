#include "llm/engine/step_input.hpp"

#include <bit>
#include <utility>

namespace frit::llm {

StepInput::StepInput(const KvCache& cache, std::span<const Chunk> chunks, int64_t singles, int64_t chunked,
                     int64_t logits)
    : tokens(singles + chunked), singles_(singles), logits_(logits), has_windows_(cache.window > 0) {
  values.assign(tokens, 0);
  values.resize(2 * tokens, -1);
  std::vector<int32_t> starts{0};
  std::vector<int32_t> wanted;
  int64_t next_single = 0;
  for (const Chunk& chunk : chunks) {
    const Sequence& sequence = *chunk.sequence;
    const auto used = static_cast<uint64_t>(pages_for(sequence.cached + chunk.size()));
    pages = std::max(pages, static_cast<int64_t>(std::bit_ceil(used)));
    int64_t row = chunk.is_single ? std::exchange(next_single, next_single + chunk.size()) : singles + starts.back();
    for (int64_t i = 0; i < chunk.size(); ++i, ++row) {
      values[row] = i < chunk.tokens ? sequence.tokens[sequence.cached + i] : chunk.drafts[i - chunk.tokens];
      values[tokens + row] = static_cast<int32_t>(sequence.cached + i);
      if (i < chunk.size() - chunk.logits) continue;
      wants_all_ = wants_all_ && row == std::ssize(wanted);
      wanted.push_back(static_cast<int32_t>(row));
    }
    if (!chunk.is_single) starts.push_back(static_cast<int32_t>(row - singles));
  }
  chunks_ = std::ssize(starts) - 1;
  wants_all_ = wants_all_ && logits == tokens;
  // Padding joins the last chunk.
  starts.back() = static_cast<int32_t>(chunked);
  wanted.resize(wants_all_ ? 0 : logits);
  for (const auto* part : {&wanted, &starts}) values.insert(values.end(), part->begin(), part->end());

  std::vector<Chunk> by_row(chunks.begin(), chunks.end());
  std::stable_partition(by_row.begin(), by_row.end(), [](const Chunk& chunk) { return chunk.is_single; });
  add_page_tables(by_row, &Sequence::pages);
  if (has_windows_) add_page_tables(by_row, &Sequence::window_pages);
  if (cache.is_recurrent) add_runs(by_row);
}

void StepInput::add_page_tables(std::span<const Chunk> chunks, std::vector<Page> Sequence::*list) {
  const int64_t first = std::ssize(values);
  values.resize(first + (tokens + chunks_) * pages, kNoPage);
  int64_t token_row = 0;
  int64_t chunk_row = tokens;
  for (const Chunk& chunk : chunks) {
    const auto used = std::span(chunk.sequence->*list).first(pages_for(chunk.sequence->cached + chunk.size()));
    const auto write = [&](int64_t row) { std::ranges::copy(used, values.begin() + first + row * pages); };
    for (int64_t i = 0; i < chunk.size(); ++i) write(token_row++);
    if (!chunk.is_single) write(chunk_row++);
  }
}

/// A decode step has a run for each token, so that its layout is the same whatever it holds. Some may be empty.
void StepInput::add_runs(std::span<const Chunk> chunks) {
  runs_ = is_decoding() ? tokens : std::ssize(chunks);
  std::vector<int32_t> starts{0};
  std::vector<Page> from;
  std::vector<Page> to(tokens, kNoPage);
  for (const Chunk& chunk : chunks) {
    const Sequence& sequence = *chunk.sequence;
    for (size_t i = 0; i < sequence.next_lengths.size(); ++i)
      to[starts.back() + sequence.next_lengths[i] - 1 - sequence.cached] = sequence.next_states[i];
    from.push_back(sequence.state);
    starts.push_back(starts.back() + static_cast<int32_t>(chunk.size()));
  }
  while (std::ssize(starts) <= runs_) starts.push_back(std::min(starts.back() + 1, static_cast<int32_t>(tokens)));
  starts.back() = static_cast<int32_t>(tokens);
  from.resize(runs_, kNoPage);
  for (const auto* part : {&starts, &from, &to}) values.insert(values.end(), part->begin(), part->end());
}

DecoderInput StepInput::view(const Tensor& on_device) const {
  int64_t taken = 0;
  const auto next = [&](const Shape& shape) {
    taken += shape.elements();
    return on_device.slice(0, taken - shape.elements(), taken).reshape(shape);
  };
  DecoderInput input{next({tokens, 1}), {next({tokens, 1}), singles_}, wants_all_ ? Tensor() : next({logits_})};
  TokenPlaces& places = input.places;
  if (const Tensor starts = next({chunks_ + 1}); chunks_ > 1) places.chunk_starts = starts;
  places.pages = {next({tokens, pages}), next({chunks_, pages})};
  if (has_windows_) places.window_pages = {next({tokens, pages}), next({chunks_, pages})};
  if (runs_ > 0) places.runs = {next({runs_ + 1}), next({runs_}), next({tokens})};
  return input;
}

}  // namespace frit::llm
