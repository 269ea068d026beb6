#include "llm/text/subschemas.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/fail.hpp"

namespace frit::llm {
namespace {

uint8_t json_types_called(const Subschema& name) {
  static const std::map<std::string, uint8_t> types{{"null", kJsonNull},       {"boolean", kJsonBoolean},
                                                    {"integer", kJsonInteger}, {"number", kJsonInteger | kJsonFraction},
                                                    {"string", kJsonString},   {"array", kJsonArray},
                                                    {"object", kJsonObject}};
  const auto found = name.json->is_string() ? types.find(name.json->get<std::string>()) : types.end();
  name.expect(found != types.end(), "the name of a type");
  return found->second;
}

std::string percent_decoded(std::string_view text) {
  const auto is_digit = [&](size_t at) {
    return at < text.size() && std::isxdigit(static_cast<uint8_t>(text[at])) != 0;
  };
  std::string decoded;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '%' && is_digit(at + 1) && is_digit(at + 2)) {
      decoded += static_cast<char>(std::stoi(std::string(text.substr(at + 1, 2)), nullptr, 16));
      at += 2;
    } else {
      decoded += text[at];
    }
  }
  return decoded;
}

/// Values that JSON Schema calls equal are equal in this form, whatever the order of their members.
std::set<io::Json> comparable(const std::vector<const io::OrderedJson*>& values) {
  std::set<io::Json> result;
  for (const io::OrderedJson* value : values) result.emplace(*value);
  return result;
}

}  // namespace

std::optional<Subschema> Subschema::find(const std::string& key) const {
  const auto found = json->find(key);
  if (found == json->end()) return std::nullopt;
  return Subschema{&*found, path + (io::OrderedJson::json_pointer() / key).to_string()};
}

std::vector<Subschema> Subschema::items() const {
  expect(json->is_array(), "a list");
  std::vector<Subschema> result;
  for (const io::OrderedJson& item : *json) result.push_back({&item, fmt::format("{}/{}", path, result.size())});
  return result;
}

int64_t Subschema::count() const {
  expect(json_type_of(*json) == kJsonInteger && json->get<double>() >= 0, "a whole number, 0 or more");
  // No answer is that long.
  return static_cast<int64_t>(std::min(json->get<double>(), 1e9));
}

void Subschema::expect(bool condition, std::string_view what) const {
  require(condition, "the value at {} is not {}", path, what);
}

void Subschema::refuse(std::string_view why) const {
  const size_t slash = path.rfind('/');
  fail(ErrorKind::value, "'{}' at {} cannot be enforced{}{}", path.substr(slash + 1), path.substr(0, slash),
       why.empty() ? "" : " ", why);
}

uint8_t json_type_of(const io::OrderedJson& value) {
  if (value.is_number()) return std::floor(value.get<double>()) == value.get<double>() ? kJsonInteger : kJsonFraction;
  if (value.is_structured()) return value.is_array() ? kJsonArray : kJsonObject;
  if (value.is_null()) return kJsonNull;
  return value.is_string() ? kJsonString : kJsonBoolean;
}

void Conjunction::Document::spend(size_t steps) {
  constexpr size_t kMaxSteps = 3'000'000;
  require((spent += steps) <= kMaxSteps, "reading it takes more than the limit of {} steps", kMaxSteps);
}

void Conjunction::add(const Subschema& schema) {
  std::vector<const io::OrderedJson*> within;
  add(schema, within);
}

void Conjunction::add(const Subschema& schema, std::vector<const io::OrderedJson*>& within) {
  constexpr size_t kLongestPath = 4096;
  schema.expect(schema.json->is_object() || schema.json->is_boolean(), "a schema");
  document_->spend(1 + parts_.size());
  require(schema.path.size() <= kLongestPath, "a path in it is above the limit of {} bytes", kLongestPath);
  require(std::find(within.begin(), within.end(), schema.json) == within.end(), "{} refers to itself without end",
          schema.path);
  require(within.size() < io::kMaxNesting, "{} lies behind more than {} references", schema.path, io::kMaxNesting);
  if (std::any_of(parts_.begin(), parts_.end(), [&](const Subschema& part) { return part.json == schema.json; }))
    return;
  for (const char* keyword : {"not", "if", "$dynamicRef", "$recursiveRef"}) {
    if (const std::optional<Subschema> found = schema.find(keyword)) found->refuse();
  }
  // A subschema that only refers to another adds nothing, so that all references to one share its rule.
  const std::optional<Subschema> reference = schema.find("$ref");
  if (!reference || schema.json->size() > 1) parts_.push_back(schema);
  for (const char* keyword : {"anyOf", "oneOf"}) {
    if (const std::optional<Subschema> found = schema.find(keyword)) unions_.push_back(*found);
  }
  within.push_back(schema.json);
  if (reference) add(follow(*reference), within);
  if (const std::optional<Subschema> list = schema.find("allOf")) {
    for (const Subschema& each : list->items()) add(each, within);
  }
  within.pop_back();
}

