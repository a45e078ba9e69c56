"""Feature arrays, tensors and files."""

import itertools
import os
import pickle
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from numpy.testing import assert_array_equal
from scipy import sparse

import two_numbers as tn
from _two_numbers.inputs.features import load_array, open_features, portable
from checks.support import QUICK, Case, optional, sample


def values_of(source, n_rows=120):
    return open_features(source, n_rows).read(slice(None))


class Features(Case):
    def test_narrow_types_give_the_float64_result(self):
        call = sample()
        for dtype in (np.float16, np.float32, np.int8, bool):
            X = (10 * call["X"].clip(0)).astype(dtype)
            self.same(tn.report(**call | {"X": X}), tn.report(**call | {"X": X.astype(float)}))

    def test_tensors_in_memory_and_in_files(self):
        torch, call = optional("torch"), sample()
        X = torch.tensor(call["X"], dtype=torch.float32)
        warnings.simplefilter("ignore", UserWarning)
        by_tensor = torch.quantize_per_tensor(X, 0.1, 0, torch.qint8)
        by_column = torch.quantize_per_channel(
            X, torch.full((5,), 0.1), torch.zeros(5), 1, torch.qint8
        )
        listed = call | {"g": list(torch.tensor(call["g"]))}
        self.same(tn.report(**listed), tn.report(**call))
        pairs = [(X.bfloat16(), X.bfloat16()), (X.clone().requires_grad_(), X), (X.to_sparse(), X)]
        for tensor, values in pairs + [(q, q.dequantize()) for q in (by_tensor, by_column)]:
            expected = tn.report(**call | {"X": values.double().numpy()}, **QUICK)
            torch.save(tensor, "x.pt")
            for source in (tensor, "x.pt"):
                self.same(tn.report(**call | {"X": source}, **QUICK), expected)

    def test_files_never_run_code(self):
        class Trap:
            def __reduce__(self):
                return Path.touch, (Path("ran"),)

        np.save("x.npy", np.array([Trap()] * 120, object))
        Path("y.npy").write_bytes(pickle.dumps(Trap()))
        np.savez("x.npz", np.array([Trap()] * 120, object))
        for path in ("y.npz", "y.safetensors"):
            Path(path).write_bytes(pickle.dumps(Trap()))
        for path in ("x.npy", "y.npy", "x.npz", "y.npz", "y.safetensors"):
            self.refused("never loaded", **sample() | {"X": path})
        self.assertFalse(Path("ran").exists())
        optional("torch").save(Trap(), "x.pt")
        self.refused("never loaded", **sample() | {"X": "x.pt"})
        self.assertFalse(Path("ran").exists())

    def test_bad_features_are_located(self):
        for width, row, value in itertools.product((5, 200), (30, 31), (np.nan, np.inf)):
            call = sample(width=width)
            call["X"][row, 2] = value
            self.refused(f"row {row}, column 2", **call)
        self.refused("compare", **sample() | {"X": np.zeros((120, 3, 4))})

    def test_npz_files(self):
        X = sample()["X"]
        np.savez("plain.npz", X)
        np.savez_compressed("named.npz", data=X)
        sparse.save_npz("sparse.npz", sparse.csc_matrix(X))
        for path in ("plain.npz", "named.npz", "sparse.npz"):
            assert_array_equal(values_of(path), X)
        np.savez("two.npz", first=X, second=X)
        self.refused("2 arrays.*'first', 'second'", **sample() | {"X": "two.npz"})

    def test_safetensors_files(self):
        torch, save = optional("torch"), optional("safetensors.torch").save_file
        X = torch.tensor(10 * sample()["X"])
        for name in ("float64", "float32", "float16", "bfloat16", "int8", "int64", "bool"):
            tensor = X.to(getattr(torch, name))
            save({"layer": tensor}, f"{name}.safetensors", metadata={"format": "pt"})
            assert_array_equal(values_of(f"{name}.safetensors"), tensor.double().numpy())
        save({"first": X, "second": X + 1}, "two.safetensors")
        self.refused("2 arrays", **sample() | {"X": "two.safetensors"})
        Path("cut.safetensors").write_bytes(Path("float32.safetensors").read_bytes()[:-4])
        self.refused("damaged", **sample() | {"X": "cut.safetensors"})

    def test_torch_is_given_its_path_as_text(self):
        torch = optional("torch")
        torch.save(torch.ones(3), "x.pt")
        with mock.patch.object(torch, "load", wraps=torch.load) as load:
            load_array(Path("x.pt"))
        self.assertIsInstance(load.call_args.args[0], str)

    def test_masks_and_nulls_stay_missing(self):
        call = sample()
        X, mask = (10 * call["X"]).astype(int), np.zeros((120, 5), bool)
        mask[31, 2] = True
        masked, nulls = np.ma.array(X, mask=mask), np.where(mask, None, X)
        forms = [masked, masked.astype(np.float32), list(masked), tuple(masked), masked[:, 2]]
        forms += [list(masked[:, 2]), nulls.tolist(), pd.DataFrame(nulls, dtype="Int64")]
        for form in forms:
            self.refused("row 31", **call | {"X": form})
        unmasked = tn.report(**call | {"X": np.ma.array(X, mask=False)})
        self.same(unmasked, tn.report(**call | {"X": X}))
        by_column = dict(zip("abcde", nulls.T.tolist()))
        self.refused("row 31", **call | {"X": optional("polars").DataFrame(by_column)})
        self.refused("row 31", **call | {"X": optional("pyarrow").table(by_column)})

    def test_memory_maps_reach_a_worker_unchanged(self):
        np.save("x.npy", np.random.default_rng(0).normal(size=(120, 120)).astype(np.float32))
        np.save("f.npy", np.asfortranarray(np.load("x.npy")))
        mapped, edited = np.load("x.npy", mmap_mode="r"), np.load("x.npy", mmap_mode="c")
        edited[:, 0] = 7
        frame = pd.DataFrame(edited, copy=False)
        sources = [mapped, mapped.T, np.asarray(mapped).T, mapped[::-1, 3::2], edited, frame]
        sources += [mapped.reshape(60, 240).T[::2], np.load("f.npy", mmap_mode="r").T]
        sources += [list(edited), frame[0], np.ma.array(mapped.T)]
        Parallel(2)(delayed(abs)(0) for _ in range(2))  # workers keep the directory they start in
        Path("elsewhere").mkdir()
        os.chdir("elsewhere")
        np.save("own.npy", edited)
        sources.append("own.npy")
        received = Parallel(2)(delayed(values_of)(portable(source)) for source in sources)
        for source, values in zip(sources, received):
            assert_array_equal(values, values_of(source))
        self.assertTrue(np.shares_memory(portable(mapped.T), mapped))
