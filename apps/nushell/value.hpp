// Nu's values and errors, as they travel.
#pragma once

#include <fmt/core.h>

#include <optional>

#include "frit/error.hpp"
#include "frit/scalar.hpp"
#include "frit/shape.hpp"
#include "message.hpp"

namespace frit::nu {

template <class... Values>
[[noreturn]] void refuse(fmt::format_string<Values...> format, Values&&... values) {
  throw Error(ErrorKind::value, fmt::format(format, std::forward<Values>(values)...));
}

inline Packed labelled_error(std::string_view message, Span span) {
  const Packed label = Packed::map({{"text", message}, {"span", span.packed()}});
  return Packed::map({{"msg", message}, {"labels", Packed::array({label})}});
}

/// What a value such as {"Int": {"val": 1, "span": ...}} holds.
inline Node content(Node value) { return value.body()[value.tag() == "List" ? "vals" : "val"]; }

inline std::optional<Scalar> number_in(Node value) {
  const std::string_view kind = value.tag();
  if (kind == "Float") return Scalar(content(value).real());
  if (kind == "Int") return Scalar(content(value).integer());
  if (kind == "Bool") return Scalar(content(value).is_true());
  return std::nullopt;
}

inline bool is_nothing(Node value) { return !value || value.tag() == "Nothing"; }

/// For an error message: "the text 'abc'", "a filesize".
std::string described(Node value);

// `what` names the argument, if the value is of another kind.
int64_t integer_in(Node value, std::string_view what);
std::string text_in(Node value, std::string_view what);
/// One integer, or a list of them.
std::vector<int64_t> integers_in(Node value, std::string_view what);
/// One text, or a list of them.
std::vector<std::string> texts_in(Node value, std::string_view what);
/// Records, lists, texts, numbers, booleans and null, as JSON.
std::string json_of(Node value, std::string_view what);

/// Makes values that all come from one place in the source.
class Values {
 public:
  explicit Values(Span span) : span_(span.packed()) {}

  Packed nothing() const { return tagged("Nothing", tagged("span", span_)); }
  Packed boolean(bool value) const { return of("Bool", value); }
  Packed integer(int64_t value) const { return of("Int", value); }
  Packed real(double value) const { return of("Float", value); }
  Packed text(std::string_view value) const { return of("String", value); }
  Packed list(const std::vector<Packed>& items) const { return of("List", Packed::array(items), "vals"); }
  Packed record(const Packed::Entries& entries) const { return of("Record", Packed::map(entries)); }
  Packed shape(const Shape& extents) const;
  Packed of(std::string_view kind, const Packed& held, std::string_view key = "val") const {
    return Packed::spanned(kind, key, held, span_);
  }

 private:
  Packed span_;
};

}  // namespace frit::nu
