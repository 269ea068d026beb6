// What Nu does to a handle without a command: showing it, cell paths, operators and `save`.
#include <strings.h>

#include "command.hpp"
#include "frit/files.hpp"
#include "frit/ops.hpp"
#include "frit/schema.hpp"

namespace frit::nu {
namespace {

constexpr int64_t kMostShown = 256;

/// `to json` and the like get this too, so a summary says that it is one.
Packed shown(const Tensor& x, const Values& values) {
  if (!is_block(x.dtype()) && listed_size(x) <= kMostShown) return to_nu(x, values);
  return values.record({{"summary", values.text("a tensor, without its values: `frit into-nu` gives them")},
                        {"shape", values.shape(x.shape())},
                        {"dtype", values.text(name(x.dtype()))},
                        {"device", values.text(x.device().id())}});
}

/// Before version 0.108 of Nu, an operation of a cell path is the bare member.
Node member_of(Node path, const char* key) { return (path[key] ? path[key] : path)["item"]; }

Packed property(const Tensor& x, Node path, const Values& values) {
  const std::string wanted(member_of(path, "column_name").text());
  const auto is = [&](const char* known) {
    return path["casing"].tag() == "Insensitive" ? strcasecmp(known, wanted.c_str()) == 0 : wanted == known;
  };
  if (is("shape")) return values.shape(x.shape());
  if (is("dtype")) return values.text(name(x.dtype()));
  if (is("device")) return values.text(x.device().id());
  if (is("ndim")) return values.integer(x.rank());
  if (is("size")) return values.integer(x.elements());
  if (path["optional"].is_true()) return values.nothing();
  refuse("a tensor has no '{}', only shape, dtype, device, ndim, size and rows", wanted);
}

Packed row(const Tensor& x, Node path, const Values& values) {
  const int64_t index = member_of(path, "index").integer();
  if (x.rank() > 0 && index >= 0 && index < x.size(0)) return to_nu(x.select(0, index), values);
  if (path["optional"].is_true()) return values.nothing();
  refuse("there is no row {} in shape {}", index, x.shape().str());
}

/// Undefined if the value is nothing that a tensor could equal.
Tensor comparable(Handles& handles, const Tensor& x, Node value) {
  if (value.tag() == "Custom") return handles.find(content(value)).to(x.device());
  try {
    return value.tag() == "List" || number_in(value) ? operand_beside(handles, value, x) : Tensor();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::value) throw;
    return {};
  }
}

bool holds(const Tensor& everywhere) { return all(everywhere).to_vector<uint8_t>()[0] != 0; }

bool equals(const Tensor& x, const Tensor& other) {
  const auto plain = [](const Tensor& each) { return is_block(each.dtype()) ? dequantize(each) : each; };
  return other && other.shape() == x.shape() && holds(equal(plain(x), plain(other)));
}

/// Only single numbers have an order.
Packed ordering(const Tensor& x, const Tensor& other) {
  if (equals(x, other)) return "Equal";
  if (!other || x.rank() != 0 || other.rank() != 0) return {};
  return holds(less(x, other)) ? Packed("Less") : holds(greater(x, other)) ? Packed("Greater") : Packed();
}

Packed apply_operator(Handles& handles, const Tensor& x, Node operation, const Values& values) {
  // Version 0.103 of Nu renamed Plus and Minus.
  static const std::map<std::string_view, std::string_view> kOperators{
      {"Add", "add"},       {"Plus", "add"}, {"Subtract", "subtract"}, {"Minus", "subtract"}, {"Multiply", "multiply"},
      {"Divide", "divide"}, {"Pow", "pow"}};
  const std::string_view given = operation.at(0)["item"].body().tag();
  if (given == "Equal" || given == "NotEqual")
    return values.boolean(equals(x, comparable(handles, x, operation.at(1))) == (given == "Equal"));
  if (!kOperators.contains(given))
    refuse("a tensor has the operators + - * / ** == and !=: `help frit` lists the commands for others");
  Call call(kOperators.at(given));
  call.set("x1", x).set("x2", operand_beside(handles, operation.at(1), x)).run();
  return finished(handles, call.tensor("y"), values);
}

}  // namespace

Packed operate_on_handle(Handles& handles, Node handle, Node operation, Span span) {
  const Tensor x = handles.find(handle);
  const Values values(span);
  const std::string_view kind = operation.tag();
  if (kind == "ToBaseValue") return value_response(shown(x, values));
  if (kind == "FollowPathString") return value_response(property(x, operation.body(), values));
  if (kind == "FollowPathInt") return value_response(row(x, operation.body(), values));
  if (kind == "Operation") return value_response(apply_operator(handles, x, operation.body(), values));
  if (kind == "PartialCmp") return tagged("Ordering", ordering(x, comparable(handles, x, operation.body())));
  if (kind != "Save") refuse("a tensor does not know the operation {}", kind);
  const std::filesystem::path path = operation.body()["path"]["item"].text();
  std::error_code ignored;
  // Nu does not pass on the --force of `save`.
  if (exists(path, ignored)) refuse("{} exists: `frit to-npy --force` replaces it", path.string());
  save(path, x);
  return "Ok";
}

}  // namespace frit::nu
