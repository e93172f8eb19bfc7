"""
What a child process has for pytest, which takes far longer to load than most tests run. The marks
in a test's module mean nothing there, and any other use loads the real one.
"""
import importlib
import sys


class _Inert:
    def __getattr__(self, _):
        return self

    def __call__(self, *arguments, **_):
        return arguments[0] if len(arguments) == 1 and callable(arguments[0]) else self


mark = fixture = param = _Inert()


def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)
    if sys.modules["pytest"] is sys.modules[__name__]:
        del sys.modules["pytest"]
    return getattr(importlib.import_module("pytest"), name)
