"""The memory check, under each kind of cap."""

import subprocess
import sys
import unittest
from pathlib import Path
from unittest import mock

import two_numbers as tn
from _two_numbers.base import memory as limits
from checks.support import HERE, Case

on_linux = unittest.skipUnless(sys.platform == "linux", "only Linux enforces these caps")


class Limits(Case):
    def test_more_than_is_free_is_refused(self):
        limits.require_memory(1e8, "the draws", "ask for fewer")
        message = r"^the draws would need 1,000,000.0 GB of memory, and .+; ask for fewer$"
        with self.assertRaisesRegex(tn.InputError, message):
            limits.require_memory(1e15, "the draws", "ask for fewer")

    def test_small_work_asks_the_system_nothing(self):
        with mock.patch.dict(sys.modules, psutil=None):
            limits.require_memory(1e6, "", "")

    @on_linux
    def test_ulimit(self):
        script = (
            "from _two_numbers.base.memory import require_memory\n"
            "require_memory(1e8, 'little', ''); require_memory(5e8, 'much', '')"
        )
        for flag in ("-v", "-d"):
            line = ["sh", "-c", f'ulimit {flag} 400000 && exec "$0" -c "$1"', sys.executable]
            run = subprocess.run([*line, script], cwd=HERE, capture_output=True, text=True)
            self.assertRegex(run.stderr, f"much would need 500 MB .* left under ulimit {flag}")

    @on_linux
    def test_cgroups(self):
        """A cap of 500 MB with 400 in use, of which 200 are cached files, leaves 300."""
        first = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
        second = ("memory.max", "memory.current", "inactive_file")
        layouts = {
            "version 2, on a parent": ("0::/job/step", "job", second),
            "version 2, in a container": ("0::/", "", second),
            "version 1": ("5:cpu:/\n4:memory:/job", "memory/job", first),
            "version 1, in a container": ("4:memory:/docker/1f", "memory", first),
        }
        for name, (membership, capped, (cap, usage, cached)) in layouts.items():
            root = Path(name)
            files = {
                "own": membership,
                "job/step/memory.max": "max",
                Path(capped, cap): "500000000\n",
                Path(capped, usage): "400000000\n",
                Path(capped, "memory.stat"): f"anon 200000000\n{cached} 200000000\n",
            }
            for file, text in files.items():
                (root / file).parent.mkdir(parents=True, exist_ok=True)
                (root / file).write_text(text)
            with mock.patch.multiple(limits, _MEMBERSHIPS=root / "own", _CGROUPS=root):
                limits.require_memory(2.9e8, name, "")
                with self.assertRaisesRegex(tn.InputError, "300 MB is left under the memory cap"):
                    limits.require_memory(3.1e8, name, "")
