"""Running a model a token at a time."""

import numpy as np

import frit


def stepwise_logits(model, ids, prompt_length):
    """Those after the prompt, then after each further token."""
    session = frit.Session(model, len(ids))
    rows = []
    for piece in [ids[:prompt_length], *([token] for token in ids[prompt_length:])]:
        session.append(piece)
        rows.append(session.logits().numpy())
    return np.stack(rows)
