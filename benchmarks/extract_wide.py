"""Write real wide features: GPT-2's 3,072 MLP neurons at the last token of each place's name.

    python benchmarks/extract_wide.py ../shared/data/world.csv wide.npy
    python benchmarks/speed.py neurons --neurons wide.npy

Needs PyTorch and Transformers, and downloads GPT-2 (550 MB).
"""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np
import pandas as pd
import torch
from transformers import AutoModel, AutoTokenizer

MODEL, BLOCK, BATCH = "openai-community/gpt2", 3, 128


def neurons(names: list[str]) -> np.ndarray:
    """The (names, 3072) activations in block `BLOCK`, counted from 0, as float16."""
    tokens = AutoTokenizer.from_pretrained(MODEL)(names)["input_ids"]
    model: Any = AutoModel.from_pretrained(MODEL).eval()
    model.h = model.h[: BLOCK + 1]
    seen: list[torch.Tensor] = []
    model.h[BLOCK].mlp.act.register_forward_hook(lambda _, __, output: seen.append(output[:, -1]))
    found = np.empty((len(names), 4 * model.config.n_embd), np.float16)
    lengths = np.array([len(ids) for ids in tokens])
    for length in np.unique(lengths):  # names of one length need no padding
        rows = np.flatnonzero(lengths == length)
        for batch in np.split(rows, range(BATCH, len(rows), BATCH)):
            with torch.inference_mode():
                model(torch.tensor([tokens[row] for row in batch]), use_cache=False)
            found[batch] = seen.pop().numpy()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", help="a CSV file with a column called name")
    parser.add_argument("output", help="the .npy file to write")
    args = parser.parse_args()
    table = pd.read_csv(args.table, dtype=str, keep_default_na=False)
    np.save(args.output, neurons(table["name"].tolist()))


if __name__ == "__main__":
    main()
