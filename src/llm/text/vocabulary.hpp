// A tokenizer as its files describe it. Both kinds of file are read into this, and GGUF is written from it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "frit/tokenizer.hpp"
#include "io/json.hpp"
#include "llm/text/normalize.hpp"

namespace frit::llm {

class Source;

/// The numbers are GGUF's.
enum class TokenKind : uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

/// Which stretches of text between added tokens get a space in front, unless they start with one.
enum class PrependScheme : uint8_t { never, first, always };

PrependScheme prepend_scheme_called(std::string_view name);
std::string_view name_of(PrependScheme scheme);

/// How normalized text is cut into words, in this order.
struct PreTokenizer {
  PrependScheme prepend = PrependScheme::never;
  /// Spaces become the space mark.
  bool metaspace = false;
  /// Each makes a `Splitter`.
  std::vector<std::string_view> patterns{};
};

struct Vocabulary {
  /// Whatever would change ids or text, and is not implemented, is refused by name.
  static Vocabulary read(Source& source);

  struct Entry {
    std::string spelling;
    TokenKind kind = TokenKind::unused;
    /// An added token may swallow the white space beside it.
    bool strips_left = false;
    bool strips_right = false;
    /// An added token that is matched after the normalizer, and not before it.
    bool is_normalized = false;
    /// If not, it is only an added token, and no word is ever encoded with it.
    bool is_in_model = true;

    bool is_control() const { return kind == TokenKind::control || kind == TokenKind::unknown; }
    bool is_added() const { return is_control() || kind == TokenKind::user_defined; }
  };
  std::vector<Entry> tokens;

  Normalizer normalizer;
  PreTokenizer pre_tokenizer;

  // The model, which encodes a word.

  /// Best first. Without any, two tokens merge whenever they spell a third, in the order of its score.
  std::vector<std::pair<std::string, std::string>> merges;
  std::vector<float> scores;
  /// If not, it is SentencePiece-style: tokens are spelled in characters, and bytes are the fallback.
  bool byte_level = true;
  /// A word that is itself a token is not built up by merges.
  bool whole_words = false;
  std::optional<Token> unknown;
  /// A run of unknown tokens becomes one.
  bool fuses_unknown = true;

  /// What `add_special` puts before and after a text.
  std::vector<Token> opening;
  std::vector<Token> closing;
  /// Decoding drops a space at the start of the text.
  bool strips_first_space = false;

  std::optional<Token> begin;
  /// The first is the one that ends a turn in a chat template.
  std::vector<Token> ends;
  /// In Jinja, by name. Most models have only the "default".
  std::map<std::string, std::string> chat_templates;
  /// The spellings that a template gets as `bos_token` and the like.
  std::map<std::string, std::string> named_tokens;

  // For the readers.

  /// Null, or an id that the vocabulary lacks, stands for none.
  std::optional<Token> token_from(const io::Json& id) const;
  /// `ids` is null, one id or a list.
  void add_ends(const io::Json& ids);
  /// Enters `begin` and the first of `ends` in `named_tokens`.
  void name_begin_and_end();
  void add_merges(const io::Json::array_t& listed);
};

}  // namespace frit::llm
