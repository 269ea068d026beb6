#include "server/api/fields.hpp"

#include <fmt/format.h>

#include <cmath>
#include <unordered_set>

#include "server/api/api_error.hpp"

namespace frit::server {
namespace {

/// Goes through a text before anything is built from it, since copying JSON recurses and finding a member is linear.
class JsonLimits final : public Json::json_sax_t {
 public:
  bool null() override { return count_value(); }
  bool boolean(bool /*value*/) override { return count_value(); }
  bool number_integer(int64_t /*value*/) override { return count_value(); }
  bool number_unsigned(uint64_t /*value*/) override { return count_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return count_value(); }
  bool string(std::string& /*value*/) override { return count_value(); }
  bool binary(Json::binary_t& /*value*/) override { return count_value(); }
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }
  bool end_object() override { return end_array(); }
  bool end_array() override {
    members_.pop_back();
    return true;
  }
  bool key(std::string& /*name*/) override { return within(++members_.back(), kMostMembers, "members in an object"); }
  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    const std::string_view message = error.what();
    throw ApiError(400, fmt::format("the body is not valid JSON: {:.300}", message.substr(message.find("] ") + 2)));
  }

 private:
  static constexpr size_t kMostLevels = 64;
  static constexpr size_t kMostMembers = 1024;
  static constexpr size_t kMostValues = 2'000'000;

  static bool within(size_t count, size_t most, std::string_view what) {
    if (count > most) throw ApiError(400, fmt::format("the body has more than the limit of {} {}", most, what));
    return true;
  }
  bool count_value() { return within(++values_, kMostValues, "values"); }
  bool open() {
    members_.push_back(0);
    return count_value() && within(members_.size(), kMostLevels, "levels of nesting");
  }

  std::vector<size_t> members_;
  size_t values_ = 0;
};

/// JSON Schema counts 20.0 as an integer, and languages with one type of number may write it so.
bool is_int64(const Json& value) {
  if (value.is_number_unsigned()) return value.get<uint64_t>() <= INT64_MAX;
  if (!value.is_number_float()) return value.is_number_integer();
  const auto number = value.get<double>();
  return number == std::trunc(number) && std::abs(number) < 0x1p63;
}

}  // namespace

struct Fields::Body {
  explicit Body(std::string_view text) : root(Json::parse(text)) {}

  const Json root;
  /// The objects whose members must all be read, with their paths.
  std::vector<std::pair<const Json*, std::string>> opened;
  std::unordered_set<const Json*> taken;
};

Fields::Fields(std::shared_ptr<Body> body, const Json& object, std::string path)
    : body_(std::move(body)), object_(&object), path_(std::move(path)) {
  if (is_given()) body_->opened.emplace_back(object_, path_);
}

Fields Fields::parse(std::string_view text) {
  JsonLimits limits;
  Json::sax_parse(text, &limits);
  const auto body = std::make_shared<Body>(text);
  if (!body->root.is_object()) throw ApiError(400, "the body is not a JSON object");
  return {body, body->root, ""};
}

const Json& Fields::take(std::string_view key) const {
  static const Json absent;
  const auto found = object_->find(std::string(key));
  if (found == object_->end()) return absent;
  body_->taken.insert(&*found);
  return *found;
}

template <class T>
std::optional<T> Fields::get(std::string_view key) const {
  const Json& value = take(key);
  if (value.is_null()) return std::nullopt;
  if constexpr (std::is_same_v<T, bool>) {
    if (!value.is_boolean()) refuse_value(key, "true or false");
  } else if constexpr (std::is_same_v<T, int64_t>) {
    if (!is_int64(value)) refuse_value(key, "an integer");
  } else if constexpr (std::is_same_v<T, double>) {
    if (!value.is_number()) refuse_value(key, "a number");
  } else {
    if (!value.is_string()) refuse_value(key, "a string");
  }
  return value.get<T>();
}
template std::optional<bool> Fields::get(std::string_view) const;
template std::optional<int64_t> Fields::get(std::string_view) const;
template std::optional<double> Fields::get(std::string_view) const;
template std::optional<std::string> Fields::get(std::string_view) const;

template <class T>
std::optional<T> Fields::get_within(std::string_view key, T least, T most) const {
  const std::optional<T> value = get<T>(key);
  if (value && (*value < least || *value > most)) refuse_value(key, fmt::format("{} to {}", least, most));
  return value;
}
template std::optional<int64_t> Fields::get_within(std::string_view, int64_t, int64_t) const;
template std::optional<double> Fields::get_within(std::string_view, double, double) const;

std::string Fields::one_of(std::string_view key, std::initializer_list<std::string_view> choices) const {
  std::string value = get<std::string>(key).value_or(std::string(*choices.begin()));
  if (std::find(choices.begin(), choices.end(), value) == choices.end())
    refuse_value(key, fmt::format("\"{}\"", fmt::join(choices, "\" or \"")));
  return value;
}

std::vector<std::string> Fields::strings(std::string_view key) const {
  if (take(key).is_object()) refuse_value(key, "a string or a list of strings");
  std::vector<std::string> all;
  // A value that is not a list iterates as one item, and null as none.
  for (const Json& item : take(key)) {
    if (!item.is_string()) refuse_value(key, "a string or a list of strings");
    all.push_back(item.get<std::string>());
  }
  return all;
}

const Json& Fields::free_object(std::string_view key) const {
  const Json& value = take(key);
  if (!value.is_null() && !value.is_object()) refuse_value(key, "an object");
  return value;
}

Fields Fields::object(std::string_view key) const { return {body_, free_object(key), path_of(key)}; }

std::vector<Fields> Fields::objects(std::string_view key) const {
  const Json& list = take(key);
  if (!list.is_null() && !list.is_array()) refuse_value(key, "a list of objects");
  std::vector<Fields> all;
  for (const Json& item : list) {
    const std::string place = fmt::format("{}[{}]", key, all.size());
    if (!item.is_object()) refuse(place, "is not an object");
    all.push_back({body_, item, path_of(place)});
  }
  return all;
}

void Fields::require(std::string_view key) const {
  if (take(key).is_null()) refuse(key, "is missing");
}

void Fields::allow_only(std::string_view key, std::string_view usual) const {
  const Json& value = take(key);
  if (!value.is_null() && value != Json::parse(usual)) refuse(key, fmt::format("is supported only as {}", usual));
}

void Fields::ignore(std::initializer_list<std::string_view> keys) const {
  for (const std::string_view key : keys) take(key);
}

void Fields::ignore_rest() const {
  for (const Json& value : *object_) body_->taken.insert(&value);
}

void Fields::finish() const {
  for (const auto& [object, path] : body_->opened) {
    for (const auto& [key, value] : object->get_ref<const Json::object_t&>()) {
      if (!value.is_null() && !body_->taken.contains(&value))
        Fields(body_, *object, path).refuse(key, "is not a parameter that frit supports");
    }
  }
}

std::string Fields::path_of(std::string_view key) const {
  return fmt::format("{}{}{:.200}", path_, path_.empty() ? "" : ".", key);
}

void Fields::refuse(std::string_view key, std::string_view complaint) const {
  throw ApiError(400, fmt::format("{} {}", path_of(key), complaint), path_of(key));
}

void Fields::refuse_value(std::string_view key, std::string_view expected) const {
  refuse(key, fmt::format("is {:.60}, expected {}", to_text(take(key)), expected));
}

}  // namespace frit::server
