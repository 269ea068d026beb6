// A command for every operator, made from its schema.
#include <fmt/format.h>

#include <set>
#include <utility>

#include "command.hpp"
#include "frit/ops/movement.hpp"
#include "frit/random.hpp"
#include "frit/schema.hpp"

namespace frit::nu {
namespace {

std::string respelled(std::string_view name, char from, char to) {
  std::string text(name);
  std::replace(text.begin(), text.end(), from, to);
  return text;
}

std::string dashed(std::string_view name) { return respelled(name, '_', '-'); }
bool is_operand(const Field& field) { return field.kind <= FieldKind::inputs && field.kind != FieldKind::output; }
/// A group is left at its default.
bool is_attribute(const Field& field) { return field.kind > FieldKind::inputs && field.kind != FieldKind::group; }

/// The shape of what an operator makes from nothing, which is given as for `frit zeros`.
bool is_extents(const Schema& schema, const Field& field) {
  return field.name == "shape" && field.kind == FieldKind::ints && field.is_required() && !is_operand(schema.fields[0]);
}

Parameter flag_of(const Field& field) {
  const auto flag = [&](std::string_view shape, const std::string& takes) {
    const std::string usual = field.usual.empty() ? "" : fmt::format(". The default is {}", field.usual);
    return Parameter{dashed(field.name), shape, takes + usual, '\0', field.is_required()};
  };
  switch (field.kind) {
    case FieldKind::boolean: return flag("", "A switch");
    case FieldKind::integer: return flag(field.optional || field.name == "axis" ? "Any" : "Int", "An integer");
    case FieldKind::real: return flag("Number", "A number");
    case FieldKind::scalar: return flag("Any", "A number");
    case FieldKind::ints: return flag("Any", "An integer, or a list of them");
    case FieldKind::pairs: return flag("Any", "An integer, a pair, or a list of pairs");
    case FieldKind::dtype: return flag("String", "A dtype, such as f32");
    case FieldKind::device: return device_flag();
    default: return flag("String", fmt::format("One of {}", fmt::join(field.choices, ", ")));
  }
}

/// A list that is an operator's only input is spread over the pipe and the arguments. Any other is one value.
bool is_spread(const Schema& schema, const Field& field) {
  return field.kind == FieldKind::inputs && std::ranges::count_if(schema.fields, is_operand) == 1;
}

std::vector<int64_t> pairs_in(Node value, std::string_view what) {
  if (content(value).at(0).tag() != "List") return integers_in(value, what);
  std::vector<int64_t> flat;
  for (size_t i = 0; i < content(value).size(); ++i) {
    const std::vector<int64_t> pair = integers_in(content(value).at(i), what);
    if (pair.size() != 2) refuse("item {} of {} has {} integers, expected a pair", i, what, pair.size());
    flat.insert(flat.end(), pair.begin(), pair.end());
  }
  return flat;
}

/// `--axis` takes a list even where an operator has just one axis.
int64_t only_axis_in(Node value, std::string_view operator_name) {
  const std::vector<int64_t> axes = integers_in(value, "--axis");
  if (axes.size() != 1) refuse("--axis has {} axes, but {} takes one", axes.size(), operator_name);
  return axes[0];
}

/// Fills in one call of an operator.
class Binder {
 public:
  Binder(const Schema& schema, const Invocation& given, size_t first_argument)
      : call_(schema), given_(given), next_(first_argument) {
    like_ = given.held(given.input());
    for (size_t i = 0; !like_ && i < given.argument_count(); ++i) like_ = given.held(given.argument(i));
    std::set<std::string, std::less<>> known;
    for (const Field& field : schema.fields) {
      if (is_operand(field)) set_operand(field);
      if (is_attribute(field)) set_attribute(field, *known.insert(dashed(field.name)).first);
    }
    if (next_ < given.argument_count()) refuse("{} has been given too many operands", schema.name);
    for (const std::string_view name : given.flag_names()) {
      if (!known.contains(name)) refuse("{} has no --{}", schema.name, name);
    }
  }

