#include "llm/engine/reply.hpp"

#include "core/fail.hpp"
#include "frit/ops/reduction.hpp"
#include "frit/ops/sampling.hpp"
#include "llm/text/chat.hpp"

namespace frit::llm {
namespace {

SampleOptions options_of(const Sampling& how) {
  return {{}, {}, how.temperature, how.top_k, how.top_p, how.min_p, how.repetition_penalty, how.seed};
}

}  // namespace

std::vector<Token> pick_tokens(const Tensor& logits, const std::vector<std::span<const Token>>& histories,
                               const Sampling& sampling) {
  const bool is_penalised = sampling.repetition_penalty != 1;
  const Device device = logits.device();
  const Tensor picked = Tensor::empty({logits.size(0)}, DType::i64, device);
  if (sampling.temperature == 0 && !is_penalised) {
    argmax(logits, {.axis = 1, .out = picked});
  } else {
    for (int64_t row = 0; row < logits.size(0); ++row) {
      const int64_t length = std::ssize(histories[row]);
      SampleOptions options = options_of(sampling);
      options.counter = Tensor::from_vector(std::vector{length}, device).select(0, 0);
      if (is_penalised) options.history = Tensor::from_host(histories[row].data(), {length}, DType::i32, device);
      options.out = picked.select(0, row);
      sample(logits.select(0, row), options);
    }
  }
  const std::vector<int64_t> wide = picked.to_vector<int64_t>();
  return {wide.begin(), wide.end()};
}

Reply::Reply(const Model& model, GenerateOptions options)
    : tokenizer_(model.tokenizer()),
      options_(std::move(options)),
      ends_(tokenizer_.state().vocabulary.ends),
      text_(options_.stop) {
  require(options_.max_tokens.value_or(0) >= 0, "max_tokens is {}, expected 0 or more",
          options_.max_tokens.value_or(0));
  plan_sample(Tensor::empty({1}, DType::f32, Device::cpu()), options_of(options_.sampling));
}

std::vector<Token> Reply::read(std::string_view text, bool is_first) {
  std::vector<Token> ids = tokenizer_.encode(text, {.add_special = is_first});
  if (!is_first || !ids.empty()) return ids;
  const std::optional<Token> opening = tokenizer_.state().vocabulary.begin;
  if (!opening) fail(ErrorKind::value, "the prompt is empty, and the model has no token to begin with");
  return {*opening};
}

std::vector<Token> Reply::read(std::span<const Message> messages) {
  auto [ids, end_of_turn] = write_chat(tokenizer_.state(), messages, options_.chat_format);
  if (end_of_turn) ends_.push_back(*end_of_turn);
  drops_first_space_ = tokenizer_.state().vocabulary.space_prefix != SpacePrefix::never;
  return std::move(ids);
}

Finish Reply::limit(int64_t held, int64_t context) const {
  if (report.generated_tokens == options_.max_tokens) return Finish::max_tokens;
  return held == context ? Finish::context_full : Finish::not_yet;
}

std::string Reply::accept(Token token, std::vector<Token>& history) {
  ++report.generated_tokens;
  if (std::find(ends_.begin(), ends_.end(), token) != ends_.end()) return finish(Finish::end_of_text);
  history.push_back(token);
  // A model's table may be padded beyond its tokenizer's.
  const std::vector<std::string>& pieces = tokenizer_.state().pieces;
  std::string_view piece = token < std::ssize(pieces) ? pieces[token] : std::string_view();
  if (drops_first_space_ && report.generated_tokens == 1 && piece.starts_with(' ')) piece.remove_prefix(1);
  std::string freed = text_.push(piece, false);
  if (text_.stopped()) report.finish = Finish::stop_string;
  return freed;
}

std::string Reply::finish(Finish reason) {
  report.finish = reason;
  return text_.push("", true);
}

}  // namespace frit::llm
