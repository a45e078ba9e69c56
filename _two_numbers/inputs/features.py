"""Feature arrays, tensors and files, read in blocks."""

from __future__ import annotations

import importlib
import json
import mmap
import os
import sys
import warnings
import zipfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers.base import arrays
from _two_numbers.base.arrays import ALL, Floats, Ints, Mask, blocks, column_dots
from _two_numbers.base.errors import InputError, listing, optional, require
from _two_numbers.base.memory import require_memory
from _two_numbers.inputs.columns import (
    as_dense,
    as_finite,
    as_frame,
    is_mapping,
    is_tensor,
    stacked_lists,
)

# ---- Files ---------------------------------------------------------------------------------------

_SAFETENSORS_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2", "BOOL": "?"} | {
    f"{kind}{bits}": f"<{kind.lower()}{bits // 8}" for kind in "IU" for bits in (8, 16, 32, 64)
}
_MAPPED_INSTEAD = "save it as .npy, which is read in blocks"


def _only(names: Collection[str], path: Path) -> str:
    require(len(names) == 1, f"{path} holds {len(names)} arrays ({listing(names)}); save just one")
    return next(iter(names))


def _load_npy(path: Path) -> Any:
    return np.lib.format.open_memmap(path, mode="r")


def _load_npz(path: Path) -> Any:
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    require_memory(size, f"reading {path}", _MAPPED_INSTEAD)
    with np.load(path, allow_pickle=False) as archive:
        if {"format", "shape", "data"} <= set(archive):
            return importlib.import_module("scipy.sparse").load_npz(path)
        return archive[_only(archive.files, path)]


def _load_safetensors(path: Path) -> Any:
    """The file is the length of a JSON header, that header, and then the values row by row."""
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(min(length, path.stat().st_size)))
    header.pop("__metadata__", None)
    entry = header[_only(header, path)]
    kind, offset = entry["dtype"], 8 + length + entry["data_offsets"][0]
    require(kind in _SAFETENSORS_TYPES, f"{path} holds {kind} values; save them as float16")
    values = np.memmap(path, _SAFETENSORS_TYPES[kind], "r", offset, tuple(entry["shape"]))
    if kind != "BF16":
        return values
    require_memory(4 * values.size, f"reading {path}", _MAPPED_INSTEAD)
    return np.left_shift(values, 16, dtype=np.uint32).view(np.float32)  # its upper half


def _load_torch(path: Path) -> Any:
    torch, mapped = optional("torch", "reading .pt files"), zipfile.is_zipfile(path)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # PyTorch 2.1 maps only a path that is a str.
        loaded = torch.load(str(path), map_location="cpu", weights_only=True, mmap=mapped)
    if isinstance(loaded, dict) and len(loaded) == 1:
        (loaded,) = loaded.values()
    require(is_tensor(loaded), f"{path} holds a {type(loaded).__name__}; save a single tensor")
    return loaded


_LOADERS = {
    ".npy": _load_npy,
    ".npz": _load_npz,
    ".pt": _load_torch,
    ".pth": _load_torch,
    ".safetensors": _load_safetensors,
}
ARRAY_SUFFIXES = tuple(_LOADERS)


def load_array(path: Path) -> Any:
    """Open an array file, mapped if its format allows, and without running code from it."""
    require(path.is_file(), f"no such file: {path}")
    suffix = path.suffix.lower()
    require(suffix in _LOADERS, f"{path}: features must be .npy, .npz, .pt or .safetensors")
    try:
        return _LOADERS[suffix](path)
    except (InputError, ImportError):
        raise
    except Exception as error:  # each loader has its own errors for a damaged or pickled file
        raise InputError(
            f"{path} is damaged, or is not one array; pickled objects are never loaded"
        ) from error


@dataclass(frozen=True)
class Stored:
    """Features in a file, as sent to a worker: a slice along one axis, and the rows to keep."""

    path: Path
    index: tuple[Any, ...] = ()
    keep: Mask | None = None


