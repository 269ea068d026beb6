#include "llm/engine/runner.hpp"

#include <bit>
#include <utility>

#include "core/fail.hpp"
#include "core/independent_rows.hpp"
#include "frit/ops.hpp"
#include "io/file.hpp"

namespace frit::llm {
namespace {

Model able_to_generate(Model model) {
  require(model.info().can_generate, "the model cannot generate or give logits, as it {}: use it to {}",
          model.state().architecture.encoder ? "is an encoder" : "has no output matrix",
          model.info().can_rerank ? "rerank" : "embed");
  return model;
}

}  // namespace

Runner::Runner(Model shared_model, const CacheOptions& options, int64_t fixed_prompt_tokens)
    : model(able_to_generate(std::move(shared_model))),
      stream(Stream::current(model.device())),
      pool(model.state(), options),
      fixed_prompt_tokens_(fixed_prompt_tokens) {
  pool.cache.before_change = [this] { graphs_.clear(); };
}

Chunk Runner::chunk(Sequence& sequence, int64_t tokens, int64_t logits, std::span<const Token> drafts) const {
  // A GPU's kernels for prompts have too little to do with a few tokens. The CPU has one kernel for both kinds.
  const int64_t most_single = model.device().is_cpu() ? 1 : kIndependentRows;
  return {&sequence, tokens, logits, drafts, tokens + std::ssize(drafts) <= most_single};
}

/// On a GPU, padding costs little, and lets steps of nearly the same size share a graph.
int64_t Runner::padded_singles(int64_t count) const {
  // Experts take other kernels for a token or two than for more.
  if (fixed_prompt_tokens_ > 0 && count > 0 && model.state().architecture.has_experts()) return kIndependentRows;
  if (model.device().is_cpu() || model.state().is_offloaded) return count;
  return round_up(count, std::max<int64_t>(1, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(count)) / 4)));
}

Tensor Runner::logits_for(int64_t rows) {
  if (!logits_ || logits_.size(0) < rows) {
    graphs_.clear();
    logits_ = {};
    const auto room = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(rows)));
    logits_ = Tensor::empty({room, model.info().vocabulary}, DType::f32, model.device());
  }
  return logits_.slice(0, 0, rows);
}

/// A graph is worth capturing once a size comes twice running.
bool Runner::replay(const StepInput& input, const Tensor& logits, bool is_exact) {
  constexpr size_t kMostGraphs = 32;
  const GraphKey key{input.tokens, input.pages, is_exact};
  const bool is_repeated = std::exchange(last_key_, key) == key;
  if (!graphs_.contains(key)) {
    if (!is_repeated) return false;
    if (graphs_.size() == kMostGraphs)
      graphs_.erase(std::ranges::min_element(graphs_, {}, [](const auto& each) { return each.second.last_use; }));
    const Tensor values = Tensor::empty({std::ssize(input.values)}, DType::i32, model.device());
    const auto pass = [&] {
      run_decoder(model.state(), pool.cache, pool.context(), input.view(values), logits, {is_exact});
    };
    graphs_.emplace(key, DecodeGraph{values, stream.capture(pass), 0});
  }
  DecodeGraph& step = graphs_.at(key);
  step.last_use = ++replays_;
  step.input.write(input.values.data(), step.input.bytes());
  step.graph.replay();
  return true;
}

Tensor Runner::run(std::span<const Chunk> chunks, const DecoderOptions& options) {
  int64_t singles = 0;
  int64_t chunked = 0;
  int64_t wanted = 0;
  for (const Chunk& chunk : chunks) {
    (chunk.is_single ? singles : chunked) += chunk.size();
    wanted += chunk.logits;
    pool.plan(*chunk.sequence, chunk.tokens, std::ssize(chunk.drafts));
  }
  const bool is_fixed = fixed_prompt_tokens_ > 0;
  const bool is_decoding = chunked == 0 && wanted == singles;
  const int64_t rows = is_decoding || is_fixed ? padded_singles(wanted) : wanted;
  const StepInput input(pool.cache, chunks,
                        chunked == 0 && (is_decoding || is_fixed) ? padded_singles(singles) : singles,
                        chunked > 0 && is_fixed ? fixed_prompt_tokens_ : chunked, rows);
  const Tensor logits = logits_for(rows);
  if (!input.is_decoding() || model.state().is_offloaded || !replay(input, logits, options.is_exact)) {
    const Tensor values = Tensor::from_vector(input.values, model.device());
    run_decoder(model.state(), pool.cache, pool.context(), input.view(values), logits, options);
  }
  return logits.slice(0, 0, wanted);
}

Tensor Runner::read(Sequence& sequence, const Progress& progress, const Tensor& every_token) {
  pool.rewind(sequence, sequence.size() - 1);
  const int64_t first = sequence.cached;
  // Its last token may be run again for its logits, and what is added after it may be taken back.
  if (sequence.unread() > 1) sequence.marks = {sequence.size() - 1, sequence.size()};
  Tensor logits;
  while (sequence.unread() > 0) {
    if (!pool.reserve(sequence)) throw pool.exhausted(sequence.size());
    const int64_t count = std::min(pool.step_tokens(), sequence.unread());
    const auto after_layer = [&](int64_t layer) {
      io::report(progress, "reading the prompt", sequence.cached - first + count * (layer + 1) / model.info().layers,
                 sequence.size() - first);
    };
    const Chunk next = chunk(sequence, count, every_token ? count : count == sequence.unread() ? 1 : 0);
    logits = run({&next, 1}, {.is_exact = true, .after_layer = after_layer});
    if (every_token) copy(logits, {.out = every_token.slice(0, sequence.cached, sequence.cached + count)});
    pool.advance(sequence, count);
  }
  return logits;
}

void Runner::widen_or_fail(std::span<Sequence> sequences) {
  if (!pool.cache.can_widen()) throw pool.cache.not_finite();
  for (Sequence& sequence : sequences) pool.release(sequence);
  pool.widen();
}

Tensor hand_over(const Tensor& result, const Stream& source) {
  source.synchronize();
  Tensor copied = copy(result);
  Stream::current(result.device()).synchronize();
  return copied;
}

}  // namespace frit::llm
