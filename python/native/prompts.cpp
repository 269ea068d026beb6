#include "prompts.hpp"

namespace frit::python {
namespace {

std::string string_of(const nb::object& encoded) {
  const auto bytes = nb::cast<nb::bytes>(encoded);
  return {bytes.c_str(), bytes.size()};
}

}  // namespace

std::string json_of(nb::handle value) { return string_of(python_function("frit._messages", "to_json")(value)); }

ChatOptions chat_options(const std::optional<Objects>& tools, const std::optional<Members>& template_args,
                         const Text& format, const Text& source) {
  return {format.value_or(""), source.value_or(""), tools ? json_of(*tools) : "",
          template_args ? json_of(*template_args) : ""};
}

Prompt to_prompt(nb::handle given) {
  if (nb::isinstance<nb::str>(given)) return string_of(given.attr("encode")());
  if (nb::isinstance<nb::bytes>(given)) throw nb::type_error("a prompt is bytes, expected a str");
  if (Ids ids; nb::try_cast(given, ids)) return ids;
  return parse_messages(json_of(given));
}

std::vector<Prompt> to_prompts(nb::handle given) {
  std::vector<Prompt> prompts;
  for (const nb::handle each : given) prompts.push_back(to_prompt(each));
  return prompts;
}

std::optional<Draft> to_draft(const DraftLike& given) {
  if (!given) return std::nullopt;
  if (const auto* model = std::get_if<Model>(&*given)) return Draft{*model};
  if (std::get<0>(*given) == "lookup") return Draft::lookup();
  throw Error(ErrorKind::value, "draft is '" + std::get<0>(*given) + "', expected 'lookup' or a Model");
}

}  // namespace frit::python
