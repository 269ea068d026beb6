// Usage: frit_text_probe TOKENIZER. Drives constraints and the parser of replies without a model: a line of JSON in, a
// line of JSON out.
#include <iostream>
#include <random>

#include "core/fail.hpp"
#include "io/utf8.hpp"
#include "llm/constraints/reply_constraint.hpp"
#include "llm/text/reply_parser.hpp"

namespace {

using frit::Token;
using frit::io::Json;
using frit::llm::Constraint;
using frit::llm::ReplyParser;

/// The joined deltas, when the reply comes in these pieces.
Json parse_pieces(ReplyParser parser, const std::vector<std::string>& pieces) {
  std::string bytes, text, reasoning;
  Json calls = Json::array();
  const auto add = [&](const frit::ReplyDelta& delta) {
    frit::io::require_utf8(delta.text);
    frit::io::require_utf8(delta.reasoning);
    text += delta.text;
    reasoning += delta.reasoning;
    for (const frit::ToolCall& call : delta.tool_calls) calls.push_back({call.id, call.name, call.arguments});
  };
  for (const std::string& piece : pieces) add(parser.push(frit::io::take_characters(bytes += piece, false)));
  const std::string streamed = text;
  add(parser.finish());
  return {{"text", text}, {"streamed", streamed}, {"reasoning", reasoning}, {"calls", calls}};
}

/// It is an error if the reply parses otherwise when it is cut at any byte, or at all of them.
Json parse_at_every_cut(const ReplyParser& parser, const std::string& reply) {
  Json whole = parse_pieces(parser, {reply});
  std::vector<std::string> bytes;
  for (size_t cut = 0; cut < reply.size(); ++cut) {
    frit::require(parse_pieces(parser, {reply.substr(0, cut), reply.substr(cut)}) == whole, "a cut at {} matters", cut);
    bytes.push_back(reply.substr(cut, 1));
  }
  frit::require(parse_pieces(parser, bytes) == whole, "cuts at every byte matter");
  return whole;
}

class Probe {
 public:
  explicit Probe(const std::string& source) : tokenizer_(frit::Tokenizer::load(source)) {}

  Json answer(const Json& request) const {
    frit::llm::ConstraintSpec spec{.json_schema = request.value("json_schema", ""),
                                   .regex = request.value("regex", ""),
                                   .grammar = request.value("grammar", "")};
    if (request.contains("messages")) {
      const frit::ChatOptions chat{.chat_template = request.value("template", ""), .tools = request.value("tools", "")};
      const auto messages = frit::parse_messages(request["messages"].get<std::string>());
      const ReplyParser parser(tokenizer_.state(), chat, frit::llm::write_chat(tokenizer_.state(), messages, chat),
                               {.tool_choice = request.value("tool_choice", "auto"), .is_constrained = !spec.empty()});
      if (request.contains("whole")) return parse_pieces(parser, {request["whole"].get<std::string>()});
      if (request.contains("reply")) return parse_at_every_cut(parser, request["reply"].get<std::string>());
      spec = frit::llm::reply_constraint(tokenizer_.state(), parser.format(), spec);
    }
    const std::vector<Token> ends = request.value("ends", tokenizer_.end_tokens());
    const Constraint start = frit::llm::make_constraint(tokenizer_.state(), spec, ends);
    Json result{{"walks", Json::array()}, {"accepted", Json::array()}};
    for (int seed = 0; seed < request.value("walks", 0); ++seed) result["walks"].push_back(walk(start, ends, seed));
    for (const Json& text : request.value("texts", Json::array()))
      result["accepted"].push_back(accepts(start, tokenizer_.encode(text.get<std::string>()), ends.at(0)));
    return result;
  }

 private:
  /// It is longer than the vocabulary, as a model's table may be, and starts with every bit set.
  std::vector<uint32_t> mask_of(Constraint& constraint) const {
    std::vector<uint32_t> mask(tokenizer_.size() / 32 + 3, UINT32_MAX);
    constraint.fill_mask(mask);
    return mask;
  }

  static bool has(const std::vector<uint32_t>& mask, Token id) { return (mask[id / 32] >> (id % 32) & 1) != 0; }

  /// A token that the mask and `accept` disagree on is an error.
  static bool try_token(Constraint& constraint, const std::vector<uint32_t>& mask, Token id) {
    const bool is_accepted = constraint.accept(id);
    frit::require(is_accepted == has(mask, id), "the mask and accept disagree on token {}", id);
    return is_accepted;
  }

  bool accepts(Constraint constraint, std::vector<Token> ids, Token end) const {
    ids.push_back(end);
    return std::all_of(ids.begin(), ids.end(),
                       [&](Token id) { return try_token(constraint, mask_of(constraint), id); });
  }

  /// Random tokens up to an end, or null if none comes. Half of them close something where they can.
  Json walk(Constraint constraint, const std::vector<Token>& ends, int seed) const {
    constexpr size_t kLongest = 400;
    std::mt19937 random(seed);
    std::vector<Token> ids;
    while (ids.size() < kLongest) {
      const std::vector<uint32_t> mask = mask_of(constraint);
      const auto ids_in_mask = static_cast<Token>(32 * mask.size());
      if (try_token(constraint, mask, static_cast<Token>(random() % ids_in_mask))) constraint.rewind(1);
      std::vector<Token> allowed, closing;
      for (Token id = 0; id < ids_in_mask; ++id) {
        if (!has(mask, id)) continue;
        allowed.push_back(id);
        const std::string_view bytes = tokenizer_.token_bytes(id);
        if (bytes.find_first_of("\"]})<") == 0 || (bytes.starts_with('[') && bytes.size() > 5) || id == ends[0])
          closing.push_back(id);
      }
      const std::vector<Token>& choices = !closing.empty() && random() % 2 == 0 ? closing : allowed;
      const Token id = choices[random() % choices.size()];
      try_token(constraint, mask, id);
      if (std::find(ends.begin(), ends.end(), id) != ends.end()) return ids;
      ids.push_back(id);
    }
    return nullptr;
  }

  frit::Tokenizer tokenizer_;
};

}  // namespace

int main(int count, char** arguments) try {
  frit::require(count == 2, "usage: frit_text_probe TOKENIZER");
  const Probe probe(arguments[1]);
  for (std::string line; std::getline(std::cin, line);) {
    Json result;
    try {
      result = probe.answer(Json::parse(line));
    } catch (const frit::Error& error) {
      result = {{"error", error.what()}};
    }
    std::cout << frit::io::to_text(result) << '\n' << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
