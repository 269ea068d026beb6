// The filter `urlize`, which makes links of the words that Jinja takes for addresses. It uses no regex, so that a word
// takes linear time.
#include <algorithm>

#include "core/text.hpp"
#include "llm/text/jinja/builtins.hpp"
#include "llm/text/jinja/operators.hpp"
#include "llm/text/jinja/printing.hpp"

namespace frit::llm::jinja {
namespace {

/// A text's outline has one ASCII character for each of its own, in lower case. Beyond ASCII, a digit is "0", another
/// word character is "_" and the rest are "!", except for four letters that Python folds to ASCII.
std::string outline_of(const Text& text) {
  std::string outline;
  text.for_each_character([&](char32_t code, std::string_view bytes) {
    const size_t folded = std::u32string_view(U"\u0130\u0131\u017F\u212A").find(code);
    if (code < 0x80 || folded != std::string_view::npos) {
      outline += code < 0x80 ? bytes[0] : "iisk"[folded];
    } else {
      outline += is_decimal(code) ? '0' : is_word_character(code) ? '_' : '!';
    }
  });
  return lower_case(outline);
}

bool is_run(std::string_view text, std::string_view allowed, size_t fewest = 1, size_t most = SIZE_MAX) {
  return text.size() >= fewest && text.size() <= most && text.find_first_not_of(allowed) == std::string_view::npos;
}

/// Removes the first of `choices` that the text has at that end, if there is one.
bool remove_any(std::string_view& text, std::initializer_list<std::string_view> choices, bool at_end = false) {
  for (const std::string_view choice : choices) {
    if (!(at_end ? text.ends_with(choice) : text.starts_with(choice))) continue;
    text = text.substr(at_end ? 0 : choice.size(), text.size() - choice.size());
    return true;
  }
  return false;
}

// The functions from here to `is_scheme` take outlines.

const std::string kDecimals = "0123456789";
const std::string kLetters = "abcdefghijklmnopqrstuvwxyz";
const std::string kWordCharacters = kLetters + kDecimals + "_";
const std::string kLabelCharacters = kWordCharacters + "%-";
constexpr size_t kLongestLabel = 63;

/// Whether all that lies between the dots is such runs.
bool has_labels(std::string_view text, std::string_view allowed, size_t fewest, size_t most) {
  for (size_t first = 0, end = 0; first <= text.size(); first = end + 1) {
    end = std::min(text.find('.', first), text.size());
    if (!is_run(text.substr(first, end - first), allowed, fewest, most)) return false;
  }
  return true;
}

/// After a scheme or "www.".
bool is_domain(std::string_view host) {
  const size_t dot = host.rfind('.');
  if (dot != std::string_view::npos && !has_labels(host.substr(0, dot), kLabelCharacters, 1, SIZE_MAX)) return false;
  std::string_view top = host.substr(dot + 1);
  if (remove_any(top, {"xn--"})) return is_run(top, kWordCharacters + "%", 2, kLongestLabel - 4);
  return is_run(top, kLetters, 2, kLongestLabel);
}

bool is_bare_domain(std::string_view host) {
  return remove_any(host, {".com", ".net", ".int", ".edu", ".gov", ".org", ".info", ".mil"}, true) &&
         has_labels(host, kLabelCharacters, 2, kLongestLabel);
}

/// In IPv6, Jinja wants a colon only after the first two groups.
bool is_ip_address(std::string_view host) {
  if (!remove_any(host, {"["})) return std::ranges::count(host, '.') == 3 && has_labels(host, kDecimals, 1, 3);
  for (int group = 0; group < 8; ++group) {
    const std::string_view digits = host.substr(0, 4);
    host.remove_prefix(std::min(digits.find_first_not_of("0123456789abcdef"), digits.size()));
    if (!remove_any(host, {":"}) && group < 2) return false;
  }
  return host == "]";
}

bool is_web_address(std::string_view word) {
  const bool has_scheme = remove_any(word, {"http://", "https://"});
  const bool is_announced = has_scheme || remove_any(word, {"www."});
  std::string_view host = word.substr(0, word.find_first_of("/?#"));
  const size_t colon = host.rfind(':');
  if (colon != std::string_view::npos && is_run(host.substr(colon + 1), kDecimals, 1, 5)) host = host.substr(0, colon);
  return is_announced ? is_domain(host) || (has_scheme && is_ip_address(host)) : is_bare_domain(host);
}

bool is_mail_address(std::string_view word) {
  const size_t sign = word.rfind('@');
  if (sign == 0 || sign == std::string_view::npos) return false;
  const std::string_view host = word.substr(sign + 1);
  const size_t dot = host.rfind('.');
  return dot != std::string_view::npos && is_run(host.substr(0, 1), kWordCharacters) &&
         is_run(host, kWordCharacters + ".-") && is_run(host.substr(dot + 1), kWordCharacters);
}

bool is_scheme(std::string_view text) {
  return remove_any(text, {":", ":/", "://"}, true) && is_run(text, kWordCharacters + ".+-", 2);
}

size_t occurrences(std::string_view text, std::string_view part) {
  size_t count = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

/// The word without the punctuation round it. It keeps closing brackets if it has opened more than it closes.
std::string_view without_punctuation(std::string_view word) {
  while (remove_any(word, {"(", "<", "&lt;"})) continue;
  std::string_view core = word;
  while (remove_any(core, {")", ">", ".", ",", "&gt;"}, true)) continue;
  using Brackets = std::pair<std::string_view, std::string_view>;
  for (const auto& [opening, closing] : {Brackets{"(", ")"}, {"<", ">"}, {"&lt;", "&gt;"}}) {
    const size_t opened = occurrences(core, opening);
    if (opened <= occurrences(core, closing)) continue;
    for (size_t i = 0, at = 0; i < opened && (at = word.find(closing, core.size())) != std::string_view::npos; ++i)
      core = word.substr(0, at + closing.size());
  }
  return core;
}

class LinkWriter {
 public:
  explicit LinkWriter(Arguments& given) : longest_label_(given.take("trim_url_limit", None())) {
    const bool is_not_followed = given.take("nofollow", false).truth();
    const Value target = given.take("target", None());
    const Value rel = given.take("rel", None());
    const Text listed = (rel.truth() ? rel.as_text() : "") + (is_not_followed ? " nofollow noopener" : " noopener");
    Values relations = call_method(listed, "split").list()->items;
    std::stable_sort(relations.begin(), relations.end());
    relations.erase(std::unique(relations.begin(), relations.end()), relations.end());
    attributes_ = " rel=\"" + escaped(join(" ", relations)) + "\"";
    if (target.truth()) attributes_ += " target=\"" + escaped(str(target)) + "\"";
    if (const Value schemes = given.take("extra_schemes", None()); !schemes.is<None>())
      schemes_ = schemes.items()->items;
    for (const Value& scheme : schemes_)
      require(is_scheme(outline_of(scheme.as_text())), "'{}' is not a scheme such as 'ftp://'", scheme.text()->view());
  }

  /// The word itself if it is no address.
  Text linked(const Text& word) const {
    const std::string_view bytes = word.view();
    const std::string outline = outline_of(word);
    if (is_web_address(outline)) {
      const bool has_scheme = bytes.starts_with("http://") || bytes.starts_with("https://");
      const bool is_long = !longest_label_.is<None>() && longest_label_ < word.length();
      const Text label = is_long ? slice(word, None(), longest_label_, None()).as_text() + "..." : word;
      return link(has_scheme ? "" : "https://", word, attributes_, label);
    }
    constexpr std::string_view kMail = "mailto:";
    if (bytes.starts_with(kMail) && is_mail_address(outline.substr(kMail.size())))
      return link("", word, "", word.part(kMail.size()));
    if (!bytes.starts_with("www.") && !bytes.starts_with('@') && !contains(bytes, ":") && is_mail_address(outline))
      return link(kMail, word, "", word);
    const bool has_extra_scheme = std::ranges::any_of(schemes_, [&](Self scheme) {
      const Text& start = *scheme.text();
      return word.size() > start.size() && Value(word.part(0, start.size())) == scheme;
    });
    return has_extra_scheme ? link("", word, attributes_, word) : word;
  }

 private:
  /// A message decides where its links are, so their tags count as its text.
  static Text link(std::string_view scheme, const Text& address, const Text& attributes, const Text& label) {
    const Origin origin = address.joint_origin();
    Text text("<a href=\"", origin);
    text.append(scheme, origin) += address;
    text.append("\"", origin) += attributes;
    text.append(">", origin) += label;
    return text.append("</a>", origin);
  }

  Value longest_label_;
  Text attributes_;
  Values schemes_;
};

}  // namespace

Value urlize(Self self, Given given) {
  constexpr size_t kStepsForByte = 3;
  const LinkWriter writer(given);
  const Text text = marked(escaped(str(self)), false);
  const Value words = call_method(text, "split");
  Sandbox::spend(kStepsForByte * text.size());
  Text result;
  size_t written = 0;
  for (const Value& word : words.list()->items) {
    const std::string_view core = without_punctuation(word.text()->view());
    const size_t first = core.data() - text.view().data();
    result += text.part(written, first - written);
    result += writer.linked(text.part(core));
    written = first + core.size();
  }
  return result += text.part(written);
}

}  // namespace frit::llm::jinja
