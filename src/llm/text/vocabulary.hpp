// A tokenizer as its files describe it. Every kind of file is read into this, and GGUF is written from it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "frit/tokenizer.hpp"
#include "io/json.hpp"
#include "llm/text/normalize.hpp"
#include "llm/text/pre_tokenizer.hpp"
#include "llm/text/token_decoder.hpp"

namespace frit::llm {

class Source;

/// The numbers are GGUF's.
enum class TokenKind : uint8_t { normal = 1, unknown, control, user_defined, unused, byte };

enum class TokenizerModel : uint8_t { byte_pairs, word_pieces, unigram };

/// How two texts are joined. BERT's is "[CLS] A [SEP] B [SEP]", with a token type of 1 from B on, and RoBERTa's is
/// "<s> A </s> </s> B </s>".
enum class PairFormat : uint8_t { other, bert, roberta };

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
    std::optional<uint8_t> fallback_byte() const;
  };
  std::vector<Entry> tokens;

  Normalizer normalizer;
  PreTokenizer pre_tokenizer;
  TokenDecoder decoder;
  /// The same three in tokenizer.json's form, if that is where they come from. See `set_stages`.
  io::Json stages;

  /// What encodes a word.
  TokenizerModel model = TokenizerModel::byte_pairs;
  /// Best first. Without any, two tokens merge whenever they spell a third, in the order of its score.
  std::vector<std::pair<std::string, std::string>> merges;
  /// For Unigram, log probabilities.
  std::vector<double> scores;
  /// If not, tokens are spelled in characters, and tokens for bytes may be the fallback.
  bool byte_level = true;
  /// A word that is itself a token is not built up by merges.
  bool whole_words = false;
  std::optional<Token> unknown;
  /// A run of unknown tokens becomes one.
  bool fuses_unknown = true;
  /// In WordPiece, what the tokens that continue a word start with, and the characters in the longest known word.
  std::string subword_prefix = "##";
  int64_t longest_word = 100;

  /// What `add_special` puts before and after a text.
  std::vector<Token> opening;
  std::vector<Token> closing;
  PairFormat pair_format = PairFormat::other;
  /// Decoding drops a space at the start of the text.
  bool strips_first_space = false;

  std::optional<Token> begin;
  /// The first is the one that ends a turn in a chat template.
  std::vector<Token> ends;
  /// In Jinja, by name. Most models have only the "default".
  std::map<std::string, std::string> chat_templates;
  /// The spellings that a template gets as `bos_token` and the like.
  std::map<std::string, std::string> named_tokens;

  /// The tokens that WordPiece and Unigram may find in a word. Plain text must never become a control token.
  std::vector<Token> text_tokens() const;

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
