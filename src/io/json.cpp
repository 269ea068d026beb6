#include "io/json.hpp"

#include <fcntl.h>

#include "core/fail.hpp"
#include "io/formats/impostors.hpp"

namespace frit::io {
namespace {

/// Copying and printing JSON recurse, so depth is limited before anything is built.
void require_modest(std::string_view text, size_t most_members) {
  std::vector<size_t> members{0};
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\') {
      ++i;
    } else if (text[i] == '"') {
      quoted = !quoted;
    } else if (!quoted && (text[i] == '[' || text[i] == '{')) {
      require(members.size() <= kMaxNesting, "the JSON nests deeper than the limit of {}", kMaxNesting);
      members.push_back(0);
    } else if (!quoted && (text[i] == ']' || text[i] == '}') && members.size() > 1) {
      members.pop_back();
    } else if (!quoted && text[i] == ':') {
      require(++members.back() <= most_members, "a JSON object has more members than the limit of {}", most_members);
    }
  }
}

template <class Parsed>
Parsed parse_any(std::string_view text, size_t most_members) {
  require_modest(text, most_members);
  try {
    return Parsed::parse(text);
  } catch (const Json::parse_error& error) {
    fail(ErrorKind::value, "{} at byte {}", error.byte > text.size() ? "the JSON is cut off" : "invalid JSON",
         error.byte);
  } catch (const Json::exception&) {
    fail(ErrorKind::value, "the JSON holds a number that is out of range");
  }
}

[[noreturn]] void fail_to_be(const Json& value, std::string_view what, std::string_view expected) {
  require(!value.is_null(), "{} is missing", what);
  constexpr size_t kShown = 60;
  fail(ErrorKind::value, "{} is {}, expected {}", what, to_text(value).substr(0, kShown), expected);
}

}  // namespace

Json parse_json(std::string_view text) {
  Json parsed = parse_any<Json>(text, SIZE_MAX);
  if (!parsed.is_object()) fail_to_be(parsed, "the JSON", "an object");
  return parsed;
}

OrderedJson parse_ordered_json(std::string_view text) {
  constexpr size_t kMostMembers = 4096;
  return parse_any<OrderedJson>(text, kMostMembers);
}

Json read_json(const fs::path& path) {
  return with_subject(path.string(), [&] {
    const std::string text = File(path, O_RDONLY).read_all(kMaxHeaderBytes);
    refuse_impostors(text);
    return parse_json(text);
  });
}

std::string to_text(const Json& value) { return value.dump(-1, ' ', false, Json::error_handler_t::replace); }

const Json& member(const Json& object, std::string_view key) {
  static const Json null;
  const auto found = object.find(key);
  return found != object.end() ? *found : null;
}

template <>
int64_t value_as(const Json& value, std::string_view what) {
  const bool too_large = value.is_number_unsigned() && value.get<uint64_t>() > INT64_MAX;
  if (!value.is_number_integer() || too_large) fail_to_be(value, what, "an integer");
  return value.get<int64_t>();
}

template <>
double value_as(const Json& value, std::string_view what) {
  if (!value.is_number()) fail_to_be(value, what, "a number");
  return value.get<double>();
}

template <>
bool value_as(const Json& value, std::string_view what) {
  if (!value.is_boolean()) fail_to_be(value, what, "true or false");
  return value.get<bool>();
}

template <>
std::string value_as(const Json& value, std::string_view what) {
  if (!value.is_string()) fail_to_be(value, what, "a string");
  return value.get<std::string>();
}

const Json::array_t& get_list(const Json& object, std::string_view key) {
  static const Json::array_t none;
  const Json& value = member(object, key);
  if (value.is_null()) return none;
  if (!value.is_array()) fail_to_be(value, key, "a list");
  return value.get_ref<const Json::array_t&>();
}

}  // namespace frit::io