def _is_mapped(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def portable(source: Any) -> Any:
    """The same candidate, in a form that reaches a worker process unchanged.

    A worker may have another working directory. And joblib sends a memory map by the name of its
    file, which loses edits and can scramble a view, so it must not learn that an array is mapped.
    """
    if isinstance(source, (str, os.PathLike)):
        source = Stored(Path(source))
    if isinstance(source, Stored):
        return replace(source, path=source.path.absolute())
    if type(source) in (np.ndarray, np.memmap) and _is_mapped(source):
        return np.asarray(source.data)  # the same memory, behind a buffer; sent by value
    if isinstance(source, (list, tuple)):
        return [portable(row) if isinstance(row, np.ndarray) else row for row in source]
    parts = []
    if isinstance(source, pd.Series):
        parts = [source.values]
    elif isinstance(source, pd.DataFrame):
        parts = [column.values for _, column in source.items()]
    elif hasattr(source, "tocsr"):
        parts = list(vars(source).values())
    return source.copy() if any(map(_is_mapped, parts)) else source


# ---- Reading in blocks ---------------------------------------------------------------------------


@dataclass(frozen=True)
class Features:
    """Rows of a feature matrix, read a block at a time as (data - shift) * scale in float64."""

    data: Any
    rows: Ints
    shift: Floats
    scale: Floats | None = None

    @property
    def width(self) -> int:
        return len(self.shift)

    @property
    def scales(self) -> Floats:
        return np.ones(self.width) if self.scale is None else self.scale

    @property
    def is_sparse(self) -> bool:
        return hasattr(self.data, "tocsr")

    def read(self, positions: Any, columns: slice = ALL) -> Floats:
        rows = self.rows[positions]
        if isinstance(self.data, pd.DataFrame):
            raw = self.data.iloc[rows, columns].to_numpy(float, na_value=np.nan)
        else:
            raw = as_dense((self.data if columns == ALL else self.data[:, columns])[rows])
        if np.ma.isMaskedArray(raw):
            raw = np.ma.filled(raw.astype(float), np.nan)
        block = np.asarray(raw).astype(float, order="C", copy=not raw.flags.writeable)
        block -= self.shift[columns]
        if self.scale is not None:
            block *= self.scale[columns]
        return block

    def scan(self, positions: Ints | None = None, size: int = 0) -> Iterator[tuple[Ints, Floats]]:
        """Yield (positions, their features), in blocks that by default fit the CPU's cache."""
        positions = np.arange(len(self.rows)) if positions is None else positions
        for part in blocks(len(positions), size or arrays.BLOCK // 16 // self.width):
            yield positions[part], self.read(positions[part])

    def check(self, result: Floats) -> None:
        """Name the bad row when a result is not finite: cheaper than checking every block."""
        if np.isfinite(result).all():
            return
        for positions, block in Features(self.data, self.rows, np.zeros(self.width)).scan():
            for row, column in np.argwhere(~np.isfinite(block))[:1]:
                place = f"row {self.rows[positions[row]]}, column {column} (counting from 0)"
                raise InputError(f"the features are missing or infinite in {place}")
        raise InputError("the features are too large to square; rescale them")

    def sample(self, size: int = 32) -> Floats:
        sample = self.read(np.arange(0, len(self.rows), max(1, len(self.rows) // size)))
        self.check(sample)
        return sample

    def centred(self) -> Features:
        """Shifted near the mean, so that an offset costs no digits. A constant becomes zero."""
        sample = self.sample()
        shift = sample[0] + (sample - sample[0]).mean(0)
        if self.is_sparse:  # a column with zeros in it has no offset to speak of
            shift = np.where(sample.all(0), shift, 0)
        return replace(self, shift=shift)

    def standardized(self) -> Features:
        variance = self.column_squares() / len(self.rows)
        return replace(self, scale=1 / np.sqrt(np.where(variance > 0, variance, np.inf)))

    def sparse(self) -> Any:
        """Sparse data as one sparse matrix of float64, shifted and scaled like any block."""
        sparse = importlib.import_module("scipy.sparse")
        matrix = sparse.csr_matrix(self.data[self.rows], dtype=float)
        if self.shift.any():
            ones = sparse.csr_matrix(np.ones((len(self.rows), 1)))
            matrix = matrix - ones @ sparse.csr_matrix(self.shift)
        return matrix if self.scale is None else matrix @ sparse.diags(self.scale)

    def column_squares(self) -> Floats:
        """Each column's sum of squares about its mean."""
        moments = np.zeros((2, self.width))
        if self.is_sparse:
            matrix = self.sparse()
            moments += np.vstack([matrix.sum(0), matrix.multiply(matrix).sum(0)])
        else:
            for _, block in self.scan():
                moments += block.sum(0), column_dots(block, block)
        self.check(moments)
        return np.maximum(moments[1] - moments[0] ** 2 / len(self.rows), 0)


def _indexable(data: Any) -> Any:
    """Features in a form whose rows can be taken a block at a time."""
    data = stacked_lists(data)
    if is_tensor(data):
        require(not data.is_complex(), "the features must be real numbers")
        data, torch = data.detach(), sys.modules["torch"]
        if data.layout != torch.strided and data.ndim == 2:
            data = data.cpu().to_sparse_coo().coalesce()
            entries = (as_dense(data.values()), tuple(as_dense(data.indices())))
            return importlib.import_module("scipy.sparse").csr_matrix(entries, tuple(data.shape))
        by_channel = data.is_quantized and data.qscheme() != torch.per_tensor_affine
        return data.dequantize() if by_channel else data
    if hasattr(data, "tocsr"):
        return data.tocsr()
    if isinstance(data, (list, tuple)):
        require(len({np.shape(row) for row in data}) == 1, "the rows of `X` differ in length")
        masked = any(map(np.ma.isMaskedArray, data))
        data = np.ma.stack(data) if masked else np.asarray(as_dense(data))
    if isinstance(data, np.ndarray) and (data.dtype.kind in "biuf" or data.ndim > 2):
        return data
    frame = as_frame(data, "X")
    return frame if all(t.kind in "biuf" for t in frame.dtypes) else as_finite(frame, "feature")


def open_features(X: Any, n_rows: int) -> Features:
    source = Stored(Path(X)) if isinstance(X, (str, os.PathLike)) else X
    name, keep = "`X`", None
    if isinstance(source, Stored):
        name, keep = str(source.path), source.keep
        data = _indexable(load_array(source.path))
        data = data[source.index] if source.index else data
    else:
        require(not is_mapping(X), "`X` holds several candidates; pass it to compare()")
        data = _indexable(X)
    data = data[:, None] if data.ndim == 1 else data
    require(
        data.ndim == 2 and data.shape[1],
        f"{name} has shape {tuple(data.shape)}, not (rows, features); pass its layers or heads "
        "to compare(), or name their axis with --compare-axis",
    )
    keep = np.ones(n_rows, bool) if keep is None else keep
    require(data.shape[0] == len(keep), f"{name} has {data.shape[0]:,} rows, not {len(keep):,}")
    return Features(data, np.flatnonzero(keep), np.zeros(data.shape[1]))
