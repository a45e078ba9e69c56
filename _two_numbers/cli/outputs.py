"""What the command prints, and its output files."""

import argparse
import io
import os
import sys
import warnings
from pathlib import Path

from _two_numbers.base.errors import left_out, one_line, optional, require
from _two_numbers.base.result import Result
from _two_numbers.cli.arguments import feature_files, given_flags
from _two_numbers.render.formats import write


def check_outputs(args: argparse.Namespace) -> None:
    """Refuse, before the long work, a path that cannot be written or must not be."""
    require(not (args.format and args.json == "-"), "--json - and --format both print; choose one")
    if args.plot:
        require(args.plot.lower().endswith((".png", ".svg", ".pdf")), "--plot takes png, svg, pdf")
        optional("matplotlib", "--plot")
    outputs = [path for path in (args.json, args.plot) if path not in (None, "-")]
    inputs = [*given_flags(args, "file", "judge_file", "headline").values(), *feature_files(args)]
    require(len(set(map(os.path.realpath, outputs))) == len(outputs), "two outputs share a path")
    files = [0 if name == "-" else name for name in inputs]  # 0 is standard input, and 1 output
    for name in outputs:
        path = Path(os.path.realpath(name))
        require(path.parent.is_dir(), f"cannot write {name}: there is no folder {path.parent}")
        require(os.access(path.parent, os.W_OK), f"cannot write {name}: its folder is read-only")
        writable = not os.path.lexists(path) or (path.is_file() and os.access(path, os.W_OK))
        require(writable and not name.endswith(os.sep), f"cannot write a file at {name}")
        for file in (*files, 1) if path.exists() else ():
            role = "where the text goes" if file == 1 else "one of the inputs"
            same = os.path.exists(file) and os.path.samestat(path.stat(), os.stat(file))
            require(not same, f"{name} is {role}; write somewhere else")


def _write_whole(path: Path, content: bytes) -> None:
    path = path.resolve()
    draft = path.with_name(f".two-numbers-{os.getpid()}.tmp")
    try:
        draft.write_bytes(content)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _picture(result: Result, path: str, notes: list[str]) -> bytes:
    from matplotlib.figure import Figure

    from _two_numbers.render.figures import draw_report

    content = io.BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        draw_report(result, None, Figure).figure.savefig(content, format=path[-3:].lower(), dpi=300)
    notes += [f"in the figure: {warning.message}" for warning in caught[:1]]  # such as no glyph
    return content.getvalue()


def write_outputs(args: argparse.Namespace, result: Result, as_json: str, notes: list[str]) -> None:
    """Write the files, once all of them are made, and print the notes and the report."""
    contents = {args.plot: _picture(result, args.plot, notes)} if args.plot else {}
    if args.json not in (None, "-"):
        contents[args.json] = (as_json + "\n").encode()
    for path, content in contents.items():
        _write_whole(Path(path), content)
    if args.format not in (None, "text"):  # the text would have said these
        notes += result.notes or []
        notes += [left_out(result.dropped_rows)] if result.dropped_rows else []
    for note in dict.fromkeys(notes):
        print(f"note: {one_line(note)}", file=sys.stderr)
    print(as_json if args.json == "-" else write(result, args.format or "text"), flush=True)
