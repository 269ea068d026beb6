// The builtins that draw from the process's generator, which `frit::seed` makes repeatable.
#include "frit/random.hpp"
#include "llm/text/jinja/builtins.hpp"
#include "llm/text/jinja/operators.hpp"

namespace frit::llm::jinja {
namespace {

int64_t draw_below(int64_t limit) { return draw_seed() % limit; }

Text filler_paragraph(int64_t words) {
  static constexpr std::array kLatin{"lorem",  "ipsum", "dolor", "sit",    "amet",  "consectetur", "adipiscing",
                                     "elit",   "sed",   "do",    "tempor", "ut",    "labore",      "et",
                                     "dolore", "magna", "enim",  "ad",     "minim", "veniam",      "quis"};
  constexpr int64_t kUsualSentence = 12;
  Text paragraph;
  bool starts_sentence = true;
  for (int64_t i = 0; i < words; ++i) {
    std::string word = kLatin[draw_below(std::ssize(kLatin))];
    if (starts_sentence) word[0] = static_cast<char>(word[0] - 'a' + 'A');
    starts_sentence = draw_below(kUsualSentence) == 0;
    paragraph.append(word).append(i + 1 == words ? "" : starts_sentence ? ". " : " ");
  }
  return paragraph.append(".");
}

}  // namespace

Value random_item(Self self, Given /*none*/) {
  const int64_t count = self.length();
  if (count == 0) return {};
  const int64_t index = draw_below(count);
  // Python looks the index up in a dict too.
  if (self.dict() != nullptr && self.dict()->find(index) == nullptr) self.fail_to_be("a list or a string");
  return item(self, index);
}

Value lipsum(Self /*none*/, Given given) {
  const int64_t count = given.take("n", 5).as_integer();
  const bool is_html = given.take("html", true).truth();
  const int64_t fewest = given.take("min", 20).as_integer();
  const int64_t choices = binary(Operator::subtract, given.take("max", 100), fewest).as_integer();
  Text text;
  for (int64_t i = 0; i < count; ++i) {
    require(choices > 0, "the max of lipsum is not above its min");
    if (i > 0) text.append(is_html ? "\n" : "\n\n");
    const Text paragraph = filler_paragraph(fewest + draw_below(choices));
    text += is_html ? "<p>" + paragraph + "</p>" : paragraph;
  }
  return marked(text, is_html);
}

}  // namespace frit::llm::jinja
