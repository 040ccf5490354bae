"""Many runs at once: grids, fair comparisons, and the store that keeps them."""

from lintrans.sweeps.comparison import compare
from lintrans.sweeps.grid import SweepError, sweep
from lintrans.sweeps.plumbing import load_runs
from lintrans.sweeps.result import Comparison

__all__ = ["Comparison", "SweepError", "compare", "load_runs", "sweep"]
