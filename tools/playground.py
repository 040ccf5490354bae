"""The playground's stories, and its modules joined into the one script that the site serves.

A page at a ``file:`` address cannot load modules, and building the book must not need Node.
"""

import html
import json
import re
import shutil
from pathlib import Path
from typing import Any

import yaml

from tools.notebooks import ROOT, chapters

SOURCE = ROOT / "book" / "_playground"
STORIES = SOURCE / "stories.yml"
# Follows the playground's element, to tell the script that it is there.
PARSED = '<script>dispatchEvent(new Event("playground-parsed"))</script>'

_IMPORT = re.compile(r'^import (\{[\w\s,]+\}) from "(\.[\w./]+)";$', re.M)
_EXPORT = re.compile(r"^export (?=(?:const|class|function\*?) (\w+))", re.M)


def stories() -> list[dict[str, Any]]:
    return yaml.safe_load(STORIES.read_text(encoding="utf-8"))


def chapter(story: dict[str, Any]) -> str:
    return f"chapters/{chapters([str(story['chapter'])])[0].stem}"


def options(stories: list[dict[str, Any]], compact: bool = False) -> str:
    """The attribute of the script's tag, which must come before the playground's element."""
    return f'data-playground="{html.escape(json.dumps({"compact": compact, "stories": stories}))}"'


def bundle(entry: Path) -> str:
    """An expression whose value holds the exports of ``entry``. Each module keeps its own scope."""
    bodies: dict[Path, str] = {}

    def variable(path: Path) -> str:
        if path not in bodies:
            text = _IMPORT.sub(
                lambda found: f"const {found[1]} = {variable((path.parent / found[2]).resolve())};",
                path.read_text(encoding="utf-8"),
            )
            names, text = ", ".join(_EXPORT.findall(text)), _EXPORT.sub("", text)
            if other := re.search(r"^(import|export)\b.*", text, re.M):
                raise ValueError(
                    f"{path.name}: only named imports and exported declarations can be joined, "
                    f"not `{other[0]}`"
                )
            bodies[path] = f"(() => {{\n{text}\nreturn {{ {names} }};\n}})()"
        return f"module{list(bodies).index(path)}"

    last = variable(entry.resolve())
    modules = "".join(f"const module{i} = {body};\n" for i, body in enumerate(bodies.values()))
    return f'(() => {{\n"use strict";\n{modules}return {last};\n}})()'


def write_assets(folder: Path) -> None:
    page, worker = bundle(SOURCE / "page/playground.js"), bundle(SOURCE / "engine/worker.js")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "playground.js").write_text(f"{page}.main({json.dumps(worker)});\n", "utf-8")
    shutil.copy(SOURCE / "playground.css", folder)


def load_modules(page: Any) -> None:
    """Make every module's exports globals of a Playwright page, for tests and the benchmark."""
    engine = [path for path in SOURCE.glob("engine/*.js") if path.stem != "worker"]
    for path in [*engine, SOURCE / "page/settings.js"]:
        page.evaluate(f"void Object.assign(globalThis, {bundle(path)})")
