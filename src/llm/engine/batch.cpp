#include "frit/batch.hpp"

#include <mutex>

#include "core/fail.hpp"
#include "llm/engine/runner.hpp"
#include "llm/finite.hpp"

namespace frit {

struct BatchState {
  BatchState(const Model& model, int64_t count, const SessionOptions& options)
      : runner(model, {.context = options.context, .dtype = options.cache_dtype, .sequences = count}),
        sequences(count) {}

  llm::Sequence& at(int64_t number) {
    require(number >= 0 && number < std::ssize(sequences), "sequence {} is out of range for a batch of {}", number,
            sequences.size());
    return sequences[number];
  }
  void require_room(int64_t number, int64_t more) {
    const int64_t length = at(number).size() + more;
    require(length <= runner.pool.context(), "sequence {} would have {} tokens, but the context holds {}", number,
            length, runner.pool.context());
  }
  void take_back(int64_t number, int64_t count) {
    llm::Sequence& sequence = sequences[number];
    sequence.tokens.resize(sequence.size() - count);
    runner.pool.rewind(sequence, sequence.size());
  }

  /// Adds as many of `ids` to each of the sequences, and gives the logits of `compute`, for the caller's stream. If
  /// they are not finite, it tries a cache of wider range. If it fails, the sequences are as they were.
  Tensor extend(std::span<const int64_t> numbers, std::span<const Token> ids, const std::function<Tensor()>& compute) {
    const int64_t each = numbers.empty() ? 0 : std::ssize(ids) / std::ssize(numbers);
    for (int64_t i = 0; i < std::ssize(ids); ++i) sequences[numbers[i / each]].tokens.push_back(ids[i]);
    try {
      Tensor logits;
      for (const StreamScope scope(runner.stream); !llm::is_finite(logits = compute());)
        runner.widen_or_fail(sequences);
      return llm::hand_over(logits, runner.stream);
    } catch (...) {
      for (const int64_t number : numbers) take_back(number, each);
      throw;
    }
  }

  /// Reads all but the last token, after the cache was widened or went back to a snapshot.
  void catch_up(llm::Sequence& sequence) {
    const Token last = sequence.tokens.back();
    sequence.tokens.pop_back();
    const std::shared_ptr<void> at_exit(nullptr, [&](void*) { sequence.tokens.push_back(last); });
    runner.read(sequence, {});
  }

  Tensor decode(std::span<const int64_t> numbers) {
    std::vector<llm::Chunk> chunks;
    for (const int64_t number : numbers) {
      llm::Sequence& sequence = sequences[number];
      runner.pool.rewind(sequence, sequence.size() - 1);
      if (sequence.unread() > 1) catch_up(sequence);
      if (!runner.pool.reserve(sequence)) throw runner.pool.exhausted(sequence.size());
      chunks.push_back(runner.chunk(sequence, 1, 1));
    }
    Tensor logits = runner.run(chunks, {});
    for (const int64_t number : numbers) runner.pool.advance(sequences[number], 1);
    return logits;
  }

  std::recursive_mutex mutex;
  llm::Runner runner;
  std::vector<llm::Sequence> sequences;
};

Batch::Batch(const Model& model, int64_t sequences, const SessionOptions& options) {
  constexpr int64_t kMaxSequences = 4096;
  require(sequences >= 1 && sequences <= kMaxSequences, "there are {} sequences, expected 1 to {}", sequences,
          kMaxSequences);
  require(!options.draft, "a batch picks no tokens, so it has no use for drafts");
  const StreamScope scope{Stream(model.device())};
  state_ = std::make_shared<BatchState>(model, sequences, options);
}

Tensor Batch::append(int64_t sequence, std::span<const Token> ids, const Progress& progress) {
  const std::lock_guard lock(state_->mutex);
  require(!ids.empty(), "there are no tokens to append");
  llm::require_known_tokens(state_->runner.model.state(), ids);
  state_->require_room(sequence, std::ssize(ids));
  return state_->extend({&sequence, 1}, ids,
                        [&] { return state_->runner.read(state_->at(sequence), progress).select(0, 0); });
}

Tensor Batch::step(std::span<const int64_t> sequences, std::span<const Token> ids) {
  const std::lock_guard lock(state_->mutex);
  require(ids.size() == sequences.size(), "there are {} tokens for {} sequences, expected one for each", ids.size(),
          sequences.size());
  llm::require_known_tokens(state_->runner.model.state(), ids);
  std::vector<bool> is_named(state_->sequences.size());
  for (const int64_t sequence : sequences) {
    state_->require_room(sequence, 1);
    require(!is_named[sequence], "sequence {} is named twice", sequence);
    is_named[sequence] = true;
  }
  return state_->extend(sequences, ids, [&] { return state_->decode(sequences); });
}

void Batch::rewind(int64_t sequence, int64_t count) {
  const std::lock_guard lock(state_->mutex);
  const int64_t held = state_->at(sequence).size();
  require(count >= 0 && count <= held, "cannot take back {} tokens: sequence {} has {}", count, sequence, held);
  state_->take_back(sequence, count);
}

int64_t Batch::length(int64_t sequence) const {
  const std::lock_guard lock(state_->mutex);
  return state_->at(sequence).size();
}

int64_t Batch::context() const { return state_->runner.pool.context(); }

size_t Batch::cache_bytes() const {
  const std::lock_guard lock(state_->mutex);
  return state_->runner.pool.bytes();
}

}  // namespace frit