Subschema Conjunction::follow(const Subschema& reference) const {
  reference.expect(reference.json->is_string(), "a string");
  const std::string target = percent_decoded(reference.json->get_ref<const std::string&>());
  if (target != "#" && !target.starts_with("#/")) reference.refuse("unless it is a JSON pointer into this schema");
  try {
    using Pointer = io::OrderedJson::json_pointer;
    for (Pointer holder = Pointer(reference.path.substr(1)).parent_pointer(); !holder.empty(); holder.pop_back()) {
      const io::OrderedJson& outer = document_->root->at(holder);
      if (outer.contains("$id") && outer["$id"].is_string()) reference.refuse("under an '$id' of its own");
    }
    return {&document_->root->at(Pointer(target.substr(1))), target};
  } catch (const io::OrderedJson::exception&) {
    fail(ErrorKind::value, "{} refers to {}, which is not there", reference.path, target);
  }
}

std::vector<Subschema> Conjunction::all(const std::string& keyword) const {
  std::vector<Subschema> found;
  for (const Subschema& part : parts_) {
    document_->spend(1 + part.json->size() / 16);
    if (std::optional<Subschema> value = part.find(keyword)) found.push_back(std::move(*value));
  }
  return found;
}

int64_t Conjunction::least(const std::string& keyword) const {
  int64_t limit = 0;
  for (const Subschema& each : all(keyword)) limit = std::max(limit, each.count());
  return limit;
}

std::optional<int64_t> Conjunction::most(const std::string& keyword) const {
  std::optional<int64_t> limit;
  for (const Subschema& each : all(keyword)) limit = std::min(limit.value_or(INT64_MAX), each.count());
  return limit;
}

uint8_t Conjunction::types() const {
  if (std::any_of(parts_.begin(), parts_.end(), [](const Subschema& part) { return *part.json == false; })) return 0;
  uint8_t types = kAnyJson;
  for (const Subschema& type : all("type")) {
    uint8_t named = 0;
    document_->spend(type.json->size());
    for (const Subschema& name : type.json->is_array() ? type.items() : std::vector{type})
      named |= json_types_called(name);
    types &= named;
  }
  return types;
}

std::optional<std::vector<const io::OrderedJson*>> Conjunction::constants() const {
  std::vector<std::vector<const io::OrderedJson*>> lists;
  for (const Subschema& constant : all("const")) lists.push_back({constant.json});
  for (const Subschema& list : all("enum")) {
    list.expect(list.json->is_array(), "a list");
    document_->spend(list.json->size());
    lists.emplace_back();
    for (const io::OrderedJson& value : *list.json) lists.back().push_back(&value);
  }
  if (lists.empty()) return std::nullopt;
  const uint8_t allowed = types();
  std::erase_if(lists[0], [&](const io::OrderedJson* value) { return (json_type_of(*value) & allowed) == 0; });
  for (size_t other = 1; other < lists.size(); ++other) {
    const std::set<io::Json> kept = comparable(lists[other]);
    std::erase_if(lists[0], [&](const io::OrderedJson* value) { return !kept.contains(io::Json(*value)); });
  }
  return lists[0];
}

std::vector<std::string> Conjunction::required() const {
  std::vector<std::string> names;
  for (const Subschema& list : all("required")) {
    for (const Subschema& name : list.items()) {
      name.expect(name.json->is_string(), "a string");
      names.push_back(name.json->get<std::string>());
    }
  }
  document_->spend(names.size());
  return names;
}

