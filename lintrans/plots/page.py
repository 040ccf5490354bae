"""A report as one HTML page that needs no other file."""

import html
from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from lintrans.plots.display import freeze_layout, image_tag, to_png
from lintrans.sweeps.plumbing import versions

PAGE = """\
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
h1 {{ font-size: 1.6rem }} h2 {{ font-size: 1.2rem; margin-top: 2rem }} li {{ margin: 0.4rem 0 }}
table {{ border-collapse: collapse; font-size: 0.9rem; font-variant-numeric: tabular-nums }}
th, td {{ padding: 0.3rem 0.6rem; border-bottom: 1px solid #ddd; text-align: right }}
tbody th {{ text-align: left }} .lintrans-table {{ overflow-wrap: normal; margin: 1rem 0 }}
figure {{ display: inline-block; vertical-align: top; margin: 1rem 1rem 1rem 0; max-width: 100% }}
figcaption {{ font-size: 0.9rem; color: #444 }} figure > div {{ overflow-x: auto }}
dl {{ display: grid; grid-template-columns: max-content auto; gap: 0.1rem 1.5rem }}
dt {{ font-weight: 600 }} dd {{ margin: 0 }}
@media (max-width: 32rem) {{
  table {{ font-size: 0.8rem }} th, td {{ padding: 0.2em 0.3em !important }}
  td {{ white-space: normal !important }}
}}
</style>
</head>
<body><main>
<h1>{title}</h1>
{body}
<h2>Settings</h2>
{settings}
<h2>Versions</h2>
{versions}
</main></body>
</html>
"""


def _definitions(entries: Mapping[str, Any]) -> str:
    pairs = ((html.escape(name), html.escape(str(value))) for name, value in entries.items())
    return "<dl>" + "".join(f"<dt>{name}</dt><dd>{value}</dd>" for name, value in pairs) + "</dl>"


def figure(drawn: Figure, caption: str, alt: str) -> str:
    """It scrolls rather than shrink until its labels cannot be read."""
    freeze_layout(drawn)
    inches, image = drawn.get_figwidth(), image_tag(to_png(drawn, dpi=200, colors=256), alt)
    return (
        f'<figure style="width:{6.4 * inches:.0f}rem"><div tabindex="0">'
        f'<div style="min-width:{4.8 * inches:.0f}rem">{image}</div></div>'
        f"<figcaption>{html.escape(caption)}</figcaption></figure>"
    )


def whole(title: str, body: list[str], settings: Mapping[str, Any]) -> str:
    """`body` is HTML; the rest is text."""
    return PAGE.format(
        title=html.escape(title),
        body="\n".join(body),
        settings=_definitions(settings),
        versions=_definitions(versions()),
    )
