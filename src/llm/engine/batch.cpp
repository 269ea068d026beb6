#include "frit/batch.hpp"

#include <bit>
#include <mutex>
#include <numeric>

#include "core/fail.hpp"
#include "llm/engine/decoder.hpp"
#include "llm/finite.hpp"

namespace frit {

struct BatchState {
  /// A pass over `rows` tokens, each of another sequence or padding. Its input is their ids, positions and pages.
  struct Step {
    int64_t rows;
    Tensor input;
    Tensor logits;
    Graph graph;
  };

  BatchState(Model shared_model, int64_t sequences, const SessionOptions& options)
      : model(std::move(shared_model)),
        context(llm::checked_context(model.state(), options.context)),
        stream(Stream::current(model.device())),
        cache(model.state(), context, options.cache_dtype, sequences),
        tokens(sequences) {}

  std::vector<Token>& tokens_of(int64_t sequence) {
    require(sequence >= 0 && sequence < std::ssize(tokens), "sequence {} is out of range for a batch of {}", sequence,
            tokens.size());
    return tokens[sequence];
  }
  void require_room(int64_t sequence, int64_t more) {
    const int64_t length = std::ssize(tokens_of(sequence)) + more;
    require(length <= context, "sequence {} would have {} tokens, but the context holds {}", sequence, length, context);
  }

  Step capture(int64_t rows) const {
    const int64_t pages = cache.page_table.size(1);
    const Tensor input = Tensor::empty({rows * (2 + pages)}, DType::i32, model.device());
    const Tensor logits = Tensor::empty({rows, model.info().vocabulary}, DType::f32, model.device());
    const llm::KvCache chosen = cache.with_table(input.slice(0, 2 * rows, input.size(0)).reshape({rows, pages}));
    // A step of several sequences only picks tokens, and the quicker product is exact enough for that.
    const auto pass = [&] {
      llm::run_decoder(model.state(), chosen, input.slice(0, 0, 2 * rows), logits, {.precision = llm::kLayerPrecision});
    };
    return {rows, input, logits, stream.capture(pass)};
  }

  /// The logits of `compute`, for the caller's stream. If they are not finite, it tries a cache of wider range.
  Tensor checked_logits(const std::function<Tensor()>& compute, const Progress& progress) {
    Tensor logits;
    for (const StreamScope scope(stream); !logits;) {
      for (; !stale.empty(); stale.pop_back()) prefill(stale.back(), tokens[stale.back()], 0, progress);
      logits = compute();
      if (llm::is_finite(logits)) break;
      logits = {};
      step.reset();
      cache.widen_or_fail(model.state());
      stale.resize(tokens.size());
      std::iota(stale.begin(), stale.end(), 0);
    }
    return llm::hand_over(logits, stream);
  }

  // These fill the cache, and leave `tokens` as they are.

  Tensor prefill(int64_t sequence, std::span<const Token> ids, int64_t length, const Progress& progress) const {
    const Tensor logits = Tensor::empty({1, model.info().vocabulary}, DType::f32, model.device());
    llm::prefill(model.state(), cache.with_table(cache.page_table.slice(0, sequence, sequence + 1)), ids, length,
                 logits, progress);
    return logits.select(0, 0);
  }

  Tensor advance(std::span<const int64_t> sequences, std::span<const Token> ids) {
    // Padding lets one graph serve until half of the sequences have ended.
    const auto rows = static_cast<int64_t>(std::min(std::bit_ceil(ids.size()), tokens.size()));
    if (!step || step->rows != rows) step = capture(rows);
    const int64_t pages = cache.page_table.size(1);
    std::vector<int32_t> input(step->input.elements());
    for (int64_t row = 0; row < rows; ++row) {
      input[rows + row] = row < std::ssize(ids) ? static_cast<int32_t>(tokens[sequences[row]].size()) : -1;
      if (row >= std::ssize(ids)) continue;
      input[row] = ids[row];
      const auto table = input.begin() + 2 * rows + row * pages;
      std::iota(table, table + pages, static_cast<int32_t>(sequences[row] * pages));
    }
    step->input.write(input.data(), step->input.bytes());
    step->graph.replay();
    return step->logits.slice(0, 0, std::ssize(ids));
  }

  std::recursive_mutex mutex;
  Model model;
  int64_t context;
  Stream stream;
  llm::KvCache cache;
  std::vector<std::vector<Token>> tokens;
  /// The sequences whose tokens have to be read again, since the cache was widened.
  std::vector<int64_t> stale;
  std::optional<Step> step;
};

Batch::Batch(const Model& model, int64_t sequences, const SessionOptions& options) {
  constexpr int64_t kMaxSequences = 4096;
  require(sequences >= 1 && sequences <= kMaxSequences, "there are {} sequences, expected 1 to {}", sequences,
          kMaxSequences);
  const StreamScope scope{Stream(model.device())};
  state_ = std::make_shared<BatchState>(model, sequences, options);
}

Tensor Batch::append(int64_t sequence, std::span<const Token> ids, const Progress& progress) {
  const std::lock_guard lock(state_->mutex);
  require(!ids.empty(), "there are no tokens to append");
  llm::require_known_tokens(state_->model.state(), ids);
  state_->require_room(sequence, std::ssize(ids));
  std::vector<Token>& held = state_->tokens[sequence];
  Tensor logits =
      state_->checked_logits([&] { return state_->prefill(sequence, ids, std::ssize(held), progress); }, progress);
  held.insert(held.end(), ids.begin(), ids.end());
  return logits;
}

Tensor Batch::step(std::span<const int64_t> sequences, std::span<const Token> ids) {
  const std::lock_guard lock(state_->mutex);
  require(ids.size() == sequences.size(), "there are {} tokens for {} sequences, expected one for each", ids.size(),
          sequences.size());
  llm::require_known_tokens(state_->model.state(), ids);
  std::vector<bool> is_named(state_->tokens.size());
  for (const int64_t sequence : sequences) {
    state_->require_room(sequence, 1);
    require(!is_named[sequence], "sequence {} is named twice", sequence);
    is_named[sequence] = true;
  }
  Tensor logits = state_->checked_logits([&] { return state_->advance(sequences, ids); }, {});
  for (size_t i = 0; i < ids.size(); ++i) state_->tokens[sequences[i]].push_back(ids[i]);
  return logits;
}

void Batch::rewind(int64_t sequence, int64_t count) {
  const std::lock_guard lock(state_->mutex);
  const int64_t held = std::ssize(state_->tokens_of(sequence));
  require(count >= 0 && count <= held, "cannot take back {} tokens: sequence {} has {}", count, sequence, held);
  state_->tokens[sequence].resize(held - count);
}

int64_t Batch::length(int64_t sequence) const {
  const std::lock_guard lock(state_->mutex);
  return std::ssize(state_->tokens_of(sequence));
}

int64_t Batch::context() const { return state_->context; }

size_t Batch::cache_bytes() const { return state_->cache.bytes(); }

}  // namespace frit
