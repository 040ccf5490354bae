"""What the user's code reads from outside itself as it runs: files, folders and the environment."""

import hashlib
import inspect
import json
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from lintrans.sweeps.plumbing.fingerprint import library_version


class Source(NamedTuple):
    kind: str  # one of READERS
    name: str


Inputs = dict[Source, str]  # a digest of what was found there
UNKNOWN = ""  # a digest that matches no other
EVENTS = {"open": "file", "sqlite3.connect": "file", "os.listdir": "folder", "os.scandir": "folder"}
# What these read, for imports, tracebacks and compiling, shapes no result.
HOUSEKEEPERS = re.compile(r"importlib.(_b|meta)|linecache|numba\b|torch._(inductor|dynamo.convert)")
NOT_INPUTS = ("/proc/", "/sys/", str(Path(__file__).parents[2]) + os.sep)
LARGE_FILE = 2**20  # bytes; these are hashed again only if their size or times change
_found: ContextVar[Inputs | None] = ContextVar("found", default=None)


def _hash_file(path: str, *version: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


_hash_large_file = cache(_hash_file)


def _contents(path: str) -> str | None:
    if not os.path.isfile(path):  # reading a pipe or a device would empty it, or never end
        return None
    status = os.stat(path)
    hash_file = _hash_large_file if status.st_size > LARGE_FILE else _hash_file
    return hash_file(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


READERS: dict[str, Callable[[str], object]] = {
    "file": _contents,
    "folder": lambda path: sorted(os.listdir(path)),
    "path": os.path.exists,
    "variable": os.getenv,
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
    modules = (frame.f_globals.get("__name__") or "" for frame in frames)
    outside = (module for module in modules if module != __name__)
    callers = set(takewhile(lambda module: not module.startswith("lintrans.sweeps"), outside))
    if any(map(HOUSEKEEPERS.match, callers)):
        return False
    return any(library_version(module) is None for module in callers)


def _note(kind: str, name: object, is_overwritten: bool = False) -> None:
    if (found := _found.get()) is None or not isinstance(name, str | bytes | os.PathLike):
        return
    token = _found.set(None)  # what is read here is no input
    try:
        source = Source(kind, os.fsdecode(name))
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
    is_absent = source.kind != "variable" and not os.path.exists(source.name)
    return state == UNKNOWN or (is_absent and state_of(source) != state)


@cache
def _listen() -> None:
    sys.addaudithook(_audit)  # it cannot be removed


@contextmanager
def watching() -> Iterator[Inputs]:
    """Collects what this thread reads, as it was at the first reading."""
    get_variable, stat = type(os.environ).__getitem__, os.stat  # these raise no audit event

    def noting_variable(environment: Any, name: Any) -> Any:
        _note("variable", name)
        return get_variable(environment, name)

    def noting_path(path: Any, **options: Any) -> os.stat_result:
        _note("path", path)
        return stat(path, **options)

    _listen()
    found: Inputs = {}
    token = _found.set(found)
    try:
        with (
            patch.object(type(os.environ), "__getitem__", noting_variable),
            patch.object(os, "stat", noting_path),
        ):
            yield found
    finally:
        _found.reset(token)
        for source in [source for source in found if _was_scratch(source, found[source])]:
            del found[source]
