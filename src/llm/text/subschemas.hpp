// Reading a JSON schema: what its keywords say together about one value.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/json.hpp"

namespace frit::llm {

/// A place in a schema.
struct Subschema {
  /// The member called `key`, if this is an object that has one.
  std::optional<Subschema> find(const std::string& key) const;
  /// The items of a list.
  std::vector<Subschema> items() const;
  /// A number of characters, items or members.
  int64_t count() const;
  void expect(bool condition, std::string_view what) const;
  [[noreturn]] void refuse(std::string_view why = "") const;

  const io::OrderedJson* json;
  /// A JSON pointer.
  std::string path = "#";
};

/// A set of kinds of value. `number` in a schema stands for integers and fractions.
enum JsonTypes : uint8_t {
  kJsonNull = 1,
  kJsonBoolean = 2,
  kJsonInteger = 4,
  kJsonFraction = 8,
  kJsonString = 16,
  kJsonArray = 32,
  kJsonObject = 64,
  kAnyJson = 127,
};

uint8_t json_type_of(const io::OrderedJson& value);

/// Subschemas that all hold for one value, with each `$ref` and `allOf` followed.
class Conjunction {
 public:
  /// What the conjunctions of one schema share.
  struct Document {
    /// Counts work against a limit, as unions and references can multiply it.
    void spend(size_t steps);

    const io::OrderedJson* root;
    size_t spent = 0;
  };

  /// It holds for any value.
  explicit Conjunction(Document& document) : document_(&document) {}
  void add(const Subschema& schema);

  /// The keyword, from each subschema that has it.
  std::vector<Subschema> all(const std::string& keyword) const;
  /// The largest of a lower limit such as `minItems`, and the smallest of an upper one.
  int64_t least(const std::string& keyword) const;
  std::optional<int64_t> most(const std::string& keyword) const;
  uint8_t types() const;
  /// What `const` and `enum` leave of those types, if there is either.
  std::optional<std::vector<const io::OrderedJson*>> constants() const;
  /// The names under `required`, and those under `properties` followed by the rest of them.
  std::vector<std::string> required() const;
  std::vector<std::string> names() const;

  /// What holds for the member called `name`, or for one that no subschema lists.
  Conjunction member(const std::optional<std::string>& name) const;
  Conjunction item(size_t index) const;
  Conjunction keys() const;

  /// Whether an `anyOf` or a `oneOf` is still to be decided.
  bool has_union() const { return !unions_.empty(); }
  /// One for each branch of the first union. A `oneOf` is refused unless its branches plainly exclude each other.
  std::vector<Conjunction> branches() const;

  /// Equal for conjunctions of the same subschemas.
  std::vector<const void*> identity() const;
  std::string path() const { return parts_.empty() ? "#" : parts_.back().path; }

 private:
  void add(const Subschema& schema, std::vector<const io::OrderedJson*>& within);
  Subschema follow(const Subschema& reference) const;
  /// Whether no value that frit writes for this one is valid for the other.
  bool excludes(const Conjunction& other, bool looks_at_members) const;

  Document* document_;
  std::vector<Subschema> parts_;
  std::vector<Subschema> unions_;
};

}  // namespace frit::llm
