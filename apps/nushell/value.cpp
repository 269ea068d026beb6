#include "value.hpp"

#include <cctype>
#include <nlohmann/json.hpp>

namespace frit::nu {
namespace {

/// It keeps the order of a record's columns, which is the order that a schema has them generated in.
nlohmann::ordered_json as_json(Node value, std::string_view what) {
  const std::string_view kind = value.tag();
  const Node held = content(value);
  if (is_nothing(value)) return nullptr;
  if (kind == "Bool") return held.is_true();
  if (kind == "Int") return held.integer();
  if (kind == "Float") return held.real();
  if (kind == "String") return held.text();
  if (kind != "List" && kind != "Record") refuse("{} has {} in it, which JSON has no form for", what, described(value));
  auto json = kind == "List" ? nlohmann::ordered_json::array() : nlohmann::ordered_json::object();
  for (size_t i = 0; i < held.size(); ++i) {
    (kind == "List" ? json[i] : json[std::string(held.key_at(i))]) = as_json(held.at(i), what);
  }
  return json;
}

}  // namespace

std::string described(Node value) {
  constexpr size_t kShown = 40;
  if (is_nothing(value)) return "nothing";
  if (value.tag() == "String") return fmt::format("the text '{}'", content(value).text().substr(0, kShown));
  if (value.tag() == "Custom") return fmt::format("a {}", content(value)["name"].text());
  if (Node error = value["Error"]["error"]) {
    while (error["inner"].at(0)) error = error["inner"].at(0);
    return fmt::format("an error ({})", error["msg"].text());
  }
  std::string kind(value.tag());
  kind[0] = static_cast<char>(std::tolower(kind[0]));
  return (kind == "int" ? "an " : "a ") + kind;
}

int64_t integer_in(Node value, std::string_view what) {
  if (value.tag() != "Int") refuse("{} is {}, expected an integer", what, described(value));
  return content(value).integer();
}

std::string text_in(Node value, std::string_view what) {
  if (value.tag() != "String" && value.tag() != "Glob") refuse("{} is {}, expected text", what, described(value));
  return std::string(content(value).text());
}

std::vector<int64_t> integers_in(Node value, std::string_view what) {
  if (value.tag() != "List") return {integer_in(value, what)};
  std::vector<int64_t> all(content(value).size());
  for (size_t i = 0; i < all.size(); ++i)
    all[i] = integer_in(content(value).at(i), fmt::format("item {} of {}", i, what));
  return all;
}

std::vector<std::string> texts_in(Node value, std::string_view what) {
  if (value.tag() != "List") return {text_in(value, what)};
  std::vector<std::string> all(content(value).size());
  for (size_t i = 0; i < all.size(); ++i) all[i] = text_in(content(value).at(i), fmt::format("item {} of {}", i, what));
  return all;
}

std::string json_of(Node value, std::string_view what) { return as_json(value, what).dump(); }

Packed Values::shape(const Shape& extents) const {
  std::vector<Packed> items;
  for (const int64_t extent : extents) items.push_back(integer(extent));
  return list(items);
}

}  // namespace frit::nu
