"""The argument structs, schemas and public functions of C++."""

import json

from .declarations import Family, Field, Operator

TYPES = {
    "boolean": "bool",
    "integer": "int64_t",
    "real": "double",
    "scalar": "Scalar",
    "ints": "Shape",
    "pairs": "std::vector<int64_t>",
    "inputs": "std::vector<Tensor>",
    "dtype": "DType",
    "device": "Device",
    "choice": "std::string",
}


def dtype_literal(dtype: str) -> str:
    return "DType::boolean" if dtype == "bool" else f"DType::{dtype}"


def type_of(field: Field) -> str:
    if field.is_tensor:
        return "Tensor"
    return f"std::optional<{TYPES[field.kind]}>" if field.optional else TYPES[field.kind]


def default_of(field: Field) -> str:
    if field.default is None:
        return "{}"
    return f"{{{dtype_literal(str(field.default)) if field.kind == 'dtype' else json.dumps(field.default)}}}"


def members(fields: list[Field]) -> str:
    return "".join(f"  {type_of(field)} {field.name}{default_of(field)};\n" for field in fields)


def comment(text: str) -> str:
    return "".join(f"/// {line}".rstrip() + "\n" for line in text.splitlines())


def result_type(op: Operator) -> str:
    return {0: "void", 1: "Tensor"}.get(len(op.outputs), f"{op.struct}Result")


def parameters(op: Operator, *, defaults: bool) -> str:
    listed = [
        f"const {'Operand' if field.takes_number else type_of(field)}& {field.name}"
        + (f" = {default_of(field)}" if defaults and not field.required else "")
        for field in op.positionals
    ]
    if op.options or op.outputs:
        listed.append(f"const {op.struct}Options& options" + (" = {}" if defaults else ""))
    return ", ".join(listed)


def public_declaration(op: Operator) -> str:
    text = ""
    if len(op.outputs) > 1:
        text += f"struct {op.struct}Result {{\n{members(op.outputs)}}};\n"
    if op.options or op.outputs:
        out = f"  {result_type(op)} out{{}};  ///< allocated unless given\n" if op.outputs else ""
        text += f"struct {op.struct}Options {{\n{members(op.options)}{out}}};\n"
    signature = parameters(op, defaults=True)
    return (
        f"{text}{comment(op.doc)}FRIT_API {result_type(op)} {op.name}({signature});\n"
        f"FRIT_API Plan plan_{op.name}({signature});\n"
    )


def public_header(family: Family) -> str:
    body = "\n".join(public_declaration(op) for op in family.operators)
    return f"""#pragma once

#include <optional>
#include <string>

#include "frit/plan.hpp"
#include "frit/scalar.hpp"

namespace frit {{

{body}
}}  // namespace frit
"""


def argument_struct(op: Operator) -> str:
    result = op.outputs[0].name if op.outputs else "{}"
    text = (
        f"{comment(op.doc)}struct {op.struct} {{\n{members(op.fields)}\n"
        f"  FRIT_API static const Schema schema;\n  Tensor result() const {{ return {result}; }}\n}};\n"
    )
    if not op.elementwise:
        text += f"void infer({op.struct}& op, const Check& check);\n"
    if not op.primitive:
        text += f"void decompose(const {op.struct}& op, PlanBuilder& plan);\n"
    return text


def arguments_header(family: Family) -> str:
    body = "\n".join(argument_struct(op) for op in family.operators)
    return (
        f'#pragma once\n\n#include "frit/schema.hpp"\n\nnamespace frit::ops {{\n\n{body}\n}}  // namespace frit::ops\n'
    )


def field_entry(op: Operator, field: Field) -> str:
    usual = "" if field.default is None else str(field.default).lower()
    dtypes = ", ".join(map(dtype_literal, field.dtypes))
    leader = op.index(field.same_dtype_as) if field.same_dtype_as else -1
    aliases = sum(1 << op.index(name) for name in field.may_alias)
    choices = f"k{op.struct}_{field.name}" if field.choices else "{}"
    return (
        f'    {{"{field.name}", FieldKind::{field.kind}, {json.dumps(field.optional)}, '
        f"locate_member<{op.struct}, &{op.struct}::{field.name}>, {{{dtypes}}}, {leader}, {aliases}, {choices}, "
        f"{json.dumps(field.takes_number)}, {json.dumps(usual)}}},\n"
    )


