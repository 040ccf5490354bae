"""What the user's code reads from outside itself as it runs: files, folders and the environment."""

import hashlib
import inspect
import json
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.util import source_from_cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from lintrans.sweeps.plumbing.fingerprint import file_digest, library_version


class Source(NamedTuple):
    kind: str  # one of READERS
    name: str


Inputs = dict[Source, str]  # a digest of what was found there
UNKNOWN = ""  # a digest that matches no other
EVENTS = {"open": "file", "sqlite3.connect": "file", "os.listdir": "folder", "os.scandir": "folder"}
# What these read, for imports, tracebacks and compiling, shapes no result.
HOUSEKEEPERS = re.compile(
    r"importlib.(\w+._?find|meta)|linecache|numba\b|torch._(inductor|dynamo.convert)"
)
NOT_INPUTS = ("/proc/", "/sys/", str(Path(__file__).parents[2]) + os.sep)
_found: ContextVar[Inputs | None] = ContextVar("found", default=None)


READERS: dict[str, Callable[[str], object]] = {
    "file": file_digest,
    "folder": lambda path: sorted(os.listdir(path)),
    "path": os.path.exists,
    "variable": os.getenv,
    "environment": lambda _: sorted(os.environ),
}


def state_of(source: Source) -> str:
    """Only a digest, since a variable may hold a secret."""
    try:
        found = READERS[source.kind](source.name)
    except (OSError, ValueError):
        found = None
    return hashlib.sha256(ascii((*source, found)).encode()).hexdigest()[:16]


def to_json(inputs: Inputs) -> str:
    return json.dumps([(*source, state) for source, state in inputs.items()])


def from_json(text: str) -> Inputs:
    return {Source(kind, name): state for kind, name, state in json.loads(text)}


def _is_for_the_user() -> bool:
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    names = (f"{frame.f_globals.get('__name__')}.{frame.f_code.co_name}" for frame in frames)
    outside = (name for name in names if not name.startswith(__name__))
    callers = set(takewhile(lambda name: not name.startswith("lintrans.sweeps"), outside))
    if any(map(HOUSEKEEPERS.match, callers)):
        return False
    return any(library_version(name) is None for name in callers)


def _note(kind: str, name: object, is_overwritten: bool = False) -> None:
    if (found := _found.get()) is None or not isinstance(name, str | bytes | os.PathLike):
        return
    token = _found.set(None)  # what is read here is no input
    try:
        source = Source(kind, os.fsdecode(name))
        if source.name.endswith(".pyc"):  # Python reads it in place of an unchanged source
            with suppress(ValueError):
                source = Source(kind, source_from_cache(source.name))
        if source not in found and not source.name.startswith(NOT_INPUTS) and _is_for_the_user():
            found[source] = UNKNOWN if is_overwritten else state_of(source)
    finally:
        _found.reset(token)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in EVENTS:
        flags = arguments[2] if event == "open" else os.O_RDONLY
        if (is_overwritten := bool(flags & (os.O_TRUNC | os.O_EXCL))) or not flags & os.O_WRONLY:
            _note(EVENTS[event], "." if arguments[0] is None else arguments[0], is_overwritten)


def _was_scratch(source: Source, state: str) -> bool:
    """Whether the code wrote it before reading it, or has removed it since."""
    is_absent = source.kind in ("file", "folder", "path") and not os.path.exists(source.name)
    return state == UNKNOWN or (is_absent and state_of(source) != state)


@cache
def _listen() -> None:
    sys.addaudithook(_audit)  # it cannot be removed


def _noting(kind: str, function: Callable[..., Any], name: Callable[..., object]) -> Any:
    def noting(*arguments: Any, **options: Any) -> Any:
        _note(kind, name(*arguments, **options))
        return function(*arguments, **options)

    return noting


@contextmanager
def watching() -> Iterator[Inputs]:
    """Collects what this thread reads, as it was at the first reading."""
    environ = type(os.environ)
    silent = {  # these raise no audit event
        "__getitem__": _noting("variable", environ.__getitem__, lambda _, name: name),
        "__iter__": _noting("environment", environ.__iter__, lambda _: "as a whole"),
    }
    stat = _noting("path", os.stat, lambda path, **_: path)
    _listen()
    found: Inputs = {}
    token = _found.set(found)
    try:
        with patch.multiple(environ, **silent), patch.object(os, "stat", stat):
            yield found
    finally:
        _found.reset(token)
        for source in [source for source in found if _was_scratch(source, found[source])]:
            del found[source]
