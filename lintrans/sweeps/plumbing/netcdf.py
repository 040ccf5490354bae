"""Any table as one that netCDF-3 can hold, and back again without loss.

That format has ASCII names, no empty arrays, and no number wider than an int32 or a float64. A
variable that has to change says what it was in its attribute `original`.
"""

import json
import re
from collections.abc import Hashable

import numpy as np
import xarray as xr

from lintrans.sweeps.plumbing.jobs import describe

PLAIN_NAME = re.compile(r"\w[ -.0-~]*(?<! )", re.ASCII)  # printable, and without a slash
UNMARKED = (np.float32, np.float64, np.bool_, np.str_, np.bytes_)  # these come back as they were


def _plain_name(name: Hashable, table: xr.Dataset) -> str:
    is_listed = name in table.coords and name not in table.dims  # with spaces between them
    if isinstance(name, str) and PLAIN_NAME.fullmatch(name) and not (is_listed and " " in name):
        return name
    return "_" + re.sub(r"\W", lambda match: f"u{ord(match[0]):04x}", str(name), flags=re.ASCII)


def _plain_values(values: np.ndarray) -> np.ndarray:
    """As numbers where that is exact, and otherwise as text."""
    if values.size == 0:
        return np.zeros(())
    if values.dtype.kind in "mM":
        return _plain_values(values.astype(np.int64))
    if values.dtype.kind in "iu":
        size = max(int(values.max()), -int(values.min()))
        return values.astype(np.int32 if size < 2**31 else float if size <= 2**53 else str)
    if values.dtype.kind == "O":
        return np.reshape([json.dumps(describe(item)) for item in values.flat], values.shape)
    if values.dtype.type in UNMARKED:
        return values
    return values.astype(np.float32 if values.dtype == np.float16 else str)


def _original_values(plain: np.ndarray, dtype: np.dtype, shape: list[int]) -> np.ndarray:
    if 0 in shape:
        return np.empty(shape, dtype)
    if dtype.kind == "O":
        return np.fromiter(map(json.loads, plain.flat), dtype).reshape(shape)
    return (plain.astype(np.int64) if dtype.kind in "mM" else plain).astype(dtype)


def _usual(values: np.ndarray) -> np.ndarray:
    """What a reader makes of a variable that has no `original`."""
    if values.dtype.kind == "O" and all(isinstance(item, str) for item in values.flat):
        return values.astype(str)
    return values.astype(np.int64) if values.dtype.kind == "i" else values


def _plain_variable(name: Hashable, table: xr.Dataset) -> tuple[Hashable, xr.Variable]:
    variable, plain_name = table.variables[name], _plain_name(name, table)
    values = _usual(variable.values) if variable.dtype.kind == "O" else variable.values
    dims = [_plain_name(dim, table) for dim in variable.dims] if values.size else []
    plain = xr.Variable(dims, _plain_values(values))
    is_renamed = (plain_name, plain.dims) != (name, variable.dims)
    if is_renamed or variable.attrs or _usual(plain.values).dtype != values.dtype:
        original = name, variable.dims, values.dtype.str, values.shape, describe(variable.attrs)
        plain.attrs["original"] = json.dumps(original)
    return plain_name, plain


def _original_variable(name: Hashable, table: xr.Dataset) -> tuple[Hashable, xr.Variable]:
    plain = table.variables[name]
    values = _usual(plain.values)
    if "original" not in plain.attrs:
        return name, xr.Variable(plain.dims, values, plain.attrs)
    name, dims, dtype, shape, attrs = json.loads(plain.attrs["original"])
    name = tuple(name) if isinstance(name, list) else name
    return name, xr.Variable(dims, _original_values(values, np.dtype(dtype), shape), attrs)


def to_plain(table: xr.Dataset) -> xr.Dataset:
    data = dict(_plain_variable(name, table) for name in table.data_vars)
    coords = dict(_plain_variable(name, table) for name in table.coords)
    return xr.Dataset(data, coords, table.attrs)


def from_plain(table: xr.Dataset) -> xr.Dataset:
    data = dict(_original_variable(name, table) for name in table.data_vars)
    coords = dict(_original_variable(name, table) for name in table.coords)
    return xr.Dataset(data, coords, table.attrs)
