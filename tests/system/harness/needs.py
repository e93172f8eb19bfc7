"""Prerequisites. A missing one skips the test and says why; under CI=true it fails the test."""
import importlib.util
import os
import shutil

import pytest

from .commands import SEARCH_PATH


def need(present, what):
    if present:
        return
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI must provide {what}", pytrace=False)
    pytest.skip(f"needs {what}")


def need_root():
    need(os.geteuid() == 0, "root")


def need_programs(*names):
    for name in names:
        need(shutil.which(name, path=SEARCH_PATH), f"the program {name}")


def need_modules(*names):
    for name in names:
        need(importlib.util.find_spec(name), f"the Python module {name}")
