"""Loads the plugin for unittest, which has no way to do so. Python imports a module of this name as it starts."""

import os
import sys
from importlib import machinery, util

if "ORXTRA_REPORT" in os.environ:  # which it is not in a Python that a test starts
    __import__("orxtra_unittest")

# The module that this one hides may look for the next in the same way, and must not find this one.
_here = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != _here]
try:
    _spec = machinery.PathFinder.find_spec(__name__)
    if _spec and _spec.loader:
        sys.modules[__name__] = util.module_from_spec(_spec)
        _spec.loader.exec_module(sys.modules[__name__])
finally:
    sys.path.insert(0, _here)