std::vector<std::string> Conjunction::names() const {
  std::vector<std::string> names;
  for (const Subschema& properties : all("properties")) {
    properties.expect(properties.json->is_object(), "an object");
    for (const auto& item : properties.json->items()) names.push_back(item.key());
  }
  for (std::string& name : required()) names.push_back(std::move(name));
  document_->spend(names.size());
  std::set<std::string> seen;
  std::erase_if(names, [&](const std::string& name) { return !seen.insert(name).second; });
  return names;
}

Conjunction Conjunction::member(const std::optional<std::string>& name) const {
  Conjunction result(*document_);
  for (const Subschema& part : parts_) {
    const std::optional<Subschema> properties = part.find("properties");
    document_->spend(1 + (properties ? properties->json->size() / 16 : 0));
    std::optional<Subschema> found = properties && name ? properties->find(*name) : std::nullopt;
    if (!found && !part.json->contains("patternProperties")) found = part.find("additionalProperties");
    if (found) result.add(*found);
  }
  return result;
}

Conjunction Conjunction::item(size_t index) const {
  Conjunction result(*document_);
  for (const Subschema& part : parts_) {
    const std::optional<Subschema> first = part.find("prefixItems");
    if (first && first->json->is_array() && index < first->json->size()) {
      result.add({&(*first->json)[index], fmt::format("{}/{}", first->path, index)});
    } else if (const std::optional<Subschema> rest = part.find("items")) {
      if (rest->json->is_array()) rest->refuse("as a list: use 'prefixItems'");
      result.add(*rest);
    }
  }
  return result;
}

Conjunction Conjunction::keys() const {
  static const io::OrderedJson any_string{{"type", "string"}};
  Conjunction result(*document_);
  result.add({&any_string});
  for (const Subschema& each : all("propertyNames")) result.add(each);
  return result;
}

bool Conjunction::excludes(const Conjunction& other, bool looks_at_members) const {
  document_->spend(1);
  const std::optional<std::vector<const io::OrderedJson*>> values = constants();
  uint8_t shared = types() & other.types();
  if (values) {
    const std::optional<std::vector<const io::OrderedJson*>> listed = other.constants();
    const std::set<io::Json> others = listed ? comparable(*listed) : std::set<io::Json>();
    return std::none_of(values->begin(), values->end(), [&](const io::OrderedJson* value) {
      return listed ? others.contains(io::Json(*value)) : (json_type_of(*value) & shared) != 0;
    });
  }
  if (const std::optional<std::vector<const io::OrderedJson*>> listed = other.constants()) {
    uint8_t listed_types = 0;
    for (const io::OrderedJson* value : *listed) listed_types |= json_type_of(*value);
    shared &= listed_types;
  }
  if (shared != kJsonObject || !looks_at_members) return shared == 0;
  for (const std::string& name : required()) {
    if (member(name).excludes(other.member(name), false)) return true;
  }
  // An object gets only the members that its schema names, if it names any.
  const std::vector<std::string> written = names();
  const std::set<std::string> known(written.begin(), written.end());
  const std::vector<std::string> needed = other.required();
  return !has_union() && !known.empty() &&
         std::any_of(needed.begin(), needed.end(), [&](const std::string& name) { return !known.contains(name); });
}

std::vector<Conjunction> Conjunction::branches() const {
  const Subschema& list = unions_.front();
  std::vector<Conjunction> result;
  for (const Subschema& branch : list.items()) {
    document_->spend(parts_.size() + unions_.size());
    Conjunction& chosen = result.emplace_back(*this);
    chosen.unions_.erase(chosen.unions_.begin());
    chosen.add(branch);
  }
  if (!list.path.ends_with("/oneOf")) return result;
  for (size_t first = 0; first < result.size(); ++first) {
    for (size_t second = 0; second < result.size(); ++second) {
      if (first != second && !result[first].excludes(result[second], true))
        list.refuse(fmt::format("as its branches {} and {} may overlap: use 'anyOf'", first, second));
    }
  }
  return result;
}

std::vector<const void*> Conjunction::identity() const {
  std::vector<const void*> identity;
  for (const Subschema& part : parts_) identity.push_back(part.json);
  for (const Subschema& list : unions_) identity.push_back(list.json);
  return identity;
}

}  // namespace frit::llm
