#include "llm/text/pre_tokenizer_names.hpp"

#include <algorithm>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "llm/text/oniguruma.hpp"

namespace frit::llm {
namespace {

// The parts that most patterns are made of. Where llama.cpp approximates a model's pattern, this is the model's own.
const std::string kSuffix = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
const std::string kLead = R"([^\r\n\p{L}\p{N}]?)";
const std::string kWord = kLead + R"(\p{L}+)";
const std::string kDigit = R"(\p{N})";
const std::string kDigits = R"(\p{N}+)";
const std::string kThreeDigits = R"(\p{N}{1,3})";
/// Groups of three, counted from the right. Only the first looks ahead, so that the time is linear.
const std::string kThousands = R"((?<=\p{N})\p{N}{3}|\p{N}{1,3}(?=(?:\p{N}{3})*+(?!\p{N})))";
const std::string kSigns = R"( ?[^\s\p{L}\p{N}]+[\r\n]*)";
const std::string kSignsAndSlashes = R"( ?[^\s\p{L}\p{N}]+[\r\n/]*)";
const std::string kSymbols = R"( ?[\p{P}\p{S}]+[\r\n]*)";
const std::string kBlanks = R"(\s+(?!\S)|\s+)";
const std::string kSpaces = R"(\s*[\r\n]+|)" + kBlanks;
const std::string kPlain(kByteLevelWords);
const std::string kKanaAndHan = R"([\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+)";
const std::string kEastAsian = R"([\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+)";
const std::string kBetweenStops = R"( ?[^(\s|.,!?…。，、\u0964\u06d4\u060c)]+)";
const std::string kSignedWord =
    R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+)";
const std::string kCasedLetters =
    R"(\s?[A-Za-z\u00b5\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u01ba\u01bc-\u01bf\u01c4-\u0293\u0295-\u02af\u0370-\u0373)"
    R"(\u0376\u0377\u037b-\u037d\u037f\u0386\u0388-\u038a\u038c\u038e-\u03a1\u03a3-\u03f5\u03f7-\u0481\u048a-\u052f)"
    R"(\u0531-\u0556\u10a0-\u10c5\u13a0-\u13f5\u13f8-\u13fd\u1c90-\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b\u1d6b-\u1d77\u1d79)"
    R"(-\u1d9a\u1e00-\u1f15\u1f18-\u1f1d\u1f20-\u1f45\u1f48-\u1f4d\u1f50-\u1f57\u1f59\u1f5b\u1f5d\u1f5f-\u1f7d\u1f80-)"
    R"(\u1fb4\u1fb6-\u1fbc\u1fbe\u1fc2-\u1fc4\u1fc6-\u1fcc\u1fd0-\u1fd3\u1fd6-\u1fdb\u1fe0-\u1fec\u1ff2-\u1ff4\u1ff6-)"
    R"(\u1ffc\u2102\u2107\u210a-\u2113\u2115\u2119-\u211d\u2124\u2126\u2128\u212a-\u212d\u212f-\u2134\u2139\u213c-)"
    R"(\u213f\u2145-\u2149\u214e\u2183\u2184\u2c00-\u2c7b\u2c7e-\u2ce4\u2ceb-\u2cee\u2cf2\u2cf3\ua640-\ua66d\ua680-)"
    R"(\ua69b\ua722-\ua76f\ua771-\ua787\ua78b-\ua78e\uab70-\uabbf\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a\uff41-\uff5a)"
    R"(\x{10400}-\x{1044f}\x{104b0}-\x{104d3}\x{104d8}-\x{104fb}\x{10c80}-\x{10cb2}\x{10cc0}-\x{10cf2}\x{118a0}-)"
    R"(\x{118df}\x{1e900}-\x{1e943}]+)";

std::string any_pattern(std::initializer_list<std::string> alternatives) {
  std::string pattern;
  for (const std::string& alternative : alternatives) pattern.append("|").append(alternative);
  return pattern.substr(1);
}

/// Words that are also cut before a capital that follows a small letter.
std::string cased_words(const std::string& suffix, const std::string& restriction = "") {
  return fmt::format(R"({0}[\p{{Lu}}\p{{Lt}}{1}]*[\p{{Ll}}{1}]+{2}|{0}[\p{{Lu}}\p{{Lt}}{1}]+[\p{{Ll}}{1}]*{2})", kLead,
                     R"(\p{Lm}\p{Lo}\p{M})" + restriction, suffix);
}

std::string usual_pattern(const std::string& digits) { return any_pattern({kSuffix, kWord, digits, kSigns, kSpaces}); }

std::string cased_pattern(const std::string& suffix, const std::string& digits) {
  return any_pattern({cased_words(suffix), digits, kSignsAndSlashes, kSpaces});
}

const std::vector<NamedPreTokenizer>& named_pre_tokenizers() {
  using enum NamedPreTokenizer::Trait;
  const auto& any = any_pattern;
  static const std::string suffix = kSuffix + "?";
  static const std::vector<NamedPreTokenizer> all{
      {"gpt-2 phi-2 a.x-4.0 exaone4 gigachat granite-docling jais jina-de jina-es jina-v1-en mellum modern-bert mpt "
       "olmo roberta-bpe trillion",
       {kPlain}},
      {"jina-v2-code jina-v2-de jina-v2-es", {kPlain}, mask_strips_left},
      {"smollm codeshell command-r exaone mellum2 minerva-7b refact starcoder", {kDigit, kPlain}},
      {"default", {R"([\p{P}$+<=>^~|]+)", kPlain, kDigits, "[0-9][0-9][0-9]"}},
      {"falcon", {R"([\p{P}$+<=>^~|`]+)", kPlain, "[0-9][0-9][0-9]"}},
      {"chameleon",
       {"<sentinel:[0-9]+>", "IMGIMG[A-I]{1,4}Z", R"([\t\n]|    |  )", kDigit, std::string(kPunctuation), kPlain},
       adds_begin},

      {"llama-bpe llama3 llama-v3 falcon3 falcon-h1 jina-v5-nano lfm2 midm-2.0",
       {usual_pattern(kThreeDigits)},
       whole_words | adds_begin},
      {"dbrx chatglm-bpe smaug-bpe", {usual_pattern(kThreeDigits)}},
      {"glm4 glm5", {usual_pattern(kThreeDigits)}, whole_words},
      {"qwen2 deepseek-r1-qwen", {usual_pattern(kDigit)}, nfc},
      {"stablelm2 domyn-edge f2llmv2 grok-2 hunyuan kormo megrez solar-open", {usual_pattern(kDigit)}},
      {"laguna", {R"([^\n]+|\n+)", usual_pattern(kDigit)}},
      {"minicpm5", {kThreeDigits, usual_pattern(kDigits)}, whole_words},
      {"qwen35",
       {any({kSuffix, kLead + R"([\p{L}\p{M}]+)", kDigit, R"( ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*)", kSpaces})},
       nfc},
      {"k2-horizon", {any({kSuffix, kLead + R"([\p{L}\p{M}\u200c\u200d]+)", kThreeDigits, kSigns, kSpaces})}},
      {"ufakzeka", {any({kWord, kDigit, kSigns, kSpaces})}},
      {"seed-coder", {any({kSuffix, kWord, R"(\p{N}{1}| ?[^\s\p{L}\p{N}\r\n]+)", kSpaces})}},
      {"bailingmoe bailingmoe2 llada-moe",
       {R"('(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|)" + kBlanks}},
      {"exaone-moe",
       {any({kSuffix, kLead + R"((?:\p{L}\p{M}*(?: \p{L}\p{M}*)*)+)", kDigit, R"( ?[^\s\p{L}\p{N}]+[\r\n/]?|\s*[\r\n])",
             kBlanks})}},
      {"jais-2",
       {any({kSuffix, kWord, kThreeDigits, kSigns,
             R"(\s*[\r\n]+|\s{512}(?!\S)|\s{256}(?!\S)|\s{128}(?!\S)|\s{64}(?!\S)|\s{32}(?!\S)|\s{16}(?!\S))",
             R"(\s{8}(?!\S)|\s{4}(?!\S)|\s{1,2}(?!\S)|\s{1})"})}},

      {"tekken pixtral", {cased_pattern("", kDigit)}, whole_words | adds_begin},
      {"nemotron-3.5-embed", {cased_pattern("", kDigit)}, whole_words | adds_begin | drops_non_joiner},
      {"tekken-num3", {cased_pattern("", kThousands)}, whole_words | adds_begin},
      {"gpt-4o kanana2 llama4 minimax-m2 talkie", {cased_pattern(suffix, kThreeDigits)}},
      {"inkling2 granite-embed-multi-97m", {cased_pattern(suffix, kThreeDigits)}, whole_words},
      {"tiny_aya cohere2moe", {R"(\d{1,3}(?=(?:\d{3})*\b))", cased_pattern(suffix, kThreeDigits)}},
      {"youtu",
       {R"([\uac00-\ud7a3\u3131-\u318e]+|[！…“”‘’—：；，\u3001-\u303f\ufe30-\ufe4f]+|[\u3105-\u312f]+|)" + kKanaAndHan,
        cased_pattern(suffix, kDigit)},
       whole_words},
      {"kimi-k2", {any({R"([\p{Han}]+)", cased_words(suffix, R"(&&[^\p{Han}])"), kThreeDigits, kSigns, kSpaces})}},
      {"flint", {kThreeDigits, kKanaAndHan, any({cased_words(suffix), kSymbols, kSpaces})}},

      {"deepseek-v3 hunyuan-dense hy_v4 joyai-llm", {kThreeDigits, kKanaAndHan, any({kSignedWord, kSymbols, kSpaces})}},
      {"spark2_5", {kThreeDigits, kKanaAndHan, any({kSignedWord, R"( ?[\p{P}\p{S}]+|[\r\n])", kBlanks}), kDigit}},
      {"afmoe",
       {kThousands,
        R"([\u4e00-\u9fff\u3400-\u4dbf\u8c48-\ufaff\u3040-\u30ff\uff65-\uff9f\u2f00-\u2fdf\u0e40-\u0eff\u1780-\u17ff)"
        R"(\u1000-\u109f\uaa60-\uaa7f\ua9e0-\ua9ff\uac00-\ud7af\u1100-\u11ff]+)",
        any({kSignedWord, kSymbols, kSpaces})}},
      {"deepseek-llm",
       {R"([\r\n])", kCasedLetters, R"(\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+)",
        R"((?<!\s)\s+$)", kEastAsian, kDigits}},
      {"deepseek-coder", {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", kEastAsian, kDigit}},
      {"bloom gpt3-finnish poro-chat", {kBetweenStops}},
      {"viking", {kBetweenStops, kDigit}},
      {"superbpe", {kDigits, R"((?=(\d{3})+(?!\d)))"}},
      {"zonos3", {R"(\p{N}{1,3}| ?[^\s\p{L}\p{N}]{2,}[\r\n/]*| +(?!\S))"}},

      {"gemma4", {}, marks_spaces | adds_begin},
      {"domyn-small granite-embed-multi-311m sarvam-moe", {}, marks_spaces},
      {"mmbert", {}, marks_spaces | cuts_at_marks | mask_strips_left},
  };
  return all;
}

bool isolates_matches(const PreTokenizerStep& step, const std::string& pattern) {
  // These leave no text between their matches, so keeping only the matches is to isolate them.
  const bool covers_text = pattern.ends_with(kBlanks) && contains(pattern, R"( ?[^\s\p{L})");
  const bool keeps_matches = step.behavior == SplitBehavior::removed && step.invert && covers_text;
  return step.kind == PreTokenizerStep::Kind::split && (step.behavior == SplitBehavior::isolated || keeps_matches) &&
         step.pattern.translated() == oniguruma_to_pcre(pattern);
}

}  // namespace

const NamedPreTokenizer& pre_tokenizer_called(std::string_view name) {
  for (const NamedPreTokenizer& each : named_pre_tokenizers()) {
    if (std::ranges::count(split(each.names, ' '), name) > 0) return each;
  }
  fail(ErrorKind::value, "pre-tokenizer '{}' is not supported", name);
}

const NamedPreTokenizer* find_pre_tokenizer_name(const PreTokenizer& steps, bool whole_words) {
  const NamedPreTokenizer* found = nullptr;
  for (const NamedPreTokenizer& each : named_pre_tokenizers()) {
    if (each.has(NamedPreTokenizer::marks_spaces) || !std::ranges::equal(steps, each.patterns, isolates_matches))
      continue;
    if (each.has(NamedPreTokenizer::whole_words) == whole_words) return &each;
    if (found == nullptr) found = &each;
  }
  return found;
}

}  // namespace frit::llm
