// The commands that have the names and the meaning of Nu's own `matrix` commands.
#include <cmath>

#include "command.hpp"
#include "frit/ops.hpp"

namespace frit::nu {
namespace {

Packed make_zeros(const Invocation& call) {
  const DType dtype = call.dtype().value_or(DType::f64);
  return call.result(zeros(call.extents(), {.dtype = dtype, .device = call.device_for(dtype)}));
}

Packed make_identity(const Invocation& call) {
  const DType dtype = call.dtype().value_or(DType::f64);
  return call.result(
      eye(integer_in(call.argument(0), "the size"), {}, {.dtype = dtype, .device = call.device_for(dtype)}));
}

Packed transpose(const Invocation& call) {
  const Tensor x = call.input_tensor();
  Shape reversed;
  for (int axis = x.rank() - 1; axis >= 0; --axis) reversed.push_back(axis);
  return call.result(x.permute_dims(reversed));
}

Packed reshape(const Invocation& call) {
  if (call.is_set("flatten") == (call.argument_count() > 0)) refuse("give either the extents or --flatten");
  const Tensor x = call.input_tensor();
  return call.result(x.reshape(call.is_set("flatten") ? Shape{x.elements()} : call.extents()));
}

/// The row or the column that the first argument names.
Tensor line_of(const Invocation& call, const Tensor& x, int axis) {
  const char* line = axis == 0 ? "row" : "column";
  const int64_t index = integer_in(call.argument(0), "the index");
  if (x.rank() <= axis || index < 0 || index >= x.size(axis))
    refuse("there is no {} {} in shape {}", line, index, x.shape().str());
  return x.select(axis, index);
}

Command get_line(int axis, const Example& example) {
  return {
      .name = axis == 0 ? "get-row" : "get-col",
      .description = fmt::format("Give one {} as a list.", axis == 0 ? "row" : "column"),
      .required = {{"index", "Int", "From 0"}},
      .examples = {example},
      .run = [axis](const Invocation& call) { return to_nu(line_of(call, call.input_tensor(), axis), call.values); }};
}

Command set_line(int axis, const Example& example) {
  const auto run = [axis](const Invocation& call) {
    const Tensor y = copy(call.input_tensor());
    const Tensor line = line_of(call, y, axis);
    const Tensor held = call.held(call.argument(1));
    const Tensor given = held ? held : Cells(call.argument(1)).to_tensor(y.dtype()).to(y.device());
    if (given.shape() != line.shape())
      refuse("the values have shape {}, expected {}", given.shape().str(), line.shape().str());
    if (is_float(given.dtype()) && !is_float(y.dtype()))
      refuse("the values are {}, which {} cannot hold: use `frit cast`", name(given.dtype()), name(y.dtype()));
    copy(given.astype(y.dtype()), {.out = line});
    return call.result(y);
  };
  return {.name = axis == 0 ? "set-row" : "set-col",
          .description = fmt::format("Give a copy with one {} replaced.", axis == 0 ? "row" : "column"),
          .required = {{"index", "Int", "From 0"}, {"values", "Any", "A list or a tensor"}},
          .examples = {example},
          .run = run};
}

Command add_or_subtract(bool adds, const Example& example) {
  const auto run = [adds](const Invocation& call) {
    const Tensor x = call.input_tensor();
    const Tensor other = call.operand(call.argument(0), x);
    if (!other.as_number() && other.shape() != x.shape() && !call.is_set("broadcast"))
      refuse("the shapes {} and {} differ: --broadcast allows that", x.shape().str(), other.shape().str());
    return call.result(adds ? add(x, other) : subtract(x, other));
  };
  return {.name = adds ? "add" : "subtract",
          .description = fmt::format("{} a number or a tensor, element by element.", adds ? "Add" : "Subtract"),
          .required = {{"other", "Any", "A number, or a tensor of the same shape"}},
          .flags = {{"broadcast", "", "Repeat axes of extent 1, and add leading ones, to match the shapes", 'b'}},
          .examples = {example},
          .run = run};
}

Packed scale(const Invocation& call) {
  const Tensor x = call.input_tensor();
  return call.result(multiply(x, call.operand(call.argument(0), x)));
}

Packed multiply_matrices(const Invocation& call) {
  if (call.argument_count() > 1 && !call.is_set("multall")) refuse("more than one operand needs --multall");
  Tensor product = call.input_tensor();
  for (size_t i = 0; i < call.argument_count(); ++i) {
    const Tensor other = call.operand(call.argument(i), product);
    if (other.as_number()) refuse("this is the matrix product: `frit scale` multiplies by a number");
    product = call.is_set("swap") ? matmul(other, product) : matmul(product, other);
    call.plugin.engine.require_uninterrupted(call.interrupts);
  }
  return call.result(product);
}

using Axes = std::optional<Shape>;

bool reduces_nothing(const Tensor& x, const Axes& axes) {
  return axes ? std::ranges::any_of(*axes, [&](int64_t axis) { return x.shape()[x.checked_axis(axis)] == 0; })
              : x.elements() == 0;
}

Tensor average(const Tensor& x, const Axes& axes) {
  if (reduces_nothing(x, axes)) refuse("shape {} has no elements to take the mean of", x.shape().str());
  return mean(x, {.axis = axes});
}

/// Where there is nothing but NaN, the result is the infinity that any number would beat.
Tensor extreme(const Tensor& x, const Axes& axes, bool largest) {
  const double none = largest ? -HUGE_VAL : HUGE_VAL;
  if (reduces_nothing(x, axes)) return add(sum(x, {.axis = axes}), none);
  const Tensor found = largest ? nanmax(x, {.axis = axes}) : nanmin(x, {.axis = axes});
  return is_float(x.dtype()) ? where(isnan(found), none, found) : found;
}

Command reduction(const std::string& name, std::string_view what, Tensor (*reduce)(const Tensor&, const Axes&),
                  const Example& example) {
  const auto run = [reduce](const Invocation& call) {
    const Tensor x = call.input_tensor();
    if (!call.flag("axis")) return to_nu(reduce(x, {}), call.values);
    return call.result(reduce(x, Shape(integers_in(call.flag("axis"), "--axis"))));
  };
  return {.name = name,
          .description = fmt::format("{}: a number, or with --axis a tensor.", what),
          .flags = {{"axis", "Any", "The axis to reduce, or a list of them", 'a'}},
          .examples = {example},
          .run = run};
}

}  // namespace

std::vector<Command> matrix_commands() {
  return {
      {.name = "zeros",
       .description = "Make a tensor of zeros.",
       .rest = extents_parameter(),
       .flags = {shape_flag(), device_flag(), dtype_flag()},
       .examples = {{"Two rows of three", "frit zeros 2 3"}},
       .run = make_zeros},
      {.name = "identity",
       .description = "Make an identity matrix.",
       .required = {{"size", "Int", "How many rows and columns"}},
       .flags = {device_flag(), dtype_flag()},
       .examples = {{"In f32", "frit identity 3 --dtype f32"}},
       .run = make_identity},
      {.name = "transpose",
       .description = "Reverse the order of the axes.",
       .examples = {{"A row becomes a column", "[[1 2 3]] | frit from-nu | frit transpose"}},
       .run = transpose},
      {.name = "reshape",
       .description = "Give the same elements another shape. One extent may be -1.",
       .rest = extents_parameter(),
       .flags = {{"flatten", "", "Make a vector", 'f'}},
       .examples = {{"Three rows of two", "1..6 | frit from-nu | frit reshape 3 2"}},
       .run = reshape},
      get_line(0, {"The second row", "frit identity 3 | frit get-row 1"}),
      get_line(1, {"The first column", "frit identity 3 | frit get-col 0"}),
      set_line(0, {"A new first row", "frit zeros 2 2 | frit set-row 0 [1 2]"}),
      set_line(1, {"A new first column", "frit zeros 2 2 | frit set-col 0 [1 2]"}),
      add_or_subtract(true, {"Add a row to every row", "frit identity 2 | frit add [10 20] --broadcast"}),
      add_or_subtract(false, {"Subtract a number", "frit identity 2 | frit subtract 1"}),
      {.name = "scale",
       .description = "Multiply every element by a number.",
       .required = {{"factor", "Number", "The number"}},
       .examples = {{"Halve", "frit identity 2 | frit scale 0.5"}},
       .run = scale},
      {.name = "multiply",
       .description = "The matrix product. `*` multiplies element by element.",
       .required = {{"other", "Any", "The right-hand matrix or vector"}},
       .rest = Parameter{"rest", "Any", "More of them, with --multall"},
       .flags = {{"swap", "", "Put each operand on the left", 's'},
                 {"multall", "", "Multiply by every operand in turn", 'a'}},
       .examples = {{"A cube", "let a = [[1 2] [3 4]] | frit from-nu; $a | frit multiply $a $a --multall"}},
       .run = multiply_matrices},
      reduction("sum", "The sum", [](const Tensor& x, const Axes& axes) { return sum(x, {.axis = axes}); },
                {"Of each column", "[[1 2] [3 4]] | frit from-nu | frit sum --axis 0"}),
      reduction("mean", "The mean", average, {"Of all elements", "[[1 2] [3 4]] | frit from-nu | frit mean"}),
      reduction("max", "The largest element, NaN aside",
                [](const Tensor& x, const Axes& axes) { return extreme(x, axes, true); },
                {"NaN is skipped", "[1 NaN 3] | frit from-nu | frit max"}),
      reduction("min", "The least element, NaN aside",
                [](const Tensor& x, const Axes& axes) { return extreme(x, axes, false); },
                {"Of each row", "[[1 2] [3 4]] | frit from-nu | frit min --axis 1"}),
  };
}

}  // namespace frit::nu
