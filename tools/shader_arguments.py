"""Writes a C++ struct for each shader's ARGUMENTS block and options, so that the shader alone declares them.

Usage: shader_arguments.py OUTPUT SOURCE...

The blocks have the scalar layout, which is that of a C struct. No member has a default, so the compiler refuses a
launch that leaves one out, misnames one or gives them in another order.
"""

import re
import sys
from pathlib import Path

SCALARS = {"uint": "uint32_t", "bool": "uint32_t", "int": "int32_t"} | {
    name: name for name in ("int64_t", "uint64_t", "float", "T")
}
MEMBER = re.compile(r"(\w+) (\w+)((?:\[\d+\])*);")
OPTION = re.compile(r"^(?:OPTION|SIZE)\((\d+), (?:\w+, )?k(\w+)\)", re.MULTILINE)


def members(body: str) -> list[tuple[str, str, str]]:
    return MEMBER.findall(re.sub(r"//.*", "", body))


def declarations(listed: list[tuple[str, str, str]]) -> str:
    lines = []
    for kind, name, extents in listed:
        cpp = SCALARS.get(kind, kind)
        for extent in reversed(re.findall(r"\d+", extents)):
            cpp = f"std::array<{cpp}, {extent}>"
        lines.append(f"  Given<{cpp}> {name};\n" if kind in SCALARS else f"  {cpp} {name};\n")
    return "".join(lines)


def shader_struct(path: Path, text: str, body: str) -> str:
    first, *rest = members(body)
    options = OPTION.findall(text)
    if first[:2] != ("int64_t", "groups") or [int(number) for number, _ in options] != list(range(len(options))):
        sys.exit(f"{path}: the arguments must start with `int64_t groups`, and the options must count up from 0")
    fields = declarations(rest)
    if options:
        names = [re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower() for _, name in options]
        fields += f"  struct {{ Given<uint32_t> {', '.join(names)}; }} options;\n"
    template = "template <class T>\n" if any(kind == "T" for kind, _, _ in rest) else ""
    name = path.stem.title().replace("_", "")
    return f'{template}struct {name} {{\n  static constexpr std::string_view kShader = "{path.stem}";\n{fields}}};\n'


def header(paths: list[Path]) -> str:
    texts = {path: path.read_text(encoding="utf-8") for path in paths}
    structs = dict(re.findall(r"^struct (\w+) \{(.*?)^\};", "\n".join(texts.values()), re.MULTILINE | re.DOTALL))
    written: dict[str, str] = {}

    def write_parts_of(body: str) -> None:
        for kind, _, _ in members(body):
            if kind not in SCALARS and kind not in written:
                write_parts_of(structs[kind])
                written[kind] = f"struct {kind} {{\n{declarations(members(structs[kind]))}}};\n"

    for path, text in texts.items():
        for body in re.findall(r"^ARGUMENTS \{(.*?)^\};", text, re.MULTILINE | re.DOTALL):
            write_parts_of(body)
            written[path.name] = shader_struct(path, text, body)
    return "// Generated from the shaders.\n" + "\n".join(written.values())


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(header([Path(each) for each in sys.argv[2:]]), encoding="utf-8")
