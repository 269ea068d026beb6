#include "llm/embedding/inputs.hpp"

#include "core/fail.hpp"
#include "io/utf8.hpp"
#include "llm/engine/decoder.hpp"
#include "llm/text/chat.hpp"

namespace frit::llm {
namespace {

constexpr std::string_view kQuerySlot = "{query}";
constexpr std::string_view kDocumentSlot = "{document}";

std::string choose_prompt(const EmbeddingSettings& settings, const InputOptions& options) {
  require(!options.prompt || !options.prompt_name, "give a prompt or a prompt's name, not both");
  if (options.prompt) {
    with_subject("the prompt", [&] { io::require_utf8(*options.prompt); });
    return *options.prompt;
  }
  const std::optional<std::string>& name = options.prompt_name ? options.prompt_name : settings.default_prompt_name;
  if (!name) return {};
  std::string known;
  for (const auto& [each, prompt] : settings.prompts) {
    if (each == *name) return prompt;
    known += fmt::format(" '{}'", each);
  }
  fail(ErrorKind::value, "the model has no prompt named '{}'{}", *name,
       known.empty() ? ", nor any other: give the prompt itself" : ", only" + known);
}

ChatPrompt through_chat_template(const TokenizerState& tokenizer, const EmbeddingSettings& settings,
                                 const std::string& prompt, std::vector<Message> messages) {
  if (!prompt.empty()) messages.insert(messages.begin(), {"system", prompt});
  return write_chat(tokenizer, messages, {.template_args = settings.template_args.value_or("")});
}

std::vector<Message> pair_as_messages(std::string_view query, std::string_view document) {
  return {{"query", std::string(query)}, {"document", std::string(document)}};
}

ChatPrompt through_rerank_template(std::string_view rest, std::string_view query, std::string_view document) {
  ChatPrompt filled;
  for (;;) {
    const size_t slot = std::min(rest.find(kQuerySlot), rest.find(kDocumentSlot));
    filled.text += rest.substr(0, slot);
    if (slot == std::string_view::npos) return filled;
    const bool is_query = rest.substr(slot).starts_with(kQuerySlot);
    const size_t begin = filled.text.size();
    filled.text += is_query ? query : document;
    filled.literal.push_back({begin, filled.text.size()});
    rest.remove_prefix(slot + (is_query ? kQuerySlot : kDocumentSlot).size());
  }
}

void append_tokens(std::vector<Token>& ids, std::span<const Token> more) {
  ids.insert(ids.end(), more.begin(), more.end());
}

/// It holds what all inputs of a call share: the prompt, and the limit.
class InputWriter {
 public:
  InputWriter(const Model& model, const InputOptions& options)
      : model_(model),
        settings_(model.state().embedding),
        options_(options),
        prompt_(cased(choose_prompt(settings_, options))) {}

  TokenizedInput of_tokens(const std::vector<Token>& ids) const {
    require(!options_.prompt && !options_.prompt_name, "tokens are read as they are, and cannot take a prompt");
    if (excess(std::ssize(ids)) == 0) return {ids};
    return fitted(ids, std::ssize(vocabulary().opening), std::ssize(vocabulary().closing));
  }

  TokenizedInput of_text(std::string_view text) const {
    if (settings_.template_args) {
      return of_template(text, [&](const std::string& content) {
        return through_chat_template(tokenizer(), settings_, prompt_, {{"user", content}});
      });
    }
    std::vector<Token> ids = vocabulary().opening;
    append_tokens(ids, with_prompt(text));
    append_tokens(ids, vocabulary().closing);
    TokenizedInput input = fitted(std::move(ids), std::ssize(vocabulary().opening), std::ssize(vocabulary().closing));
    if (!settings_.pools_prompt && !prompt_.empty())
      input.unpooled = std::min(std::ssize(vocabulary().opening) + std::ssize(with_prompt("")), input.size() - 1);
    return input;
  }

  /// Gives the function that pairs `query` with a document.
  std::function<TokenizedInput(std::string_view)> pairing_with(std::string_view query) const {
    if (const Template fill = template_with(cased(query)))
      return [this, fill](std::string_view document) { return of_template(document, fill); };
    require(vocabulary().pair_format != PairFormat::other,
            "the tokenizer joins a pair of texts neither as BERT's does nor as RoBERTa's");
    return [this, ids = with_prompt(query)](std::string_view document) {
      return of_pair(ids, model_.tokenizer().encode(cased(document), {.parse_special = false}));
    };
  }

 private:
  /// Writes a text into a template.
  using Template = std::function<ChatPrompt(const std::string&)>;

  const TokenizerState& tokenizer() const { return model_.tokenizer().state(); }
  const Vocabulary& vocabulary() const { return tokenizer().vocabulary; }

  /// Every text comes through here, and so is checked.
  std::string cased(std::string_view text) const {
    io::require_utf8(text);
    if (!settings_.lowercases) return std::string(text);
    Matcher matcher;
    return normalize({{NormalizerStep::Kind::lowercase}}, {std::string(text)}, matcher).text;
  }

  std::vector<Token> with_prompt(std::string_view text) const {
    ChatPrompt joined{prompt_ + cased(text)};
    joined.literal = {{options_.prompt ? 0 : prompt_.size(), joined.text.size()}};
    return joined.encode(tokenizer());
  }

