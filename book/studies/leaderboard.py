"""How do sixteen optimizers rank on the benchmark?

The baselines run under the benchmark's protocol, on both of its tasks. It needs the extra
`optimizers`.
"""

import itertools

import numpy as np
import pandas as pd
import xarray as xr

from lintrans import studies
from lintrans.benchmarking import baselines, protocol
from lintrans.statistics import paired_ratio
from lintrans.studies import Lab, Tables

CHAPTER = 15


def agreement(scores: xr.DataArray) -> xr.Dataset:
    """How many verdicts of each size agreed with the published order, of all and of the unseen."""
    pairs = studies.load("published")["pairs"]
    orders = zip(pairs["worse"].values, pairs["better"].values, strict=True)
    ratio, low, high = np.array([paired_ratio(*scores.sel(optimizer=[*o])) for o in orders]).T
    size, called = np.maximum(ratio, 1 / ratio), (low > 1) | (high < 1)
    bands = {"not called": (np.nan, np.nan, ~called)}
    for start, end in itertools.pairwise((1.0, 1.2, 2.0, np.inf)):
        label = f"over {start:g}" if end == np.inf else f"{start:g} to {end:g}"
        bands[label] = (start, end, called & (start < size) & (size <= end))
    right, unseen = ratio > 1, pairs["unseen"].values
    rows = {
        label: [start, end, *(x.sum() for x in (i & right, i, i & right & unseen, i & unseen))]
        for label, (start, end, i) in bands.items()
    }
    columns = ["low", "high", "right", "total", "right_unseen", "total_unseen"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("size").to_xarray()


def run(lab: Lab) -> Tables:
    results = {}
    for name, task in protocol.TASKS.items():
        steps = task.arguments["steps"]
        optimizers, spaces = baselines.optimizers(steps), baselines.spaces(steps)
        results[name] = lab.compare(name, task.problem, optimizers, spaces=spaces, **task.arguments)
    tables = protocol.tables(results)
    return tables | {"agreement": agreement(protocol.scores(tables["runs"]))}
