"""The picture of a comparison."""

from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from lintrans._style import STYLE, band, distinct_colors
from lintrans.sweeps.reporting import drawing
from lintrans.sweeps.reporting.summary import SYMPTOMS, Summary, bounds_of
from lintrans.sweeps.tuning import overall

Looks = dict[str, dict[str, Any]]
MOST_BANDS = 5  # more would hide the lines
_DASHES = ("-", "--", "-.", ":")
_SCORES = {"typical": "typical loss", "mean": "mean loss", "speed": "loss over the run"}


@mpl.rc_context(STYLE)
def draw(summary: Summary) -> drawing.ReportFigure:
    names, symptoms, unit = summary.names, summary.symptoms, summary.context.loss_unit
    shown, colors = drawing.legible([*names, unit or ""]), distinct_colors(names)
    in_unit = f" ({shown[unit]})" if unit else ""
    looks: Looks = {  # where there are many, dashes help the colours
        name: {"color": colors[place], "ls": _DASHES[place // MOST_BANDS % len(_DASHES)]}
        for place, name in enumerate(names)
    }
    lost = summary.table["diverged"]
    labels = [shown[name] + (f" ({lost[name]} diverged)" if lost[name] else "") for name in names]
    columns = max(1, min(5, 80 // (8 + max(map(len, labels)))))
    heights = [2.8 + 0.2 * np.ceil(len(names) / columns), 0.85 + 0.22 * len(names)]
    heights += [2.2] if symptoms else []
    figure = drawing.ReportFigure(figsize=(7.0, sum(heights)), layout="constrained")
    # Subfigures, so that long names beside the intervals do not squeeze the other rows.
    rows: Any = figure.subfigures(len(heights), height_ratios=heights)

    left, right = rows[0].subplots(1, 2)
    _curves(left, summary, looks)
    left.set(ylabel=f"training loss{in_unit}", title="Fresh seeds, tuned")
    (_progress if summary.context.is_joint else _rates)(right, summary, looks)
    right.set_ylabel(_SCORES[summary.criterion] + in_unit)
    handles = [Line2D([], [], **look) for look in looks.values()]
    legend = rows[0].legend(handles, ["x"] * len(names), loc="outside upper center", ncols=columns)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)  # given directly, a name that starts with _ may be dropped

    xlabels = {"speed_up": "speed-up (right is better)"} if summary.has_lengths else {}
    xlabels[summary.gap] = f"{summary.gap} of {summary.loss_name}{in_unit or ' (left is better)'}"
    axes = rows[1].subplots(1, len(xlabels), sharey=True, squeeze=False)[0]
    for ax, (column, xlabel) in zip(axes, xlabels.items(), strict=True):
        bounds, is_log = bounds_of(summary.table, column), column != "difference"
        drawing.intervals(ax, bounds, [shown[name] for name in names], colors, is_log)
        ax.set_xlabel(xlabel)
    count = len(summary.searches)
    basis = f"with intervals over {count} searches" if count > 1 else "after one search"
    rows[1].suptitle(f"Against {shown[summary.reference]}, {basis}", fontsize=10)

    for place, symptom in enumerate(symptoms, 1):
        ax = rows[2].add_subplot(1, len(symptoms), place, ylabel=SYMPTOMS[symptom])
        _over_seeds(ax, summary.runs[symptom].dropna("snapshot", how="all"), looks, "o")
    figure.caption = _caption(summary)
    figure.alt = "Training curves, the course of tuning, and the first table's intervals."
    return figure


def _caption(summary: Summary) -> str:
    bands = ", with bands between the quartiles" if len(summary.names) <= MOST_BANDS else ""
    tuning = (
        "the best tuning score so far, from the first trial that finished on every seed"
        if summary.context.is_joint
        else f"the tuning score at each learning rate. {drawing.ON_MARKS}"
    )
    return (
        f"Top left: the training loss, smoothed, as a median over seeds{bands}; the target is "
        f"dotted. Top right: {tuning}. Both are of the first search. Below: the first table's "
        f"figures against {summary.reference}; an arrowhead means no bound."
        + (" Bottom: the symptoms along the run." if summary.symptoms else "")
    )


def _over_seeds(ax: Axes, values: xr.DataArray, looks: Looks, marker: str = "") -> None:
    for name, look in looks.items():
        band(ax, values.sel(optimizer=name), spread="quartiles", marker=marker, **look)
        if len(looks) > MOST_BANDS:
            ax.collections[-1].remove()
    ax.set_xlabel("step")
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    drawing.scale(ax, values.values)


def _curves(ax: Axes, summary: Summary, looks: Looks) -> None:
    filled = np.isfinite(summary.curves.values).any(axis=(0, 1)).argmax()
    if np.isfinite(summary.target):
        ax.axhline(summary.target, color=drawing.GREY, lw=0.8, ls=":")
    stride = max(1, summary.curves.sizes["step"] // 200)
    _over_seeds(ax, summary.curves.isel(step=slice(filled, None, stride)), looks)


def _rates(ax: Axes, summary: Summary, looks: Looks) -> None:
    optimizers = []
    for name, look in looks.items():
        trials, winner = summary.rivals(name)
        rates, scores = trials["lr"].values, overall(trials["score"])
        optimizers.append(drawing.Trials(rates, scores, rates[winner], look | {"marker": "o"}))
    drawing.against_rate(ax, optimizers)
    ax.set_title("Tuning (star: chosen; cross: diverged)")


def _progress(ax: Axes, summary: Summary, looks: Looks) -> None:
    best = summary.best_so_far
    for name, look in looks.items():
        ax.step(best["trials"], best.sel(optimizer=name), where="post", **look)
        ax.plot(summary.trials, best.sel(optimizer=name)[-1], "*", ms=11, color=look["color"])
    drawing.scale(ax, best.values)
    if ax.get_yscale() == "log":  # a wild first trial must not flatten the rest
        ceiling = drawing.TOO_HIGH * float(best.where(best < np.inf).median("trials").max())
        if ax.get_ylim()[1] > ceiling:
            ax.set_ylim(float(best.min()) / 2, ceiling)
            drawing.log_ticks(ax.yaxis)
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    ax.set(xlabel="trials", title="Tuning: the best so far")
