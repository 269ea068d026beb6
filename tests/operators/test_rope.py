import numpy as np
import pytest

import frit
from support import reference
from support.tensors import assert_close, each_float, normal, put, run, scattered, wide

each_style = pytest.mark.parametrize("style", ["half", "interleaved"])


def assert_turned(actual, x, angles, style):
    # An angle in f32 is off by a few parts in 2^23 of itself, and moves the result by that times the pair's length.
    size = np.abs(wide(x)).max() * (1 + np.abs(angles).max(-1, initial=0))[..., None, None]
    assert_close(actual, reference.rope(x, angles, style), size=size)


@each_float
@each_style
@pytest.mark.parametrize(("heads", "dim", "width"), [(1, 2, None), (5, 128, None), (3, 80, 32), (2, 7, 6), (2, 4, 0)])
def test_rope_turns_pairs_by_position(device, path, dtype, style, heads, dim, width):
    x = normal((2, 19, heads, dim), dtype)
    positions = np.random.default_rng(0).integers(-3, 300, (2, 19))
    turned = dim if width is None else width
    angles = positions[..., None] * 5000.0 ** (-np.arange(0, turned, 2) / turned)
    assert_turned(run(frit.rope, *put(device, x, positions), base=5000, style=style, width=width), x, angles, style)


@each_style
def test_position_zero_leaves_every_head_alone(device, path, style):
    x = np.arange(1, 9, dtype=np.float32).reshape(1, 2, 4)
    np.testing.assert_array_equal(frit.rope(*put(device, x, np.int32([0])), style=style).numpy(), x)


@each_style
def test_given_frequencies_set_the_width_and_hold_at_far_positions(device, path, style):
    x, frequencies = normal((2, 3, 2, 24)), np.abs(normal(8, scale=0.5))
    positions = np.int32([0, 70_001, 1_000_000])
    tensor = scattered(device, x)
    frit.rope(tensor, put(device, positions), frequencies=put(device, frequencies), style=style, out=tensor)
    angles = positions[:, None].astype(np.float32) * frequencies
    assert_close(tensor.numpy(), reference.rope(x, angles, style), size=np.abs(x).max())


@each_float
@pytest.mark.parametrize("wide_table", [None, np.cos, np.sin])
def test_each_sequence_counts_from_zero_in_tables_of_either_dtype(device, path, dtype, wide_table):
    x = normal((3, 5, 19, 128), dtype)
    quarters = np.random.default_rng(0).integers(0, 4, (5, 64))
    cos, sin = (
        put(device, np.round(each(quarters * np.pi / 2)).astype(np.float32 if each is wide_table else dtype))
        for each in (np.cos, np.sin)
    )
    assert_turned(run(frit.rope, put(device, x), cos=cos, sin=sin), x, quarters * np.pi / 2, "half")


@each_float
@each_style
def test_tables_are_indexed_by_position(device, path, dtype, style):
    x, angles = normal((6, 3, 32), dtype), wide(normal((10, 16)))
    cos, sin = put(device, np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32))
    positions = np.array([9, 0, 3, 3, 1, 7])
    assert_turned(
        run(frit.rope, *put(device, x, positions), cos=cos, sin=sin, style=style), x, angles[positions], style
    )
    assert_turned(run(frit.rope, put(device, x), cos=cos, sin=sin, style=style), x, angles[:6], style)
    with pytest.raises(ValueError, match="10 is out of range"):
        frit.rope(*put(device, x, positions + 1), cos=cos, sin=sin).numpy()


@pytest.mark.parametrize(
    ("style", "batch", "heads", "latent", "rotary", "dtype"),
    [
        ("interleaved", (1, 1), 20, 512, 64, np.float32),
        ("half", (3, 19), 20, 40, 16, np.float32),
        ("half", (2, 3), 1, 7, 6, np.float16),
    ],
)
def test_latent_rope_rotates_queries_and_stores_the_rest(device, path, style, batch, heads, latent, rotary, dtype):
    q, kv = normal((*batch, heads, 8 + rotary), dtype), normal((*batch, latent + rotary), dtype, 3)
    norm, frequencies = normal(latent), np.abs(normal(rotary // 2, scale=0.05))
    table = np.arange(2 * batch[0], dtype=np.int32)[::-1].reshape(-1, 2).copy()
    positions = 11 + np.arange(batch[1]) + np.arange(batch[0])[:, None]
    cache = put(device, np.full((table.size, 1, 16, latent + rotary), 9, np.float32))
    out = put(device, np.zeros_like(q))
    given = *put(device, kv, norm), cache, *put(device, table, positions, frequencies)
    frit.latent_rope(put(device, q)[..., 8:], *given, style=style, magnitude=1.4, out=out[..., :rotary])

    angles = np.float32(positions)[..., None] * frequencies
    assert_turned(out.numpy()[..., :rotary], 1.4 * wide(q[..., 8:]), angles, style)
    assert not out.numpy()[..., rotary:].any()
    stored = cache.numpy()
    places = np.take_along_axis(table, positions // 16, 1), 0, positions % 16
    assert_close(stored[places][..., :latent], reference.rms_norm(kv[..., :latent], norm), f32_steps=8)
    assert_turned(stored[places][..., None, latent:], 1.4 * wide(kv[..., None, latent:]), angles, style)
    stored[places] = 9
    assert (stored == 9).all()
