"""Seeded programs of array operators, with views, broadcasts, writes in place and intermediates that are kept."""

import random

import numpy as np

import frit
from support.tensors import BF16, normal

UNARY = "negative abs sign square relu round floor exp log sqrt rsqrt sin tanh erf sigmoid silu gelu copy"
BINARY = "add subtract multiply add subtract multiply divide remainder pow minimum maximum"
COMPARISONS = "less greater_equal not_equal logical_and"
REDUCTIONS = "sum sum mean max min var argmax logsumexp nansum vector_norm any"
DTYPES = {
    "f32": [np.float32],
    "narrow": [np.float32, np.float16, BF16],
    "f64": [np.float64],
    "mixed": [np.float32, np.float64, np.float16, np.int32, np.uint8, np.bool_],
}


def program_inputs(seed, shape, dtypes):
    """Three tensors of the shape, one of them transposed in memory if the seed is odd, then a row and a column."""
    rng = random.Random(seed)
    shapes = [shape, shape, shape[::-1] if seed % 2 else shape, shape[-1:], (*shape[:-1], 1)]
    values = [normal(each, scale=2, seed=seed + i) for i, each in enumerate(shapes)]
    return [(each > 0 if (dtype := rng.choice(dtypes)) is np.bool_ else abs(each).astype(dtype)
             if dtype is np.uint8 else each.astype(dtype)) for each in values]  # fmt: skip


class Program:
    """Calling it makes the same choices each time, as they depend only on the seed, shapes and dtypes."""

    def __init__(self, seed, dtypes, steps=14, unary=UNARY, binary=BINARY, reductions=REDUCTIONS):
        self.seed, self.steps = seed, steps
        self.dtypes = [frit.DType[np.dtype(each).name] for each in dtypes]
        self.unary, self.binary, self.reductions = unary.split(), binary.split(), reductions.split()

    def __call__(self, *inputs):
        self.rng, self.values = random.Random(self.seed), list(inputs)
        if self.seed % 2:
            self.values[2] = frit.permute_dims(inputs[2], range(inputs[2].ndim - 1, -1, -1))
        kinds = [self.function] * 4 + [self.pair] * 6 + [self.select, self.cast, self.view, self.other]
        kinds += [self.reduce, self.update, self.assign] * 2
        for _ in range(self.steps):
            if (value := self.rng.choice(kinds)(self.recent())) is not None:
                self.values.append(value)
        kept = [each for each in self.values[len(inputs) : -1] if self.rng.random() < 0.2]
        last, self.values = self.values[-1], None
        return [*kept, last]

    def recent(self):
        return self.values[-1] if self.rng.random() < 0.6 else self.rng.choice(self.values)

    def partner(self, x):
        """A number, or a tensor that broadcasts to the shape of `x`."""

        def fits(y):
            return y.ndim <= x.ndim and all(n in (1, m) for n, m in zip(y.shape[::-1], x.shape[::-1]))

        return self.rng.choice([*filter(fits, self.values), 0.5, 2, 3])

    def real(self, x):
        return x if "float" in x.dtype.name else x.astype(frit.float32)

    def function(self, x):
        return getattr(frit, self.rng.choice(self.unary))(self.real(x))

    def pair(self, x):
        operands = [self.real(x) if x.dtype == frit.bool else x, self.partner(x)]
        self.rng.shuffle(operands)
        return getattr(frit, self.rng.choice(self.binary))(*operands)

    def select(self, x):
        mask = getattr(frit, self.rng.choice(COMPARISONS.split()))(x, self.partner(x))
        if self.rng.random() < 0.4:
            mask = self.rng.choice([frit.bitwise_and, frit.bitwise_xor, frit.add])(~mask, x > 1)
        return self.rng.choice([frit.where(mask, x, self.partner(x)), mask * x, frit.clip(x, 0, self.partner(x))])

    def cast(self, x):
        return frit.astype(x, self.rng.choice(self.dtypes))

    def view(self, x):
        if x.ndim == 0:
            return x[None]
        views = [frit.flip(x), x[..., ::2], x[0], x[..., -1:], frit.reshape(x, -1), x[len(x) // 2 :]]
        return self.rng.choice(views + [frit.matrix_transpose(x)] * 2 if x.ndim > 1 else views)

    def other(self, x):
        """Operators that end a chain, or decompose."""
        if x.ndim == 0:
            return frit.ones_like(x)
        return self.rng.choice([frit.zeros_like, frit.sort, lambda y: frit.concat([y, y])[: len(y)]])(x)

    def reduce(self, x):
        axis = self.rng.choice([-1, -1, -1, 0, None]) if x.ndim > 0 else None
        return getattr(frit, self.rng.choice(self.reductions))(x, axis=axis, keepdims=self.rng.random() < 0.7)

    def update(self, x):
        if "float" not in x.dtype.name:
            return self.assign(x)
        if self.rng.random() < 0.3:
            return frit.tanh(x, out=x)
        x += self.rng.choice([self.partner(x), self.partner(x), frit.flip(x)])
        return x

    def assign(self, x):
        if x.ndim > 0 and len(x) > 1 and self.rng.random() < 0.5:
            x[1:] = x[:-1]
        else:
            x[...] = self.partner(x)
