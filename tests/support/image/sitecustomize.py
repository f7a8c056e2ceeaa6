"""Makes a process that has this folder on PYTHONPATH like one in the templates' image.

It can import only what the image installs, it has credentials, and it stays on this machine.
"""

import os
import runpy
import sys
from importlib.machinery import PathFinder
from pathlib import Path

_ABSENT = set(os.environ["UNCREW_TEST_ABSENT_MODULES"].split())


class _ImageFinder(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        return None if name in _ABSENT else super().find_spec(name, path, target)


sys.meta_path[sys.meta_path.index(PathFinder)] = _ImageFinder
runpy.run_path(str(Path(__file__).parents[1] / "offline.py"))["go_offline"]()

import google.auth.credentials  # noqa: E402

google.auth.default = lambda *_, **__: (google.auth.credentials.AnonymousCredentials(), None)
