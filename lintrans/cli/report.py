"""A comparison as files: data, tables, a figure, and an HTML page that needs no other file."""

import html
import io
import json
from pathlib import Path
from typing import Any

import pandas as pd

from lintrans.plots import page
from lintrans.sweeps import Comparison, plumbing
from lintrans.sweeps.reporting import formats

ALT = "Training curves, the course of tuning, and the first table's intervals."


def _settings(result: Comparison) -> dict[str, Any]:
    return {
        **result.settings,
        "criterion": result.criterion,
        "reference": result.reference,
        "tuning_seeds": result.tuning["seed"].values.tolist(),
        "seeds": result.runs["seed"].values.tolist(),
    }


def to_html(result: Comparison) -> str:
    figure = result.plot()
    shown = {name: value for name, value in _settings(result).items() if name != "measure"}
    body = [
        f"<p>On {html.escape(result.settings['problem'])}.</p>",
        result._repr_html_(),
        page.figure(figure, figure.caption, ALT),
    ]
    return page.whole(f"Optimizers compared: {', '.join(result.rates)}", body, shown)


def to_csv(result: Comparison) -> str:
    definitions = pd.Series(result.context.definitions)
    return formats.to_csv(result.to_pandas().assign(definition=definitions))


def to_pdf(result: Comparison) -> bytes:
    buffer = io.BytesIO()
    result.plot().savefig(buffer, format="pdf")
    return buffer.getvalue()


def write_report(result: Comparison, folder: Path) -> Path:
    """Returns the page's path."""
    record = {
        "settings": json.dumps(_settings(result)),
        "versions": json.dumps(plumbing.versions()),
    }
    plumbing.write_table(folder / "results.nc", result.runs.assign_attrs(record))
    plumbing.write_table(folder / "tuning.nc", result.tuning.assign_attrs(record))
    plumbing.write_atomically(folder / "table.csv", to_csv(result).encode(formats.CSV_ENCODING))
    plumbing.write_atomically(folder / "table.tex", result.to_latex().encode())
    plumbing.write_atomically(folder / "figure.pdf", to_pdf(result))
    plumbing.write_atomically(path := folder / "report.html", to_html(result).encode())
    return path
