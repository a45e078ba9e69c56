"""Feature arrays, tensors and files."""

import itertools
import pickle
import warnings
from pathlib import Path

import numpy as np

import two_numbers as tn
from checks.support import QUICK, Case, optional, sample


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
        for path in ("x.npy", "y.npy"):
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
