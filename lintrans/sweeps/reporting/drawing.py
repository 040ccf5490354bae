"""What the figures of all reports are drawn with."""

import io
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ticker import FixedLocator, LogFormatterSciNotation, MaxNLocator, NullLocator

from lintrans._style import EMBEDDED_FONTS

GREY = "#777777"
MOST_TICKS = 5
TOO_HIGH = 1000  # times the usual loss: one such must not flatten the rest
ON_MARKS = "A star is the one chosen, a cross diverged, and a triangle is too high to show"


class ReportFigure(Figure):
    """Saves with fonts that publishers accept, and shows in a notebook without pyplot."""

    caption = alt = ""

    def savefig(self, fname: Any, **options: Any) -> None:
        # PdfPages embeds its fonts when it closes, by the settings in force then.
        with mpl.rc_context({} if isinstance(fname, PdfPages) else EMBEDDED_FONTS):
            super().savefig(fname, **options)

    def to_bytes(self, format: str, dpi: int) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format=format, dpi=dpi)
        return buffer.getvalue()

    def _repr_png_(self) -> bytes:
        return self.to_bytes("png", dpi=110)


def legible(texts: Iterable[str]) -> dict[str, str]:
    """Each text as a label: not read as maths, short, and with an escape for a missing letter."""
    families = mpl.rcParams["font.family"]
    fonts = [get_font(findfont(FontProperties(family=[family]))) for family in families]
    labels = {text: " ".join(text.split()) for text in texts}
    letters = set("".join(labels.values()))
    if missing := sorted(c for c in letters if not any(f.get_char_index(ord(c)) for f in fonts)):
        warnings.warn(
            f"the figure's font lacks {''.join(missing)}, which it shows as escapes. "
            "Add a font that has them to Matplotlib's font.family",
            stacklevel=4,
        )
    escapes = {ord(c): ascii(c).strip("'") for c in missing}
    for text, label in labels.items():
        label = label.translate(escapes)
        short = label if len(label) <= 28 else f"{label[:12]}...{label[-13:]}"
        labels[text] = short.replace("$", r"\$")
    return labels


def log_ticks(axis: Axis) -> None:
    """A few round, evenly spread labels. Matplotlib's overlap or vanish on a short axis."""
    low, high = np.log10(axis.get_view_interval()).clip(-300, 300)
    powers = np.arange(np.floor(low), np.ceil(high) + 1)
    ticks: Any = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(10**low, 10**high)
    if high - low > 0.7:
        for digits in ([1, 2, 5], [1, 3], [1]):
            ticks = np.outer(10**powers, digits).ravel()
            ticks = ticks[(10**low <= ticks) & (ticks <= 10**high)]
            if len(ticks) <= MOST_TICKS:
                break
        ticks = ticks[:: -(-len(ticks) // MOST_TICKS)]

    powers_of_ten = LogFormatterSciNotation(minor_thresholds=(np.inf, np.inf))
    axis.set_major_locator(FixedLocator(list(ticks)))
    axis.set_major_formatter("{x:g}" if low > -4 and high < 5 else powers_of_ten)
    axis.set_minor_locator(NullLocator())


def scale(ax: Axes, values: np.ndarray) -> None:
    """Logarithmic only if that hides no point."""
    finite = values[np.isfinite(values)]
    if len(finite) and finite.min() > 0 and finite.max() > 20 * finite.min():
        ax.set_yscale("log")
        log_ticks(ax.yaxis)


class Trials(NamedTuple):
    """One optimizer's."""

    rates: np.ndarray
    scores: np.ndarray  # infinite for a divergence
    chosen: float
    look: dict[str, Any]  # for `Axes.plot`


def against_rate(ax: Axes, optimizers: Sequence[Trials]) -> None:
    """Each trial's score against its learning rate. `ON_MARKS` explains it."""
    values = np.concatenate([trials.scores for trials in optimizers])
    finite = values[np.isfinite(values)]
    ceiling = TOO_HIGH * np.median(finite) if len(finite) and finite.min() > 0 else 1e300
    for rates, scores, chosen, look in optimizers:
        shown, color = np.where(scores <= ceiling, scores, np.inf), look["color"]
        ax.plot(rates, shown, ms=3, **look)
        ax.plot(chosen, shown[rates == chosen].min(), "*", ms=11, color=color)
        for marker, where in (("x", scores == np.inf), ("^", shown > scores)):
            top = np.full(where.sum(), 0.97)
            ax.plot(
                rates[where], top, marker, ms=6, color=color, transform=ax.get_xaxis_transform()
            )
    tried = np.concatenate([trials.rates for trials in optimizers])
    ax.set(xscale="log", xlim=(tried.min() / 1.5, tried.max() * 1.5), xlabel="learning rate")
    log_ticks(ax.xaxis)
    ax.margins(y=0.1)
    scale(ax, finite[finite <= ceiling])


def intervals(
    ax: Axes,
    bounds: np.ndarray,
    labels: Sequence[str],
    colors: Sequence[str],
    is_log: bool = True,
    reach: float = 500,
) -> None:
    """Rows of (estimate, low, high), as dots on bars. An arrowhead marks a bar that runs off.

    A log axis reaches no further than `exp(reach)` to either side of 1.
    """
    with np.errstate(divide="ignore"):
        places = np.log(bounds) if is_log else bounds
    shown = np.append(places[np.isfinite(places)], 0.0)
    shown = shown.clip(-reach, reach) if is_log else shown
    limits = np.array([shown.min(), shown.max()]) + np.array([-1, 1]) * (0.1 * np.ptp(shown) or 0.2)
    left, right = np.exp(limits) if is_log else limits
    for row, ((estimate, low, high), color) in enumerate(zip(bounds, colors, strict=True)):
        ax.plot(np.clip([low, high], left, right), [row, row], color=color, lw=2.2)
        if left < estimate < right:
            ax.plot(estimate, row, "o", ms=6.5, color=color)
        for arrow, limit, runs_off in (("<", left, low < left), (">", right, high > right)):
            if runs_off:
                ax.plot(limit, row, arrow, ms=9, color=color, clip_on=False)
    ax.axvline(int(is_log), color=GREY, lw=0.8)
    ax.set(xscale="log" if is_log else "linear", xlim=(left, right), ylim=(len(bounds) - 0.5, -0.5))
    ax.set_yticks(range(len(bounds)), labels)
    if is_log:
        log_ticks(ax.xaxis)
    else:
        ax.xaxis.set_major_locator(MaxNLocator(4))
