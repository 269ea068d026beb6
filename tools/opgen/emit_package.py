"""What an operator package is compiled from, and the headers that it gives its users.

A package does not link with frit. Its users' functions call by name, and its own code calls through frit's table.
"""

import json

from . import emit_c, emit_cpp
from .dtypes import DTYPES
from .emit_cpp import comment, members, text_literal
from .model import Family, Field, Operator, operators_of

MAKERS = {
    "inputs": "frit_tensors_argument({name}, {value})",
    "boolean": "frit_int_argument({name}, {value})",
    "integer": "frit_int_argument({name}, {value})",
    "real": "frit_real_argument({name}, {value})",
    "scalar": "frit_scalar_argument({name}, {value})",
    "ints": "frit_ints_argument({name}, {value})",
    "pairs": "frit_ints_argument({name}, {value})",
}


def c_argument(field: Field) -> str:
    name = f'"{field.name}"'
    if field.kind not in MAKERS:
        maker = "tensor" if field.is_tensor else field.kind if field.kind in ("dtype", "group") else "text"
        return f"frit_{maker}_argument({name}, {field.name})"
    given = MAKERS[field.kind].format(name=name, value=f"*{field.name}" if field.optional else field.name)
    return f"{field.name} ? {given} : frit_no_argument({name})" if field.optional else given


def c_function(op: Operator, version: int, vendor: str) -> str:
    fields = emit_c.fields_in(op, version)
    outputs = "".join(
        f'  if (!{each.name}) return frit_refuse_null("{op.name}", "{each.name}", plan);\n' for each in op.outputs
    )
    return f"""{emit_c.comment(op, version)}static inline {emit_c.prototype(op, version, vendor)} {{
  const frit_argument arguments[] = {{
{"".join(f"      {c_argument(field)},{chr(10)}" for field in fields)}  }};
{outputs}  return frit_operator_plan("{vendor}.{op.name}", arguments, {len(fields)}, workspace_bytes, plan);
}}
"""


def c_header(op: Operator, vendor: str) -> str:
    functions = "\n".join(c_function(op, version, vendor) for version in op.versions)
    return emit_c.guarded(emit_c.header_path(op, vendor), f'#include "frit/operators.h"\n\n{functions}')


def cpp_functions(op: Operator, vendor: str) -> str:
    signature = emit_cpp.parameters(op, defaults=True)
    settings = zip(op.fields, emit_cpp.passed_values(op), strict=True)
    build = f'  frit::Call op("{vendor}.{op.name}");\n' + "".join(f'  op.set("{f.name}", {v});\n' for f, v in settings)
    results = ", ".join(f'op.tensor("{field.name}")' for field in op.outputs)
    return f"""{emit_cpp.public_structs(op)}{comment(op.doc)}inline {emit_cpp.result_type(op)} {op.name}({signature}) {{
{build}  op.run();
{f"  return {{{results}}};" if op.outputs else ""}
}}
inline Plan plan_{op.name}({signature}) {{
{build}  return op.plan();
}}
"""


def cpp_header(families: list[Family], vendor: str) -> str:
    names = ", ".join(f"frit::{name}" for name in ("Device", "DType", "Group", "Plan", "Scalar", "Shape", "Tensor"))
    body = "\n".join(cpp_functions(op, vendor) for op in operators_of(families))
    return f'#pragma once\n\n#include "frit/schema.hpp"\n\nnamespace {vendor} {{\n\nusing {names};\n\n{body}\n}}\n'


def dtype_bits(dtypes: list[str]) -> int:
    return sum(1 << dtype.number for dtype in DTYPES if dtype.name in dtypes)


def known_values(op: Operator) -> str:
    """A later frit may give one of its operators more dtypes and choices, which today's kernels must not be offered."""
    tests = []
    for field in op.fields:
        if field.dtypes:
            inherited = op.fields[op.index(field.same_dtype_as or field.name)].dtypes
            tests.append(f"bridge::has_dtypes(op.{field.name}, {dtype_bits(field.dtypes + inherited)})")
        if field.choices:
            tests.append("(" + " || ".join(f'op.{field.name} == "{choice}"' for choice in field.choices) + ")")
    return " && ".join(tests)


