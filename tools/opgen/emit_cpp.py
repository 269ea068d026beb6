"""The argument structs, schemas and public functions of C++."""

import json

from .model import Family, Field, Operator, operators_of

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
    "group": "Group",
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
    if field.kind == "real":
        return f"{{{float(field.default)!r}}}"
    return f"{{{dtype_literal(str(field.default)) if field.kind == 'dtype' else json.dumps(field.default)}}}"


def members(fields: list[Field]) -> str:
    return "".join(f"  {type_of(field)} {field.name}{default_of(field)};\n" for field in fields)


def comment(text: str) -> str:
    """A backslash at the end of a line would join the next one to it."""
    return "".join(f"/// {line}".rstrip(" \\") + "\n" for line in text.splitlines())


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


def public_structs(op: Operator) -> str:
    text = ""
    if len(op.outputs) > 1:
        text += f"struct {op.struct}Result {{\n{members(op.outputs)}}};\n"
    if op.options or op.outputs:
        out = f"  {result_type(op)} out{{}};  ///< allocated unless given\n" if op.outputs else ""
        # What a later version adds comes last, so that every earlier initialiser means the same.
        first = [field for field in op.options if field.since == 1]
        later = sorted((field for field in op.options if field.since > 1), key=lambda field: field.since)
        text += f"struct {op.struct}Options {{\n{members(first)}{out}{members(later)}}};\n"
    return text


def public_declaration(op: Operator) -> str:
    signature = parameters(op, defaults=True)
    return (
        f"{public_structs(op)}{comment(op.doc)}FRIT_API {result_type(op)} {op.name}({signature});\n"
        f"FRIT_API Plan plan_{op.name}({signature});\n"
    )


def public_header(family: Family) -> str:
    body = "\n".join(public_declaration(op) for op in family.operators)
    return f"""#pragma once

#include <optional>
#include <string>

#include "frit/group.hpp"
#include "frit/plan.hpp"
#include "frit/scalar.hpp"

namespace frit {{

{body}
}}  // namespace frit
"""


def rule_declarations(op: Operator) -> str:
    infer = "" if op.elementwise else f"void infer({op.struct}& op, const Check& check);\n"
    return infer + ("" if op.primitive else f"void decompose(const {op.struct}& op, PlanBuilder& plan);\n")


def argument_header(op: Operator) -> str:
    """It leaves out the doc and the other operators, so that few edits reach the files that include it."""
    return f"""#pragma once

#include "frit/schema.hpp"

namespace frit::ops {{

struct {op.struct} {{
{members(op.fields)}
  static constexpr bool is_built = {json.dumps(op.is_built)};
  FRIT_API static const Schema schema;
  Tensor result() const {{ return {op.outputs[0].name if op.outputs else "{}"}; }}
}};
{rule_declarations(op)}
}}  // namespace frit::ops
"""


def family_header(family: Family) -> str:
    return "#pragma once\n\n" + "".join(f'#include "args/ops/{op.name}.hpp"\n' for op in family.declared)


def leader_of(op: Operator, field: Field) -> int:
    return op.index(field.same_dtype_as) if field.same_dtype_as else -1


def alias_bits(op: Operator, field: Field) -> int:
    return sum(1 << op.index(name) for name in field.may_alias)


def field_entry(op: Operator, field: Field) -> str:
    dtypes = ", ".join(map(dtype_literal, field.dtypes))
    choices = f"k{op.struct}_{field.name}" if field.choices else "{}"
    rest = json.dumps([field.takes_number, field.default_text, field.positional, field.since, field.optional_since])[
        1:-1
    ]
    return (
        f'    {{"{field.name}", FieldKind::{field.kind}, {json.dumps(field.optional)}, '
        f"offsetof({op.struct}, {field.name}), {{{dtypes}}}, {leader_of(op, field)}, {alias_bits(op, field)}, "
        f"{choices}, {rest}}},\n"
    )


