// JSON from files that may hold anything. GGUF metadata is held as JSON too.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "io/file.hpp"

namespace frit::io {

using Json = nlohmann::json;
/// It keeps an object's members in their order.
using OrderedJson = nlohmann::ordered_json;

inline constexpr size_t kMaxHeaderBytes = 256 << 20;
inline constexpr int kMaxNesting = 64;

/// `text` must hold an object.
Json parse_json(std::string_view text);
/// Any value. Finding a member takes linear time, so an object may have at most 4,096.
OrderedJson parse_ordered_json(std::string_view text);
Json read_json(const fs::path& path);
/// Never fails, whatever bytes its strings hold.
std::string to_text(const Json& value);

/// The member called `key`, or null if `object` has none or is no object.
const Json& member(const Json& object, std::string_view key);

/// `value` as int64_t, double, bool or std::string. `what` names it in the error.
template <class T>
T value_as(const Json& value, std::string_view what);
template <>
int64_t value_as(const Json& value, std::string_view what);
template <>
double value_as(const Json& value, std::string_view what);
template <>
bool value_as(const Json& value, std::string_view what);
template <>
std::string value_as(const Json& value, std::string_view what);

template <class T>
T get(const Json& object, std::string_view key) {
  return value_as<T>(member(object, key), key);
}

/// `fallback` stands for a member that is missing or null.
template <class T>
T get(const Json& object, std::string_view key, T fallback) {
  return member(object, key).is_null() ? fallback : get<T>(object, key);
}

/// An absent member is an empty list.
const Json::array_t& get_list(const Json& object, std::string_view key);

}  // namespace frit::io
