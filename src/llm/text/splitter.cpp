#include "llm/text/splitter.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include "core/fail.hpp"
#include "llm/text/normalize.hpp"

namespace frit::llm {
namespace {

[[noreturn]] void fail_in_pcre(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  fail(ErrorKind::runtime, "the pre-tokenizer failed: {}", reinterpret_cast<const char*>(message.data()));
}

}  // namespace

Splitter::Splitter(std::string_view given) {
  // PCRE2's \s takes in U+180E, which Unicode no longer counts as white space.
  const std::string pattern =
      replace_all(replace_all(given, R"(\s)", R"(\p{White_Space})"), R"(\S)", R"(\P{White_Space})");
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(), PCRE2_UTF | PCRE2_UCP,
                                   &error, &offset, nullptr);
  if (code == nullptr) fail_in_pcre(error);
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // Where it cannot, matching is only slower.
}

std::vector<std::string_view> Splitter::split(const std::vector<std::string_view>& pieces) const {
  const std::shared_ptr<pcre2_match_data> match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  if (match == nullptr) throw std::bad_alloc();
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
  std::vector<std::string_view> parts;
  for (const std::string_view piece : pieces) {
    size_t at = 0;
    while (at < piece.size()) {
      const int result = pcre2_match(static_cast<pcre2_code*>(code_.get()), reinterpret_cast<PCRE2_SPTR>(piece.data()),
                                     piece.size(), at, PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, match.get(), nullptr);
      if (result == PCRE2_ERROR_NOMATCH) break;
      if (result < 0) fail_in_pcre(result);
      if (bounds[0] > at) parts.push_back(piece.substr(at, bounds[0] - at));
      parts.push_back(piece.substr(bounds[0], bounds[1] - bounds[0]));
      at = bounds[1];
    }
    if (at < piece.size()) parts.push_back(piece.substr(at));
  }
  return parts;
}

}  // namespace frit::llm
