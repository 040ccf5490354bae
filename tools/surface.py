"""List the names that the API page documents, their signatures, and the command line's flags.

`python -m tools.surface` writes the list to the file that a test holds it to.
"""

import argparse
import contextlib
import importlib
import inspect
import io
import re
from collections.abc import Iterator
from typing import Any

from lintrans import cli, measurements
from tools.notebooks import ROOT

PINNED = ROOT / "tests" / "data" / "public_names.txt"
DIRECTIVE = re.compile(r"(?m)^\.\. (\w+):: ([\w.]+).*\n(?:   :members:(.*))?")


def documented() -> Iterator[str]:
    """The full address of each name on the API page, and of those that `lintrans` repeats."""
    current = ""
    page = (ROOT / "book" / "api.md").read_text(encoding="utf-8")
    for kind, name, members in DIRECTIVE.findall(page):
        if kind in ("currentmodule", "automodule"):
            current = name
        if kind == "automodule":
            listed = re.findall(r"\w+", members) or _names(importlib.import_module(name))
            yield from (f"{name}.{member}" for member in listed)
        elif kind != "currentmodule":
            yield name if "." in name else f"{current}.{name}"
    yield from (f"lintrans.{name}" for name in ("__version__", *measurements.__all__))


def _signature(function: Any) -> str:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return ""
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    return re.sub(r" at 0x[0-9a-f]+|(Posix|Windows)(?=Path)|(?<=Path\()'.*?'", "", str(bare))


def _describe(path: str, value: Any) -> Iterator[str]:
    yield path + (_signature(value) if callable(value) else "")
    if inspect.isclass(value):
        for cls in value.__mro__:
            for name, member in vars(cls).items() if cls.__module__.startswith("lintrans") else ():
                if not name.startswith("_"):
                    is_method = inspect.isfunction(member) or isinstance(member, classmethod)
                    yield f"{path}.{name}{_signature(getattr(value, name)) if is_method else ''}"


def _names(module: Any) -> list[str]:
    own = [n for n, v in vars(module).items() if getattr(v, "__module__", "") == module.__name__]
    return getattr(module, "__all__", [name for name in own if not name.startswith("_")])


def _flags(command: str) -> list[str]:
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        cli.main([command, "--help"])
    flags = re.findall(r"(?m)^  (?:-\w, )?(--[\w-]+)", text.getvalue())
    return [f"lintrans {command} {flag}" for flag in flags]


def surface() -> list[str]:
    lines = [*_flags("benchmark"), *_flags("compare"), *_flags("reproduce")]
    for path in documented():
        module, _, name = path.rpartition(".")
        lines += _describe(path, getattr(importlib.import_module(module), name))
    return sorted(set(lines))


if __name__ == "__main__":
    argparse.ArgumentParser(prog="python -m tools.surface", description=__doc__).parse_args()
    PINNED.write_text("\n".join(surface()) + "\n", encoding="utf-8")
