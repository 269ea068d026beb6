"""How the library's read-only records print."""


def describe(record: object) -> str:
    kind = type(record)
    members = (f"{name}={getattr(record, name)!r}" for name, each in vars(kind).items() if isinstance(each, property))
    return f"{kind.__name__}({', '.join(members)})"