  /// How many of an input's tokens must go.
  int64_t excess(int64_t tokens) const {
    const int64_t limit = model_.info().max_input_tokens;
    require(tokens > 0, "it has no tokens");
    require(tokens <= limit || options_.truncate,
            "it has {} tokens, but the model takes at most {}: shorten it, or ask to truncate", tokens, limit);
    return std::max<int64_t>(tokens - limit, 0);
  }

  /// Removes `count` tokens, but none of the first `opening` or of the last `closing`.
  void cut(std::vector<Token>& ids, int64_t count, int64_t opening = 0, int64_t closing = 0) const {
    if (count == 0) return;
    require(count + opening + closing <= std::ssize(ids), "the model's limit of {} tokens leaves no room for it",
            model_.info().max_input_tokens);
    const auto first = settings_.cuts_start ? ids.begin() + opening : ids.end() - closing - count;
    ids.erase(first, first + count);
  }

  TokenizedInput fitted(std::vector<Token> ids, int64_t opening, int64_t closing) const {
    cut(ids, excess(std::ssize(ids)), opening, closing);
    // The memory of a long text must not stay with its first tokens.
    ids.shrink_to_fit();
    return {std::move(ids)};
  }

  /// The template for this query's documents, if the model has one.
  Template template_with(const std::string& query) const {
    if (settings_.template_args) {
      return [this, query](const std::string& document) {
        return through_chat_template(tokenizer(), settings_, prompt_, pair_as_messages(query, document));
      };
    }
    const auto found = vocabulary().chat_templates.find(kRerankTemplate);
    if (found == vocabulary().chat_templates.end()) return {};
    require(prompt_.empty(), "this GGUF file's template has a fixed instruction, so it cannot take a prompt");
    with_subject("the rerank template", [&] { io::require_utf8(found->second); });
    return
        [found, query](const std::string& document) { return through_rerank_template(found->second, query, document); };
  }

  /// What the template writes after the text is never cut, as the model answers from there.
  TokenizedInput of_template(std::string_view text, const Template& fill) const {
    std::vector<Token> ids = fill(cased(text)).encode(tokenizer());
    if (excess(std::ssize(ids)) == 0) return {std::move(ids)};
    const ChatPrompt sample = fill("?");
    const ChatPrompt ending{sample.literal.empty() ? "" : sample.text.substr(sample.literal.back().end)};
    return fitted(std::move(ids), 0, std::ssize(ending.encode(tokenizer())));
  }

  /// The longer text loses tokens first, and then both do.
  TokenizedInput of_pair(std::vector<Token> query, std::vector<Token> document) const {
    const std::vector<Token>& separator = vocabulary().closing;
    const bool is_roberta = vocabulary().pair_format == PairFormat::roberta;
    const int64_t given = std::ssize(query) + std::ssize(document);
    const int64_t surplus =
        excess(given + std::ssize(vocabulary().opening) + (is_roberta ? 3 : 2) * std::ssize(separator));
    std::vector<Token>& shorter = query.size() <= document.size() ? query : document;
    std::vector<Token>& longer = query.size() <= document.size() ? document : query;
    const int64_t from_shorter = std::max<int64_t>(std::ssize(shorter) - (given - surplus) / 2, 0);
    cut(shorter, from_shorter);
    cut(longer, surplus - from_shorter);

    TokenizedInput input{vocabulary().opening};
    append_tokens(input.ids, query);
    append_tokens(input.ids, separator);
    if (is_roberta) append_tokens(input.ids, separator);
    append_tokens(input.ids, document);
    append_tokens(input.ids, separator);
    input.second_text = is_roberta ? 0 : std::ssize(document) + std::ssize(separator);
    return input;
  }

  const Model& model_;
  const EmbeddingSettings& settings_;
  const InputOptions& options_;
  std::string prompt_;
};

template <class Given>
std::vector<TokenizedInput> tokenize_each(const Model& model, std::span<const Given> all, const char* noun,
                                          const auto& tokenize) {
  std::vector<TokenizedInput> inputs;
  inputs.reserve(all.size());
  for (const Given& each : all) {
    with_subject(fmt::format("the {} at index {}", noun, inputs.size()), [&] {
      inputs.push_back(tokenize(each));
      require_known_tokens(model.state(), inputs.back().ids);
    });
  }
  return inputs;
}

}  // namespace

std::vector<TokenizedInput> tokenize_texts(const Model& model, std::span<const EmbedInput> inputs,
                                           const InputOptions& options) {
  const InputWriter writer(model, options);
  return tokenize_each(model, inputs, "text", [&](const EmbedInput& input) {
    const auto* text = std::get_if<std::string>(&input);
    return text != nullptr ? writer.of_text(*text) : writer.of_tokens(std::get<std::vector<Token>>(input));
  });
}

std::vector<TokenizedInput> tokenize_pairs(const Model& model, std::string_view query,
                                           std::span<const std::string> documents, const InputOptions& options) {
  with_subject("the query", [&] { io::require_utf8(query); });
  const InputWriter writer(model, options);
  return tokenize_each(model, documents, "query with the document", writer.pairing_with(query));
}

std::string write_rerank_template(const TokenizerState& tokenizer, const EmbeddingSettings& settings) {
  const std::string prompt = choose_prompt(settings, {});
  return through_chat_template(tokenizer, settings, prompt, pair_as_messages(kQuerySlot, kDocumentSlot)).text;
}

}  // namespace frit::llm
