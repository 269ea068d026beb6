#pragma once

#include "server/api/json.hpp"

namespace frit::server {

/// An object in a request's body. It notes which members are read, so that no parameter is ever ignored: `finish`
/// refuses the others. A null member counts as absent. Every mistake is an `ApiError` with the member's path.
class Fields {
 public:
  static Fields parse(std::string_view body);

  /// False for an object that is absent, which reads as an empty one.
  bool is_given() const { return object_->is_object(); }
  const Json& json() const { return *object_; }

  /// Any value, or null.
  const Json& take(std::string_view key) const;
  /// `T` is bool, int64_t, double or std::string.
  template <class T>
  std::optional<T> get(std::string_view key) const;
  template <class T>
  T need(std::string_view key) const {
    require(key);
    return *get<T>(key);
  }
  template <class T>
  std::optional<T> get_within(std::string_view key, T least, T most) const;
  bool flag(std::string_view key, bool usual = false) const { return get<bool>(key).value_or(usual); }
  /// The first of them is the default.
  std::string one_of(std::string_view key, std::initializer_list<std::string_view> choices) const;
  /// A string, or a list of them.
  std::vector<std::string> strings(std::string_view key) const;
  /// An object whose members are the client's own, such as a schema. Null if it is absent.
  const Json& free_object(std::string_view key) const;
  Fields object(std::string_view key) const;
  std::vector<Fields> objects(std::string_view key) const;

  void require(std::string_view key) const;
  /// For a parameter of which frit supports only the default, given here as JSON.
  void allow_only(std::string_view key, std::string_view usual) const;
  /// For members that cannot change the answer.
  void ignore(std::initializer_list<std::string_view> keys) const;
  void ignore_rest() const;
  /// Refuses any member that was not read, in the whole body.
  void finish() const;

  /// `complaint` follows the member's path.
  [[noreturn]] void refuse(std::string_view key, std::string_view complaint) const;
  [[noreturn]] void refuse_value(std::string_view key, std::string_view expected) const;

 private:
  struct Body;
  Fields(std::shared_ptr<Body> body, const Json& object, std::string path);
  std::string path_of(std::string_view key) const;

  std::shared_ptr<Body> body_;
  const Json* object_;
  std::string path_;
};

}  // namespace frit::server
