"""A report is made of sections, which show in a terminal, a notebook, a page or a paper.

Whatever a user named stays text in each of them, and in a spreadsheet.
"""

import base64
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

import pandas as pd

from lintrans.sweeps.plumbing import versions
from lintrans.sweeps.reporting import latex

if TYPE_CHECKING:  # Matplotlib is slow to import
    from lintrans.sweeps.reporting.drawing import ReportFigure

_PAGE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto;
  padding: 0 1rem; color: #222; background: #fff; overflow-wrap: anywhere }}
h1 {{ font-size: 1.6rem }} h2 {{ font-size: 1.2rem; margin-top: 2rem }}
table {{ border-collapse: collapse; font-size: 0.9rem; font-variant-numeric: tabular-nums }}
th, td {{ border-bottom: 1px solid #ddd; text-align: right; overflow-wrap: normal }}
tbody th {{ text-align: left }}
figure {{ display: inline-block; vertical-align: top; margin: 1rem 1rem 1rem 0; max-width: 100% }}
figcaption {{ font-size: 0.9rem; color: #444 }} figure > div {{ overflow-x: auto }}
dl {{ display: grid; grid-template-columns: max-content auto; gap: 0.1rem 1.5rem }}
dt {{ font-weight: 600 }} dd {{ margin: 0 }}
@media (max-width: 32rem) {{ table {{ font-size: 0.8rem }} dl {{ display: block }} }}
</style>
</head>
<body><main>
<h1>{title}</h1>
{body}
</main></body>
</html>
"""
_HEAD = '<th style="padding:0.2em 0.55em">'
_CELL = '<td style="white-space:nowrap;text-align:right;padding:0.2em 0.6em;font-size:0.9em">'


def _html_table(table: pd.DataFrame) -> str:
    with pd.option_context("display.max_colwidth", None):
        markup = table.rename_axis(index=None, columns="optimizer").to_html(border=0)
    box = '<div class="lintrans-table" tabindex="0" style="overflow-x:auto;margin-bottom:1em">'
    return box + markup.replace("<td>", _CELL).replace("<th>", _HEAD) + "</div>"


def _html_figure(figure: "ReportFigure") -> str:
    """It scrolls rather than shrink until its labels cannot be read."""
    inches, png = figure.get_figwidth(), base64.b64encode(figure.to_bytes("png", 170)).decode()
    return (
        f'<figure style="width:{6.4 * inches:.0f}rem"><div tabindex="0">'
        f'<img alt="{escape(figure.alt)}" style="width:100%;min-width:{4.8 * inches:.0f}rem" '
        f'src="data:image/png;base64,{png}"></div>'
        f"<figcaption>{escape(figure.caption)}</figcaption></figure>"
    )


@dataclass(frozen=True)
class Section:
    """Tables of text with a row for each optimizer, then paragraphs. Only HTML shows the rest."""

    tables: Sequence[pd.DataFrame] = ()
    paragraphs: Sequence[str] = ()
    figures: Sequence["ReportFigure"] = ()
    title: str = ""

    def to_text(self) -> str:
        spaced = [table.map("  {}".format).rename(columns=" {}".format) for table in self.tables]
        with pd.option_context("display.max_colwidth", None):
            parts = [table.to_string(index_names=False) for table in spaced]
        return "\n\n".join([*parts, *(textwrap.fill(text, 100) for text in self.paragraphs)])

    def to_html(self) -> str:
        parts = [f"<h2>{escape(self.title)}</h2>"] if self.title else []
        parts += map(_html_table, self.tables)
        parts += [f"<p>{escape(text)}</p>" for text in self.paragraphs]
        parts += map(_html_figure, self.figures)
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'

    def to_latex(self) -> str:
        return latex.table(list(self.tables), list(self.paragraphs))


def to_page(title: str, sections: Sequence[Section], settings: Mapping[str, object]) -> bytes:
    """An HTML file that needs no other."""
    body = [section.to_html() for section in sections]
    for heading, facts in {"Settings": settings, "Versions": versions()}.items():
        pairs = (f"<dt>{escape(k)}</dt><dd>{escape(str(v))}</dd>" for k, v in facts.items())
        body.append(f"<h2>{heading}</h2>\n<dl>{''.join(pairs)}</dl>")
    return _PAGE.format(title=escape(title), body="\n".join(body)).encode()


def _as_text(cell: object) -> object:
    """A leading apostrophe stops a spreadsheet from reading a name as a formula or a number."""
    if not isinstance(cell, str) or not cell:
        return cell
    return cell if cell[0].isalpha() and cell.lower() not in ("true", "false") else f"'{cell}"


def to_csv(table: pd.DataFrame) -> bytes:
    """Without the byte-order mark, Excel does not read UTF-8."""
    cells = table.reset_index().map(_as_text).rename(columns=_as_text)
    return cells.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig")
