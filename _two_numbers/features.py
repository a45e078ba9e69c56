"""Feature arrays, tensors and files, read in blocks."""

from __future__ import annotations

import importlib
import os
import sys
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from _two_numbers import arrays
from _two_numbers.arrays import ALL, Floats, Ints, Mask, blocks
from _two_numbers.errors import InputError, optional, require
from _two_numbers.inputs import as_dense, as_finite, as_frame, is_tensor

# ---- Features ------------------------------------------------------------------------------------

ARRAY_SUFFIXES = (".npy", ".npz", ".pt", ".pth")


def load_array(path: Path) -> Any:
    """Open an array file without reading it whole, and without running code from it."""
    require(path.is_file(), f"no such file: {path}")
    suffix = path.suffix.lower()
    require(suffix in ARRAY_SUFFIXES, f"{path}: features must be .npy, .pt or sparse .npz")
    torch = optional("torch", "reading .pt files") if suffix in (".pt", ".pth") else None
    try:
        if suffix == ".npz":
            return importlib.import_module("scipy.sparse").load_npz(path)
        if torch is None:
            return np.lib.format.open_memmap(path, mode="r")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            mapped = zipfile.is_zipfile(path)
            loaded = torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except Exception as error:  # each loader has its own errors for a damaged or pickled file
        raise InputError(
            f"{path} is damaged, or is not one array (an .npz must be a sparse matrix); pickled "
            "objects are never loaded"
        ) from error
    if isinstance(loaded, dict) and len(loaded) == 1:
        (loaded,) = loaded.values()
    require(is_tensor(loaded), f"{path} holds a {type(loaded).__name__}; save a single tensor")
    return loaded


@dataclass(frozen=True)
class Stored:
    """Features in a file, as sent to a worker: a slice along one axis, and the rows to keep."""

    path: Path
    index: tuple[Any, ...] = ()
    keep: Mask | None = None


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

    def read(self, positions: Any, columns: slice = ALL) -> Floats:
        rows = self.rows[positions]
        if isinstance(self.data, pd.DataFrame):
            raw = self.data.iloc[rows, columns].to_numpy(float, na_value=np.nan)
        else:
            raw = as_dense((self.data if columns == ALL else self.data[:, columns])[rows])
        block = np.subtract(
            np.asarray(np.ma.filled(raw, np.nan)), self.shift[columns], dtype=float, order="C"
        )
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
        for positions, block in replace(self, shift=np.zeros(self.width), scale=None).scan():
            for row, column in np.argwhere(~np.isfinite(block))[:1]:
                place = f"row {self.rows[positions[row]]}, column {column} (counting from 0)"
                raise InputError(f"the features are missing or infinite in {place}")
        raise InputError("the features are too large to square; rescale them")


def _indexable(data: Any) -> Any:
    """Features in a form whose rows can be taken a block at a time."""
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
    if isinstance(data, list):
        require(len({np.shape(row) for row in data}) == 1, "the rows of `X` differ in length")
        data = np.asarray(as_dense(data))
    if isinstance(data, np.ndarray) and (data.dtype.kind in "biuf" or data.ndim > 2):
        return data.astype(float) if np.ma.isMaskedArray(data) else data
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
        require(not isinstance(X, Mapping), "`X` holds several candidates; pass it to compare()")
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
