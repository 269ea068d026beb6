"""The error for a name that NumPy has, and that the array API standard or frit spells another way."""

_NAMES = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{f"{side}_shift": f"bitwise_{side}_shift" for side in ("left", "right")},
    "absolute": "abs",
    "amax": "max",
    "amin": "min",
    "around": "round",
    "array": "asarray",
    "bitwise_not": "bitwise_invert",
    "bool_": "bool",
    "concatenate": "concat",
    "conjugate": "conj",
    "cumprod": "cumulative_prod",
    "cumsum": "cumulative_sum",
    "dot": "matmul, vecdot or tensordot",
    "fabs": "abs",
    "hstack": "concat",
    "identity": "eye",
    "invert": "bitwise_invert",
    "mod": "remainder",
    "ndarray": "Tensor",
    "percentile": "quantile",
    "power": "pow",
    "random": "uniform, normal, randn, randint or permutation",
    "rint": "round",
    "swapaxes": "moveaxis or permute_dims",
    "transpose": "permute_dims or matrix_transpose",
    "true_divide": "divide",
    "unique": "unique_values, unique_counts, unique_inverse or unique_all",
    "vstack": "concat or stack",
}


def missing_attribute(name: str) -> AttributeError:
    advice = f": for NumPy's {name}, use {_NAMES[name]}" if name in _NAMES else ""
    return AttributeError(f"module 'frit' has no attribute '{name}'{advice}")