def text_literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def schema(op: Operator, family: Family) -> str:
    if not op.is_built:
        return f'constinit const Schema {op.struct}::schema{{"{op.name}"}};\n'
    choices = "".join(
        f"constexpr std::string_view k{op.struct}_{field.name}[] = {{{', '.join(map(json.dumps, field.choices))}}};\n"
        for field in op.fields
        if field.choices
    )
    infer = (
        f"[](const Schema&, void*, Check& check) {{ check.broadcast_inputs(Check::Promotion::{op.promotion}); }}"
        if op.elementwise
        else f"[](const Schema&, void* op, Check& check) {{ infer(*static_cast<{op.struct}*>(op), check); }}"
    )
    call = f"decompose(*static_cast<const {op.struct}*>(op), plan);"
    decompose = "nullptr" if op.primitive else f"[](const Schema&, const void* op, PlanBuilder& plan) {{ {call} }}"
    return f"""{choices}constexpr Field k{op.struct}Fields[] = {{
{"".join(field_entry(op, field) for field in op.fields)}}};
constinit const Schema {op.struct}::schema{{
    "{op.name}", {text_literal(op.doc)}, k{op.struct}Fields, {op.index(op.principal)}, make_arguments<{op.struct}>,
    {infer},
    {decompose},
    "{family.name}", "{op.c_api}", "{" ".join(op.uses)}", {json.dumps(op.communicates)}}};
"""


def passed_values(op: Operator) -> list[str]:
    """Each field, as the public functions have it."""
    values = [field.name if field.positional else f"options.{field.name}" for field in op.arguments]
    return values + [f"options.out.{field.name}" if len(op.outputs) > 1 else "options.out" for field in op.outputs]


def functions(op: Operator) -> str:
    signature = parameters(op, defaults=False)
    build = f"  ops::{op.struct} op{{{', '.join(passed_values(op))}}};"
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
    schemas = "\n".join(schema(op, family) for op in family.declared)
    definitions = "\n".join(functions(op) for op in family.operators)
    return f"""#include "frit/ops/{family.name}.hpp"

#include "args/{family.name}.hpp"
#include "core/dispatch/check.hpp"
#include "core/dispatch/dispatch.hpp"

// The structs have no bases, so their offsets are plain constants.
#pragma GCC diagnostic ignored "-Winvalid-offsetof"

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
    operators = sorted(operators_of(families), key=lambda op: op.name)
    includes = "".join(f'#include "args/ops/{op.name}.hpp"\n' for op in operators)
    entries = "".join(f"      &ops::{op.struct}::schema,\n" for op in operators)
    return f"""{includes}#include "core/dispatch/registry.hpp"

std::span<const frit::Schema* const> frit::built_in_operators() {{
  static constexpr const Schema* kAll[] = {{
{entries}  }};
  return kAll;
}}
"""


def elementwise_functions(families: list[Family]) -> tuple[list[str], list[str]]:
    """An elementwise operator is one function, or one for each of its choices. Gives their names and traits."""
    names, rows = ["identity"], ['{"", 1, true, true, false}']
    for op in (op for family in families for op in family.declared if op.elementwise):
        dtypes = op.fields[op.index(op.principal)].dtypes
        traits = [
            sum(field.is_tensor for field in op.arguments),
            op.is_built and "i32" in dtypes and op.promotion != "real",
            op.is_built and "f32" in dtypes,
            op.outputs[0].dtypes == ["bool"],
        ]
        later_choices = [choice for field in op.arguments for choice in field.choices[1:]]
        names += [op.name, *(f"{op.name}_{choice}" for choice in later_choices)]
        owners = [op.name if op.is_built else ""] + [""] * len(later_choices)
        rows += [f"{{{json.dumps([name, *traits])[1:-1]}}}" for name in owners]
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
  /// Of the operator whose first function this is, if that is built, else empty.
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
