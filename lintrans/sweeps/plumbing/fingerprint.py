"""A digest of what an object does, so that edited code never meets a result of its old self.

It follows a function's bytecode, defaults, closure and the globals it reads; a class's bases and
attributes; and an instance's state. It stops at the standard library and the large numerical
libraries, which count by name and version. What it cannot see is left to `replay`.
"""

import ast
import copyreg
import dis
import hashlib
import importlib
import inspect
import io
import itertools
import os
import sys
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, lru_cache, partial
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

LIBRARIES = {
    *sys.stdlib_module_names,
    *("joblib", "llvmlite", "matplotlib", "numba", "numpy", "pandas", "scipy", "sklearn"),
    *("torch", "torchvision", "tqdm", "transformers", "typing_extensions", "xarray"),
} - {"__main__"}
# The parts of lintrans that every run's numbers rest on. They count by their source.
ENGINE = (
    *("_checks", "_copying", "_jit", "_progress", "_random", "architecture", "draws", "evaluation"),
    *("fused", "gradients", "models", "optimizers", "problems", "prompts", "training"),
    *("transformer", "sweeps.plumbing.isolation", "sweeps.plumbing.jobs"),
)
GLOBALS, ATTRIBUTES = ("LOAD_GLOBAL", "LOAD_NAME"), ("LOAD_ATTR", "LOAD_METHOD")
IMPORTERS = ("import_module", "__import__")
BOOKKEEPING = {"_abc_impl", "_is_protocol", "_is_runtime_protocol"}
ATOMS = (type(None), type(...), type(NotImplemented), bool, int, float, complex, str, bytes, range)
LARGE_FILE = 2**20  # bytes; these are hashed again only if their size or times change
Hook = Callable[[torch.Tensor], Any]
Named = list[tuple[str, Any]]


