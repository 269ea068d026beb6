"""Calls the C interface, as another language would."""

import ctypes as c

import frit  # noqa: F401  It loads the library.

C = c.CDLL("libfrit.so.0")
C.frit_last_error.restype = c.c_char_p


def struct(*members):
    fields = [(f"m{i}", type(member)) for i, member in enumerate([c.c_size_t(), *members])]
    kind = type("Options", (c.Structure,), {"_fields_": fields})
    return c.byref(kind(c.sizeof(kind), *members))


def call(name, *arguments):
    status = getattr(C, f"frit_{name}")(*arguments)
    if status:
        raise RuntimeError(f"{status}: {C.frit_last_error().decode()}")


def made(name, *arguments):
    call(name, *arguments, c.byref(handle := c.c_void_p()))
    return handle
