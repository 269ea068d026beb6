// Jinja, as transformers sets it up for chat templates. A template reaches nothing but its variables and the date.
#pragma once

#include "llm/text/jinja/syntax.hpp"

namespace frit::llm::jinja {

/// It must not outlive the sandbox that it was made in. Errors start with the template's line.
class Template {
 public:
  explicit Template(std::string_view source);
  Text render(const Dict& variables) const;

 private:
  Node root_;
};

}  // namespace frit::llm::jinja
