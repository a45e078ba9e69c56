"""The examples and the manual."""

import doctest
import os
import re
from pathlib import Path
from unittest import mock

import numpy as np

import examples
import two_numbers as tn
from _two_numbers import inputs
from checks.support import HERE, Case, optional, reference


class Documentation(Case):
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

    def test_the_manuals_commands(self):
        """Each `$ two-numbers` line runs on the reference data, and prints the lines under it."""
        for path in reference("data").iterdir():
            Path(path.name).symlink_to(path)
        optional("matplotlib")
        manual = "".join(
            page.read_text("utf-8") for page in (HERE / "README.md", *HERE.glob("docs/*.md"))
        )
        shown = re.findall(
            r"^\$ two-numbers (.*)\n((?:(?!\$ |```).*\n)*)", manual.replace("\\\n", ""), re.M
        )
        self.assertTrue(shown)
        for line, expected in shown:
            status, out, err = self.command(line)
            self.assertEqual(status, 0, err)
            self.assertLessEqual(
                set(expected.splitlines()) - {"...", ""}, set(out.splitlines()), line
            )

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
