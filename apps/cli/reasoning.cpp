#include "reasoning.hpp"

namespace frit::cli {

bool opens_reasoning(std::string_view prompt) {
  return prompt.substr(0, prompt.find_last_not_of(" \t\r\n") + 1).ends_with(kOpenThink);
}

void ReasoningSplitter::push(std::string_view piece) {
  held_ += piece;
  const auto awaited = [&] { return is_reasoning_ ? kCloseThink : kOpenThink; };
  for (size_t at = held_.find(awaited()); at != std::string::npos; at = held_.find(awaited())) {
    release(at);
    on_part_(awaited(), Part::tag);
    held_.erase(0, awaited().size());
    is_reasoning_ = !is_reasoning_;
  }
  const size_t last = held_.rfind('<');
  release(last != std::string::npos && awaited().starts_with(held_.substr(last)) ? last : held_.size());
}

void ReasoningSplitter::release(size_t size) {
  if (size > 0) on_part_(std::string_view(held_).substr(0, size), is_reasoning_ ? Part::reasoning : Part::content);
  held_.erase(0, size);
}

}  // namespace frit::cli
