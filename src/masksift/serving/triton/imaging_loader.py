"""Deploy copies this file into each version as imaging.py. It loads the `imaging` folder beside it.

A version of any release may have to stand in for any other, and each finds the other's image code by that name.
"""

import importlib.util
import sys
from pathlib import Path

_FOLDER = Path(__file__).with_name("imaging")
_spec = importlib.util.spec_from_file_location(f"masksift_imaging_{_FOLDER.parent.name}", _FOLDER / "__init__.py")
assert _spec and _spec.loader
sys.modules[_spec.name] = _package = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(_package)
globals().update({name: getattr(_package, name) for name in _package.__all__})