  /// What the operator updates is among its results.
  Packed run() {
    call_.run();
    std::vector<const Field*> results;
    for (const Field& field : call_.schema().fields) {
      if (field.is_tensor() && field.kind != FieldKind::input && call_.tensor(field)) results.push_back(&field);
    }
    Packed::Entries entries;
    for (const Field* field : results) entries.emplace_back(field->name, given_.result(call_.tensor(*field)));
    return entries.size() == 1 ? entries[0].second : given_.values.record(entries);
  }

 private:
  /// A list takes the float dtype of the tensor beside it, or else the widest that the field accepts.
  Tensor from_cells(const Field& field, const Cells& cells) {
    const DTypeSet accepted =
        field.same_dtype_as < 0 ? field.dtypes : call_.schema().fields[field.same_dtype_as].dtypes;
    const DType beside = like_ && is_float(like_.dtype()) ? like_.dtype() : DType::f64;
    const bool is_own_kind = cells.kind() == DType::boolean || (like_ && !is_float(like_.dtype()));
    const std::array choices{
        is_own_kind ? cells.kind() : beside, beside, DType::f32, DType::i64, DType::i32, DType::i8, DType::u8};
    const auto* found =
        std::find_if(choices.begin(), choices.end(), [&](DType each) { return accepted.contains(each); });
    const DType dtype = found != choices.end() ? *found : cells.kind();
    const Tensor x = cells.to_tensor(dtype).to(like_ ? like_.device() : given_.device_for(dtype));
    return like_ ? x : like_ = x;
  }

  Tensor tensor_in(const Field& field, Node value) {
    if (Tensor held = given_.held(value)) return held;
    const std::optional<Scalar> number = number_in(value);
    const bool has_dtype_to_adopt = like_ && like_.dtype() != DType::boolean;
    return number && field.takes_number && has_dtype_to_adopt ? Tensor::number(*number)
                                                              : from_cells(field, Cells(value));
  }

  void set_operands(const Field& field) {
    const bool is_piped = &field == call_.schema().fields.data();
    const Node value = is_piped ? given_.input() : given_.argument(next_++);
    if (is_piped && given_.input_bytes()) refuse("the input is text or binary, expected a list of tensors");
    std::vector<Node> items = is_piped ? given_.input_items() : std::vector<Node>();
    for (size_t i = 0; !is_piped && value.tag() == "List" && i < content(value).size(); ++i) {
      items.push_back(content(value).at(i));
    }
    if (!is_nothing(value) && value.tag() != "List") items = {value};
    while (is_spread(call_.schema(), field) && next_ < given_.argument_count())
      items.push_back(given_.argument(next_++));
    std::vector<Tensor> tensors;
    for (const Node item : items) {
      if (item.tag() == "Record") refuse("an operand is a record: `frit from-nu` takes a table, and `values` a record");
      like_ = tensors.emplace_back(tensor_in(field, item));
    }
    call_.set(field, tensors);
  }

  void set_operand(const Field& field) {
    const bool is_piped = &field == call_.schema().fields.data();
    if (field.kind == FieldKind::inputs) return set_operands(field);
    const Node value = is_piped ? given_.input() : given_.argument(next_++);
    if (!is_piped && is_nothing(value)) {
      if (!field.optional) refuse("{} needs {}", call_.schema().name, field.name);
      return;
    }
    const bool is_listed = is_piped && value.tag() != "Custom" && !number_in(value);
    const Tensor x = is_listed ? from_cells(field, given_.input_cells()) : tensor_in(field, value);
    call_.set(field, field.kind == FieldKind::updated ? copy(x) : x);  // A handle's tensor never changes.
  }

  Scalar scalar_in(Node value, std::string_view what) const {
    const std::optional<Scalar> number = number_in(value);
    if (!number) refuse("{} is {}, expected a number", what, described(value));
    return *number;
  }

