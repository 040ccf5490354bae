"""A reader's folder: the chapters, and the pages that they cite, which need no network."""

import base64
import html
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from latex2mathml.converter import convert
from markdown_it import MarkdownIt
from mdit_py_plugins.anchors import anchors_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.front_matter import front_matter_plugin
from nbformat import NotebookNode

from tools import editions, playground
from tools.notebooks import CHAPTERS, ROOT, read

BOOK = ROOT / "book"
# Each of these is one HTML file, for a browser. The manual is Markdown, for JupyterLab.
PAGES = ("notation", "conclusion", "scorecard", "playground")
MANUAL = ("training", "sweeps", "measurements", "data", "command_line", "performance", "studies")
_LABEL = re.compile(r"^\(([\w-]+)\)=$", re.MULTILINE)
_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
* {{ box-sizing: border-box; }}
body {{ font: 16px/1.55 system-ui, sans-serif; color: #222832; background: white; }}
main {{ max-width: 52rem; margin: 2rem auto; padding: 0 0.5rem; }}
main:has(.playground) {{ max-width: 76rem; }}
table, pre, .formula {{ display: block; overflow-x: auto; border-collapse: collapse; }}
th, td {{ padding: 0.35rem 0.6rem; border-bottom: 1px solid #d3d8de; text-align: left; }}
pre {{ padding: 0.7rem; background: #f5f6f8; }}
img {{ max-width: 100%; }}
</style>
<main>
{body}</main>
</html>
"""


def links(chapters: Iterable[str], folder: str = "") -> dict[str, str]:
    """The address of each chapter and page, from where the reader's folder is ``folder``."""
    pages = {name: f"{folder}pages/{name}.html" for name in PAGES}
    pages |= {name: f"{folder}pages/{name}.md" for name in MANUAL}
    return pages | {name: f"{folder}{name}.ipynb" for name in chapters}


def notebooks(
    chapters: Mapping[str, NotebookNode],
    edition: Callable[[NotebookNode, Mapping[str, str]], NotebookNode],
) -> dict[str, NotebookNode]:
    found = {f"{name}.ipynb": edition(each, links(chapters)) for name, each in chapters.items()}
    widget = editions.student(read(CHAPTERS / "playground.ipynb"), links(chapters))
    return found | {"playground.ipynb": widget}


def pages(chapters: Iterable[str]) -> dict[str, str]:
    """The text of each page, and of the studies' scripts, to which one of them links."""
    nearby = links(chapters, "../")
    found = {f"studies/{x.name}": x.read_text("utf-8") for x in BOOK.glob("studies/*.py")}
    found |= {f"{name}.md": _LABEL.sub("", _source(name, nearby)) for name in MANUAL}
    # JupyterLab forbids a link from an HTML file to any other file.
    found |= {f"{name}.html": page(name, {}, stories=nearby) for name in PAGES}
    return {f"pages/{name}": text for name, text in found.items()}


def _source(name: str, links: Mapping[str, str]) -> str:
    return editions.relinked((BOOK / f"{name}.md").read_text(encoding="utf-8"), links, "book")


def page(name: str, links: Mapping[str, str], stories: Mapping[str, str]) -> str:
    """``book/NAME.md`` as HTML, with the addresses for its text and for a playground's stories."""
    text = _LABEL.sub(r'<div id="\1"></div>\n', _source(name, links))
    parser = MarkdownIt("commonmark").enable("table").use(front_matter_plugin).use(deflist_plugin)
    parser.use(anchors_plugin, max_level=4).use(dollarmath_plugin)
    plain_fence = parser.renderer.rules["fence"]  # type: ignore[attr-defined]

    def fence(_: Any, tokens: Any, index: int, *rest: Any) -> str:
        directive = re.match(r"\{([\w-]+)\} *(.*)", tokens[index].info)
        if not directive:
            return plain_fence(tokens, index, *rest)
        options = dict(re.findall(r"^:([\w-]+): *(.*)", tokens[index].content, re.MULTILINE))
        body = re.sub(r"\A(:[\w-]+:.*\n)+", "", tokens[index].content)
        match directive.groups():
            case "only", _:  # for the site or the PDF
                return ""
            case "playground", _:
                return _playground(stories)
            case "figure" | "image", file:
                return _picture(file, options.get("alt", "")) + parser.render(body)
        raise SystemExit(f"book/{name}.md: tools/handouts.py cannot show {directive[0]}")

    parser.add_render_rule("fence", fence)
    parser.add_render_rule("math_inline", lambda _, tokens, i, *__: convert(tokens[i].content))
    parser.add_render_rule("math_block", lambda _, tokens, i, *__: _formula(tokens[i].content))
    parser.add_render_rule(
        "image", lambda _, tokens, i, *__: _picture(tokens[i].attrs["src"], tokens[i].content)
    )
    title = re.findall(r"^# (.*)", text, flags=re.MULTILINE)[0]
    return _PAGE.format(title=html.escape(title), body=parser.render(text))


def _formula(latex: str) -> str:
    latex = re.sub(r"\{(aligned|gathered)\}", "{align*}", latex)  # the one that latex2mathml knows
    return f'<div class="formula">{convert(latex, display="block")}</div>'


def _picture(file: str, alt: str) -> str:
    path = ROOT / file[1:] if file.startswith("/") else BOOK / file
    kind = "svg+xml" if path.suffix == ".svg" else path.suffix[1:]
    data = base64.b64encode(path.read_bytes()).decode()
    return f'<img alt="{html.escape(alt)}" src="data:image/{kind};base64,{data}">'


def _playground(links: Mapping[str, str]) -> str:
    stories = playground.stories()
    for story in stories:
        story["link"] = links.get(Path(playground.chapter(story)).name, "#")
    with tempfile.TemporaryDirectory() as folder:
        playground.write_assets(Path(folder))
        style, script = (Path(folder, f"playground.{x}").read_text("utf-8") for x in ("css", "js"))
    return (
        f"<style>{style}</style><script {playground.options(stories)}>{script}</script>"
        '<div class="playground" data-page="playground.html">'
        "<p>The playground needs scripts: open this file in a browser, outside JupyterLab.</p>"
        f"</div>{playground.PARSED}"
    )
