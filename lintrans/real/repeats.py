"""Which held-out examples also stand in the training data, and so must not be scored."""

import numpy as np
from scipy.stats import entropy

# A run of tokens this surprising does not recur by chance. In English it is about eight.
COPY_NATS, LONGEST_RUN = 45, 64
MOST_REPEATED = 0.2  # of a window's tokens. Any long window holds some stock phrase
FEWEST_FRESH = 0.2  # of the held-out examples. Fewer would not stand for the rest


def _repeated_tokens(ids: np.ndarray, held: np.ndarray) -> np.ndarray:
    """Whether each token lies in a run that the training tokens hold too."""
    nats_a_token = max(entropy(np.bincount(ids)), COPY_NATS / LONGEST_RUN)
    run = min(round(COPY_NATS / nats_a_token), len(ids))
    codes = np.random.default_rng(0).integers(2**64, size=ids.max() + 1, dtype=np.uint64)[ids]
    hashes = np.zeros(len(ids) - run + 1, np.uint64)
    for offset in range(run):
        hashes = hashes * np.uint64(0x9E3779B97F4A7C15) + codes[offset : offset + len(hashes)]
    in_training = np.convolve(held, np.ones(run), "valid") == 0
    copies = np.zeros(len(hashes))
    copies[~in_training] = np.isin(hashes[~in_training], hashes[in_training])
    return np.convolve(copies, np.ones(run)) > 0


def fresh_windows(passages: np.ndarray, held: np.ndarray, length: int) -> np.ndarray:
    """For each `held` passage and each start in it, whether the window of `length` is new."""
    ids, repeated = passages.ravel(), np.zeros(passages.size, bool)
    recurs = np.bincount(ids)[ids] > 1  # a line's number or a time stamp must not hide a copy
    if recurs.any():
        repeated[recurs] = _repeated_tokens(ids[recurs], held.repeat(passages.shape[1])[recurs])
    so_far = np.pad(repeated.reshape(passages.shape)[held], [(0, 0), (1, 0)]).cumsum(axis=1)
    return so_far[:, length:] - so_far[:, :-length] <= MOST_REPEATED * length


def check_enough(name: str, share_fresh: float) -> None:
    if share_fresh < FEWEST_FRESH:
        raise ValueError(
            f"{name} cannot give a held-out loss: {1 - share_fresh:.0%} of the held-out examples "
            "repeat the training data. Remove the repeats"
        )