  void set_attribute(const Field& field, const std::string& name) {
    const std::vector<std::string_view> names = given_.flag_names();
    const bool is_named = std::count(names.begin(), names.end(), name) > 0;
    const Node value = given_.flag(name);
    const std::string what = "--" + name;
    if (field.kind == FieldKind::device)
      return void(call_.set(field, given_.device_for(given_.dtype().value_or(DType::f32))));
    if (is_extents(call_.schema(), field))
      return void(call_.set(field, given_.extents(std::exchange(next_, given_.argument_count()))));
    if (field.kind == FieldKind::boolean && is_named) return void(call_.set(field, given_.is_set(name)));
    if (!value && field.is_required()) refuse("{} needs {}", call_.schema().name, what);
    if (!value && is_named && field.kind == FieldKind::integer && field.optional) call_.clear(field);
    if (!value) return;
    switch (field.kind) {
      case FieldKind::integer:
        call_.set(field, name == "axis" ? only_axis_in(value, call_.schema().name) : integer_in(value, what));
        break;
      case FieldKind::real: call_.set(field, scalar_in(value, what).real()); break;
      case FieldKind::scalar: call_.set(field, scalar_in(value, what)); break;
      case FieldKind::ints: call_.set(field, Shape(integers_in(value, what))); break;
      case FieldKind::pairs: call_.set(field, pairs_in(value, what)); break;
      case FieldKind::dtype: call_.set(field, parse_dtype(text_in(value, what))); break;
      default: call_.set(field, text_in(value, what));
    }
  }

  Call call_;
  const Invocation& given_;
  size_t next_;
  Tensor like_;
};

Command command_of(const Schema& schema) {
  Command command{.name = dashed(schema.name),
                  .description = std::string(schema.doc),
                  .run = [&schema](const Invocation& call) { return Binder(schema, call, 0).run(); }};
  std::vector<std::string_view> results;
  for (const Field& field : schema.fields) {
    const Parameter operand{std::string(field.name), "Any",
                            field.takes_number ? "A tensor, a list or a number" : "A tensor or a list"};
    if (field.is_tensor() && field.kind != FieldKind::input && !field.optional) results.push_back(field.name);
    if (is_spread(schema, field)) command.rest = {operand.name, "Any", "More tensors, after those piped in"};
    if (is_extents(schema, field)) command.rest = extents_parameter();
    if (is_attribute(field)) command.flags.push_back(is_extents(schema, field) ? shape_flag() : flag_of(field));
    if (is_operand(field) && &field != schema.fields.data())
      (field.optional ? command.optional : command.required).push_back(operand);
  }
  if (is_operand(schema.fields[0]))
    command.description += fmt::format("\n\n`{}` comes down the pipe.", schema.fields[0].name);
  if (results.size() > 1)
    command.description += fmt::format(" The result is a record of {}.", fmt::join(results, ", "));
  return command;
}

Packed run_by_name(const Invocation& call) {
  return Binder(find_operator(respelled(text_in(call.argument(0), "the name"), '-', '_')), call, 1).run();
}

Packed set_seed(const Invocation& call) {
  seed(integer_in(call.argument(0), "the seed"));
  call.plugin.handles.keep_running_for_good();
  return call.values.nothing();
}

}  // namespace

std::vector<Command> operator_commands() {
  std::vector<Command> commands{{.name = "seed",
                                 .description = "Make repeatable the random numbers of later commands without --seed.",
                                 .required = {{"value", "Int", "Any integer"}},
                                 .examples = {{"The same numbers each time", "frit seed 7; frit randn 3"}},
                                 .run = set_seed}};
  Command any{
      .name = "op",
      .description = "Run any operator by its name, even one whose name another command has.",
      .required = {{"name", "String", "As in the operator reference"}},
      .rest = Parameter{"operands", "Any", "Its inputs, after the one that is piped in"},
      .examples = {{"Multiply element by element", "[1 2] | frit from-nu | frit op multiply [3 4]"},
                   {"A largest element that may be NaN", "[[1 NaN]] | frit from-nu | frit op max --axis 1 --keepdims"}},
      .run = run_by_name};
  std::set<std::string> seen;
  for (const Schema* schema : operators()) {
    for (const Parameter& flag : commands.emplace_back(command_of(*schema)).flags) {
      if (seen.insert(flag.name).second)
        any.flags.push_back({flag.name, flag.shape.empty() ? "" : "Any", "For the operators that have it"});
    }
  }
  commands.push_back(any);
  return commands;
}

}  // namespace frit::nu