def schema(op: Operator) -> str:
    choices = "".join(
        f"constexpr std::string_view k{op.struct}_{field.name}[] = {{{', '.join(map(json.dumps, field.choices))}}};\n"
        for field in op.fields
        if field.choices
    )
    infer = (
        f"[](void*, Check& check) {{ check.broadcast_inputs(Check::Promotion::{op.promotion}); }}"
        if op.elementwise
        else f"[](void* op, Check& check) {{ infer(*static_cast<{op.struct}*>(op), check); }}"
    )
    decompose = (
        "nullptr"
        if op.primitive
        else f"[](const void* op, PlanBuilder& plan) {{ decompose(*static_cast<const {op.struct}*>(op), plan); }}"
    )
    return f"""{choices}constexpr Field k{op.struct}Fields[] = {{
{"".join(field_entry(op, field) for field in op.fields)}}};
constinit const Schema {op.struct}::schema{{
    "{op.name}", {json.dumps(op.doc)}, k{op.struct}Fields, {op.index(op.principal)}, make_arguments<{op.struct}>,
    {infer},
    {decompose}}};
"""


def functions(op: Operator) -> str:
    several = len(op.outputs) > 1
    values = [field.name if field.positional else f"options.{field.name}" for field in op.arguments]
    values += [f"options.out.{field.name}" if several else "options.out" for field in op.outputs]
    signature = parameters(op, defaults=False)
    build = f"  ops::{op.struct} op{{{', '.join(values)}}};"
    results = ", ".join(f"std::move(op.{field.name})" for field in op.outputs)
    finish = f"  return {{{results}}};\n" if op.outputs else ""
    return f"""{result_type(op)} {op.name}({signature}) {{
{build}
  run_call(op.schema, &op);
{finish}}}

Plan plan_{op.name}({signature}) {{
{build}
  return plan_call(op.schema, &op);
}}
"""


def source(family: Family) -> str:
    schemas = "\n".join(schema(op) for op in family.operators)
    definitions = "\n".join(functions(op) for op in family.operators)
    return f"""#include "frit/ops/{family.name}.hpp"

#include "args/{family.name}.hpp"
#include "core/check.hpp"
#include "core/dispatch.hpp"

namespace frit::ops {{

{schemas}
}}  // namespace frit::ops

namespace frit {{

{definitions}
}}  // namespace frit
"""


def master_header(families: list[Family]) -> str:
    return "#pragma once\n\n" + "".join(f'#include "frit/ops/{family.name}.hpp"\n' for family in families)


def schema_table(families: list[Family]) -> str:
    includes = "".join(f'#include "args/{family.name}.hpp"\n' for family in families)
    operators = sorted((op for family in families for op in family.operators), key=lambda op: op.name)
    entries = "".join(f"      &ops::{op.struct}::schema,\n" for op in operators)
    return f"""{includes}
std::span<const frit::Schema* const> frit::operators() {{
  static constexpr const Schema* kAll[] = {{
{entries}  }};
  return kAll;
}}
"""


def elementwise_functions(families: list[Family]) -> tuple[list[str], list[str]]:
    """An elementwise operator is one function, or one for each of its choices. Gives their names and traits."""
    names, rows = ["identity"], ['{"", 1, true, true, false}']
    for op in (op for family in families for op in family.operators if op.elementwise):
        dtypes = op.fields[op.index(op.principal)].dtypes
        traits = [
            sum(field.is_tensor for field in op.arguments),
            "i32" in dtypes and op.promotion != "real",
            "f32" in dtypes,
            op.outputs[0].dtypes == ["bool"],
        ]
        later_choices = [choice for field in op.arguments for choice in field.choices[1:]]
        names += [op.name, *(f"{op.name}_{choice}" for choice in later_choices)]
        rows += [f"{{{json.dumps([name, *traits])[1:-1]}}}" for name in [op.name] + [""] * len(later_choices)]
    return names, rows


def glsl_functions(families: list[Family]) -> str:
    return "".join(f"const uint F_{name} = {i};\n" for i, name in enumerate(elementwise_functions(families)[0]))


def function_table(families: list[Family]) -> str:
    names, rows = elementwise_functions(families)
    return f"""#pragma once

#include <cstdint>

namespace frit::ops {{

/// What an elementwise engine computes. Each kernel language has one expression for each.
enum class Function : uint8_t {{ {", ".join(names)} }};

struct FunctionTraits {{
  /// Of the operator whose first function this is, else empty.
  const char* name;
  int arity;
  bool of_integers;
  bool of_reals;
  bool is_predicate;
}};

inline constexpr FunctionTraits kFunctions[] = {{
{"".join(f"    {row},{chr(10)}" for row in rows)}}};

}}  // namespace frit::ops
"""