class _WithoutProse(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node


@cache
def engine_digest() -> str:
    """Blind to comments, docstrings and layout."""
    digest = hashlib.sha256()
    for part in ENGINE:
        base = Path(__file__).parents[2].joinpath(*part.split("."))
        for path in sorted(base.rglob("*.py")) if base.is_dir() else [base.with_suffix(".py")]:
            digest.update(ast.dump(_WithoutProse().visit(ast.parse(path.read_bytes()))).encode())
    return digest.hexdigest()


def _hash_file(path: str, *version: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


_hash_large_file = cache(_hash_file)


def file_digest(path: str) -> str | None:
    if not os.path.isfile(path):  # reading a pipe or a device would empty it, or never end
        return None
    status = os.stat(path)
    hash_file = _hash_large_file if status.st_size > LARGE_FILE else _hash_file
    return hash_file(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _shadows_standard_library(package: str) -> bool:
    """A user's own `sched.py`, say."""
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    if package not in sys.stdlib_module_names or not file.endswith(".py"):
        return False
    return not _in_standard_library(file)


@cache
def _in_standard_library(file: str) -> bool:
    home = Path(sysconfig.get_path("stdlib")).resolve().parent  # of lib-dynload and zips too
    return Path(file).resolve().is_relative_to(home)


def library_version(module: str | None) -> str | None:
    """None for a module whose contents must be followed."""
    package, _, rest = (module or "").partition(".")
    if package == "lintrans" and f"{rest}.".startswith(tuple(f"{part}." for part in ENGINE)):
        return engine_digest()
    if package in LIBRARIES and not _shadows_standard_library(package):
        return str(getattr(sys.modules.get(package), "__version__", ""))
    return None


@lru_cache(maxsize=4096)
def _instructions(code: CodeType) -> list[tuple[str, Any]]:
    """With those of inner functions. No instruction loads a function's docstring."""
    found = []
    for step in dis.get_instructions(code):
        value = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        found += _instructions(value) if isinstance(value, CodeType) else []
        found.append((step.opname, value))
    return found


def _without_step_hook(value: Any) -> Any:
    """PyTorch wraps an optimizer class's `step` when the first instance is made."""
    while isinstance(value, FunctionType) and "profile_hook_step" in value.__code__.co_qualname:
        value = value.__wrapped__  # type: ignore[attr-defined]
    return value


def hooks_of(weight: torch.Tensor) -> tuple[list[Hook], list[Hook]]:
    """Those on its gradient, and those that run once the gradient has been accumulated."""
    before, after = weight._backward_hooks or {}, weight._post_accumulate_grad_hooks or {}
    return [*before.values()], [*after.values()]


def _is_bookkeeping(name: str, value: Any) -> bool:
    is_dunder_data = name.startswith("__") and not callable(getattr(value, "__func__", value))
    return is_dunder_data or name in BOOKKEEPING or inspect.isdatadescriptor(value)


def _is_derived(kind: type, name: str) -> bool:
    """A library's cached property follows from the rest. The user's own may be overwritten."""
    found = inspect.getattr_static(kind, name, None)
    home = getattr(found.func, "__module__", "") if isinstance(found, cached_property) else ""
    return home.partition(".")[0] in (*LIBRARIES, "lintrans")


class Fingerprint:
    """`digest` identifies the value. `modules` names the modules whose code it follows, and
    `imported` those that the code imports as it runs."""

    def __init__(self, value: Any) -> None:
        self._hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}  # holds the objects, so that ids stay unique
        self._memory: dict[int, int] = {}
        self.modules: set[str] = set()
        self.imported: set[str] = set()
        self._visit(value)
        self.digest = self._hash.hexdigest()

    def _write(self, *atoms: Any) -> None:
        self._hash.update(repr(atoms).encode())

    def _visit(self, value: Any) -> None:
        kind = type(value)
        if kind in ATOMS or isinstance(value, torch.dtype | torch.device | np.dtype):
            self._write(value)
        elif kind is tuple:  # equal tuples may or may not be one object, so they are not tracked
            self._write("tuple", len(value))
            for item in value:
                self._visit(item)
        elif kind in (set, frozenset):
            self._write("set", sorted(Fingerprint(item).digest for item in value))
        elif isinstance(value, CodeType):
            self._visit((value.co_varnames, value.co_exceptiontable, *_instructions(value)))
        elif id(value) in self._seen:
            self._write("again", self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value
            self._write(kind.__name__)
            self._visit(self._parts(value))

    def _parts(self, value: Any) -> Any:
        if type(value) is list:
            return tuple(value)
        if type(value) in (dict, MappingProxyType):
            return tuple(value.items())
        if isinstance(value, torch.Tensor):
            flat = value.detach().cpu().to_dense().reshape(-1).contiguous()
            self._hash.update(flat.view(torch.uint8).numpy().data)
            address = value.untyped_storage().data_ptr() if value.layout == torch.strided else 0
            memory = self._memory.setdefault(address, len(self._memory))  # tied weights share it
            held = vars(value), hooks_of(value)
            return tuple(value.shape), value.dtype, value.requires_grad, memory, held
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._hash.update(value.tobytes())
            return value.shape, value.dtype
        if isinstance(value, ModuleType):
            return self._module(value, [name for name in vars(value) if name[:2] != "__"], set())
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, MethodType):
            return _without_step_hook(value.__func__), value.__self__
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, cached_property):
            return value.func
        if isinstance(value, staticmethod | classmethod):
            return value.__func__
        if isinstance(value, partial):  # even if it bears a `__wrapped__`, its arguments count
            vars(value)  # its pickled state differs until it has been given a dict
        elif library_version(type(value).__module__) is not None:
            with suppress(AttributeError, KeyError):  # a cache or compiler around a function
                return value.__dict__["__wrapped__"]
        return self._instance(value)

    def _follows(self, module: str | None) -> bool:
        if follows := library_version(module) is None:
            self.modules.add(module or "")
        return follows

    def _module(self, module: ModuleType, names: list[str], whole: set[str], *within: Any) -> Any:
        """Only the attributes that the code at hand mentions."""
        if module in within or not self._follows(module.__name__):
            return module.__name__, library_version(module.__name__)
        found = [(name, vars(module)[name]) for name in names if name in vars(module)]
        return self._used(found, names, whole, *within, module)

    def _used(self, found: Named, names: list[str], whole: set[str], *within: Any) -> Named:
        """Each value, but of a module only `names`, unless it is wanted `whole`."""
        return [
            (name, self._module(item, names, whole, *within))
            if inspect.ismodule(item) and name not in whole
            else (name, item)
            for name, item in found
        ]

    def _function(self, function: FunctionType) -> Any:
        home = function.__globals__.get("__name__")
        read: Named = []
        for name, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with suppress(ValueError):  # not yet filled
                read.append((name, cell.cell_contents))
        if not self._follows(home):
            inner = getattr(function, "__wrapped__", read)
            return home, library_version(home), function.__code__.co_qualname, inner

        instructions = _instructions(function.__code__)
        pairs = list(itertools.pairwise(step for step in instructions if step[0] != "PUSH_NULL"))

        def names_in(*operations: str) -> list[str]:
            return sorted({name for operation, name in instructions if operation in operations})

        scope = function.__globals__
        read += [(name, scope[name]) for name in names_in(*GLOBALS) if name in scope]
        called_with = [(a, b) for (_, a), (op, b) in pairs if op == "LOAD_CONST" and type(b) is str]
        by_name = [name for called, name in called_with if called in IMPORTERS]
        for name in (*names_in("IMPORT_NAME"), *by_name):
            modules = self._import(name, scope.get("__package__"), names_in("IMPORT_FROM"))
            read += [(name, module) for module in modules]
        attributes = sorted({*names_in(*ATTRIBUTES, "IMPORT_FROM"), *(b for _, b in called_with)})
        # Of a module that is handed on, as in getattr(config, name), any part may be read.
        handed_on = {
            name
            for (operation, name), (following, attribute) in pairs
            if operation.startswith((*GLOBALS, "LOAD_DEREF", "LOAD_FAST", "LOAD_ATTR"))
            and (following not in ATTRIBUTES or attribute == "__dict__")
        }
        used = self._used(read, attributes, handed_on)
        used += [item for item in vars(function).items() if not item[0].startswith("__")]
        return function.__code__, function.__defaults__, function.__kwdefaults__, tuple(used)

    def _import(self, name: str, package: str | None, members: list[str]) -> list[ModuleType]:
        """The modules that an import statement inside a function may mean."""
        modules = []
        for candidate in (name, f"{package}.{name}".rstrip(".")):
            if library_version(candidate) is None:
                with suppress(ImportError, ValueError):
                    importlib.__import__(candidate, fromlist=members)  # these may be submodules
                    modules.append(sys.modules[candidate])
                    self.imported.update(itertools.accumulate(candidate.split("."), "{}.{}".format))
        return modules

    def _class(self, cls: type) -> Any:
        if not self._follows(cls.__module__):
            return cls.__module__, library_version(cls.__module__), cls.__qualname__
        inherited = [_without_step_hook(vars(base).get("step")) for base in cls.__mro__[1:]]
        attributes = []
        for name, raw in sorted(vars(cls).items()):
            value = _without_step_hook(raw)
            if name == "step" and any(value is step for step in inherited):
                continue  # copied down by the hook
            if isinstance(value, property) or not _is_bookkeeping(name, value):
                attributes.append((name, value))
        return cls.__qualname__, cls.__bases__, tuple(attributes)

    def _instance(self, value: Any) -> Any:
        kind = type(value)
        if kind.__module__ in ("_thread", "_contextvars"):
            return kind.__name__  # locks do not shape a result
        if isinstance(value, io.IOBase) and kind not in (io.StringIO, io.BytesIO):
            is_read = not value.closed and value.readable() and hasattr(value, "name")
            return file_digest(str(value.name)) if is_read else None  # type: ignore[attr-defined]
        try:
            registered = copyreg.dispatch_table.get(kind)  # patterns and ufuncs, among others
            recipe = registered(value) if registered else value.__reduce_ex__(4)
        except Exception as error:
            raise TypeError(
                f"store cannot tell when a {kind.__qualname__} inside the problem, optimizer, "
                f"schedule or measure has changed, because it cannot be pickled ({error})"
            ) from None
        if isinstance(recipe, str):
            return getattr(value, "__module__", None), recipe
        build, arguments, state, items, pairs = (*recipe, None, None, None)[:5]
        if type(state) is dict:
            state = tuple(item for item in state.items() if not _is_derived(kind, str(item[0])))
        return kind, build, arguments, state or None, tuple(items or ()), tuple(pairs or ())
