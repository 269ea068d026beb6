#include "llm/text/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "io/utf8.hpp"
#include "llm/text/oniguruma.hpp"

namespace frit::llm {
namespace {

/// Published patterns take a few steps a byte. The spare ones, which last a fraction of a second, are for those that
/// look ahead to the end of a run of digits.
constexpr int64_t kStepsPerByte = 128;
constexpr int64_t kSpareSteps = 1 << 24;
constexpr size_t kBacktrackingBytes = 256 << 20;

std::string pcre_message(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

template <class T>
using PcreOwner = std::unique_ptr<T, void (*)(T*)>;

template <class T>
PcreOwner<T> own_pcre(T* made, void (*release)(T*)) {
  if (made == nullptr) throw std::bad_alloc();
  return {made, release};
}

std::string label_of_pattern(std::string_view regex) {
  constexpr size_t kLongestShown = 80;
  std::string shown(regex.substr(0, kLongestShown));
  return fmt::format("the pattern '{}{}'", io::take_characters(shown, false),
                     regex.size() > kLongestShown ? "..." : "");
}

}  // namespace

Pattern::Pattern(std::string_view regex)
    : label_(label_of_pattern(regex)), translated_(with_subject(label_, [&] { return oniguruma_to_pcre(regex); })) {
  const auto context = own_pcre(pcre2_compile_context_create(nullptr), pcre2_compile_context_free);
  pcre2_set_newline(context.get(), PCRE2_NEWLINE_LF);
  uint32_t options = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE;
  // In 10.42, the JIT's shortcut for failed repeats skips matches that start with an atomic group.
  if (contains(translated_, "(?>")) options |= PCRE2_NO_START_OPTIMIZE;
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated_.data()), translated_.size(), options,
                                   &error, &offset, context.get());
  if (code == nullptr) fail(ErrorKind::value, "{}: {}", label_, pcre_message(error));
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // Where it cannot, matching is only slower.
}

Pattern Pattern::literal(std::string_view text) {
  std::string regex;
  for (const char byte : text) {
    if (contains(R"(\.+*?()|[]{}^$)", {&byte, 1})) regex += '\\';
    regex += byte;
  }
  return Pattern(regex);
}

// PCRE2's own limit starts again at each position and does not count scanning, so it lets quadratic time through.
struct Matcher::State {
  static int count_steps(pcre2_callout_block* callout, void* self) {
    State& state = *static_cast<State*>(self);
    const auto now = static_cast<int64_t>(callout->current_position);
    const int64_t scanned = std::abs(now - state.position);
    state.position = now;
    state.steps_left -= 1 + callout->callout_number + scanned / kBytesPerStep;
    return state.steps_left < 0 ? PCRE2_ERROR_CALLOUT : 0;
  }

  int match(const pcre2_code* code, std::string_view text, size_t from) {
    position = static_cast<int64_t>(from);
    const int result = pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                                   PCRE2_NO_UTF_CHECK, data.get(), context.get());
    if (result != PCRE2_ERROR_JIT_STACKLIMIT || stack != nullptr) return result;
    // Only a group that repeats through a long word needs more than the thread's stack.
    stack = own_pcre(pcre2_jit_stack_create(1 << 16, kBacktrackingBytes, nullptr), pcre2_jit_stack_free);
    pcre2_jit_stack_assign(context.get(), nullptr, stack.get());
    return match(code, text, from);
  }

  PcreOwner<pcre2_match_data> data = own_pcre(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  PcreOwner<pcre2_match_context> context = own_pcre(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  PcreOwner<pcre2_jit_stack> stack{nullptr, pcre2_jit_stack_free};
  int64_t steps_left = kSpareSteps;
  int64_t position = 0;
};

Matcher::Matcher() : state_(std::make_unique<State>()) {
  pcre2_set_callout(state_->context.get(), State::count_steps, state_.get());
  pcre2_set_match_limit(state_->context.get(), UINT32_MAX);
  pcre2_set_heap_limit(state_->context.get(), kBacktrackingBytes >> 10);
}

Matcher::~Matcher() = default;

std::vector<TextRange> Matcher::find_all(const Pattern& pattern, std::string_view text) {
  state_->steps_left += kStepsPerByte * std::ssize(text);
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(state_->data.get());
  std::vector<TextRange> matches;
  for (size_t at = 0; at <= text.size() && !text.empty();) {
    const int result = state_->match(static_cast<const pcre2_code*>(pattern.code_.get()), text, at);
    if (result == PCRE2_ERROR_NOMATCH) break;
    require(result != PCRE2_ERROR_CALLOUT, "{} backtracks too much on this text", pattern.label_);
    if (result < 0) fail(ErrorKind::value, "{} fails on this text: {}", pattern.label_, pcre_message(result));
    const TextRange match{bounds[0], bounds[1]};
    if (matches.empty() || match.end > matches.back().end) matches.push_back(match);
    at = match.end;
    if (match.begin == match.end) at += std::max<size_t>(io::first_character(text.substr(at)).length, 1);
  }
  return matches;
}

}  // namespace frit::llm