def argument_struct(op: Operator, name: str) -> str:
    visits = " ".join(f'visit("{field.name}", op.{field.name});' for field in op.fields)
    later = sum(1 << place for place, field in enumerate(op.fields) if field.since > 1)
    return f"""{comment(op.doc)}struct {op.struct} {{
{members(op.fields)}
  static constexpr Signature schema{{"{name}", {op.versions[-1]}, {len(op.outputs)}, {later}}};
  static void visit(auto& op, auto&& visit) {{ {visits} }}
  static bool knows( const auto& op) {{ return {known_values(op)}; }}
}};
"""


def term_function(op: Operator) -> str:
    inputs = [field.name for field in op.arguments if field.is_tensor]
    listed = ", ".join([f"const Term& {inputs[0]}", *(f"const auto& {name}" for name in inputs[1:])])
    values = ", ".join(
        [f".{inputs[0]} = {inputs[0]}.tensor()"] + [f".{n} = {inputs[0]}.with({n}).tensor()" for n in inputs[1:]]
    )
    return f"inline Term {op.name}({listed}) {{ return {inputs[0]}.apply({op.struct}{{{values}}}); }}\n"


def built_in_structs(families: list[Family]) -> str:
    """frit's own operators, for packages to decompose into or to bring kernels for."""
    operators = operators_of(families)
    structs = "\n".join(argument_struct(op, op.name) for op in operators)
    terms = "".join(term_function(op) for op in operators if op.elementwise)
    body = f"namespace frit::extension {{\n\n{structs}\n{terms}\n}}\n"
    return f'#pragma once\n\n#include "frit/extension/term.hpp"\n\n{body}'


def own_structs(families: list[Family], vendor: str) -> str:
    body = "\n".join(
        argument_struct(op, f"{vendor}.{op.name}") + emit_cpp.rule_declarations(op) for op in operators_of(families)
    )
    return (
        f'#pragma once\n\n#include "frit/extension.hpp"\n\nnamespace {vendor}::ops {{\n\n'
        f"using namespace frit::extension;\n\n{body}\n}}\n"
    )


def field_entry(op: Operator, field: Field) -> str:
    values = [field.optional, field.positional, field.since, dtype_bits(field.dtypes), emit_cpp.leader_of(op, field)]
    values.append(emit_cpp.alias_bits(op, field))
    texts = ", ".join(map(text_literal, [" ".join(field.choices), field.default_text]))
    return f'    {{"{field.name}", FRIT_FIELD_{field.kind.upper()}, {json.dumps(values)[1:-1]}, {texts}}},\n'


def operator_entry(op: Operator, family: Family) -> str:
    rule = "nullptr" if op.elementwise else f"infer_for<{op.struct}>"
    decomposition = "nullptr" if op.primitive else f"decompose_for<{op.struct}>"
    texts = ", ".join(map(text_literal, [op.name, op.doc, family.name, op.c_api]))
    return f"    {{{texts}, k{op.struct}, {len(op.fields)}, {op.index(op.principal)}, {rule}, {decomposition}}},\n"


def source(families: list[Family], vendor: str, needs: str) -> str:
    operators = operators_of(families)
    fields = "".join(
        f"constexpr frit_package_field k{op.struct}[] = {{\n{''.join(field_entry(op, f) for f in op.fields)}}};\n"
        for op in operators
    )
    entries = "".join(operator_entry(op, family) for family in families for op in family.operators)
    return f"""#include "{vendor}/args.hpp"

namespace {vendor}::ops {{

{fields}
constexpr std::array<frit_package_operator, {len(operators)}> kOperators{{{{
{entries}}}}};

}}

const frit_package* frit_package_entry(const frit_host* host) {{
  return frit::extension::introduce(host, "{vendor}", "{needs}", {vendor}::ops::kOperators);
}}
"""
