"""The operators in NumPy, in f64."""

import math

import numpy as np

from .tensors import wide

erfc = np.vectorize(math.erfc, otypes=[float])


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -wide(x)))


def silu_mul(gate, up):
    return wide(gate) * sigmoid(gate) * wide(up)


def gelu(x, approximate):
    x = wide(x)
    if approximate == "none":
        return x / 2 * erfc(-x / math.sqrt(2))
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def softmax(x, axis=-1):
    powers = np.exp(wide(x) - wide(x).max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def rms_norm(x, weight=None, eps=1e-6):
    x = wide(x)
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * (1 if weight is None else wide(weight))


def rope(x, angles, style):
    """`angles` is [..., tokens, pairs]. A pair turns as a complex number does."""
    pairs = angles.shape[-1]
    first, second = (np.s_[:pairs], np.s_[pairs : 2 * pairs])
    if style == "interleaved":
        first, second = (np.s_[: 2 * pairs : 2], np.s_[1 : 2 * pairs : 2])
    y = wide(x)
    turned = (y[..., first] + 1j * y[..., second]) * np.exp(1j * wide(angles))[..., None, :]
    y[..., first], y[..., second] = turned.real, turned.imag
    return y


def attention(q, k, v, bias, scale=None, softcap=None, sinks=None):
    """[batch, heads, tokens, dim]. `bias` is minus infinity where a key is hidden."""
    k, v = (np.repeat(wide(each), q.shape[1] // k.shape[1], axis=1) for each in (k, v))
    scores = wide(q) @ k.swapaxes(-1, -2) * (q.shape[-1] ** -0.5 if scale is None else scale)
    scores = (scores if softcap is None else softcap * np.tanh(scores / softcap)) + bias
    if sinks is not None:
        scores = np.concatenate([scores, np.broadcast_to(sinks[:, None, None], (*scores.shape[:-1], 1))], -1)
        v = np.concatenate([v, np.zeros_like(v[:, :, :1])], 2)
    return np.where(np.isneginf(scores).all(-1, keepdims=True), 0, softmax(scores)) @ v
