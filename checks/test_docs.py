"""The examples and the manual."""

import doctest
import os
import re
from pathlib import Path
from unittest import mock

import numpy as np

import examples
import two_numbers as tn
from _two_numbers.base.records import keyed_values, read_result
from _two_numbers.inputs import columns as inputs
from checks.base.test_records import declared_fields, parts_in
from checks.support import HERE, Case, every_kind, optional, reference


class Documentation(Case):
    def setUp(self):
        super().setUp()
        Path("docs").symlink_to(HERE / "docs")

    def test_examples_find_their_known_answers(self):
        for make in examples.EXAMPLES:
            for name, (known, found) in make().answers.items():
                self.assertAlmostEqual(found, known, delta=0.03, msg=f"{make.__name__}: {name}")

    def test_docstring_examples(self):
        failed, attempted = np.add(doctest.testmod(tn), doctest.testmod(inputs))
        self.assertTrue(attempted and not failed)

    def test_the_manuals_python(self):
        optional("matplotlib")
        for page in (HERE / "README.md", *sorted((HERE / "docs").glob("*.md"))):
            code = "\n".join(re.findall(r"```pycon\n(.*?)```", page.read_text("utf-8"), re.S))
            code = re.sub(r"\n\n(?=[^>\n])", "\n<BLANKLINE>\n", code)
            test = doctest.DocTestParser().get_doctest(code, {}, page.name, None, 0)
            self.assertFalse(doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed)

    def check_commands(self, pages):
        """Each `$ two-numbers` line runs, and prints the lines under it."""
        manual = "".join(page.read_text("utf-8") for page in pages).replace("\\\n", "")
        shown = re.findall(r"^\$ two-numbers (.*)\n((?:(?!\$ |```).*\n)*)", manual, re.M)
        self.assertTrue(shown)
        for line, expected in shown:
            status, out, err = self.command(line)
            self.assertEqual(status, 0, err)
            missing = set(expected.splitlines()) - {"...", ""} - set(out.splitlines())
            self.assertFalse(missing, line)

    def test_the_readmes_command_needs_only_the_clone(self):
        self.check_commands([HERE / "README.md"])

    def test_the_manuals_commands(self):
        for path in reference("data").iterdir():
            Path(path.name).symlink_to(path)
        optional("matplotlib")
        self.check_commands(HERE.glob("docs/*.md"))

    def test_the_manual_names_every_key_and_every_folder_of_the_code(self):
        page = (HERE / "docs" / "keys.md").read_text("utf-8")
        parts = [part for R in every_kind().values() for part in parts_in(read_result(R))]
        produced = {key for part in parts for key, _ in keyed_values(part)}
        for key in produced | {field.name for field in declared_fields()}:
            self.assertIn(f"`{key}`", page)
        page = (HERE / "docs" / "code.md").read_text("utf-8")
        for path in (HERE / "_two_numbers").rglob("__init__.py"):
            self.assertIn(f"{path.parent.name}/", page)

    def test_the_reference_names_every_flag(self):
        page = (HERE / "docs" / "reference.md").read_text("utf-8")
        for command in ("", "scan", "judge"):
            for flag in set(re.findall(r"--[a-z-]+", tn._parser(command).format_help())):
                self.assertIn(flag, page)

    def test_the_notebook_runs_and_shows_tables_and_figures(self):
        optional("matplotlib"), optional("ipykernel")
        notebook = optional("nbformat").read(HERE / "docs" / "tour.ipynb", 4)
        environment = {
            "PYTHONPATH": str(HERE),
            "MPLBACKEND": "module://matplotlib_inline.backend_inline",
        }
        with mock.patch.dict(os.environ, environment):
            optional("nbclient").execute(notebook)
        kinds = [
            kind
            for cell in notebook.cells
            for out in cell.get("outputs", [])
            for kind in out.get("data", [])
        ]
        self.assertEqual((kinds.count("text/html"), kinds.count("image/png")), (3, 2))
