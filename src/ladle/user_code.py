"""Imports what a user names as FILE.py:NAME, and describes what it raises."""

import sys
import traceback
from pathlib import Path
from types import ModuleType

from ladle.bounded import TooLarge, read_file
from ladle.errors import UsageError
from ladle.messages import Message, Value
from ladle.schema.convert import quoted
from ladle.units import MB

MAX_CODE_BYTES = 16 * MB
_MAX_DESCRIPTION = 500
_LADLE = Path(__file__).parent


def import_file(path: Path, role: str) -> tuple[ModuleType, bytes]:
    """Return the module and its text. Like a script, it can import its neighbours. `role` is what messages call it."""
    module = sys.modules[f"_ladle_{role}_{path.stem}"] = ModuleType(f"_ladle_{role}_{path.stem}")
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        code = read_file(path, MAX_CODE_BYTES)
    except (OSError, TooLarge) as error:
        raise UsageError(f"Cannot read the {role} {path}: {getattr(error, 'strerror', error)}.") from None
    try:
        exec(compile(code, path, "exec"), vars(module))  # not through the bytecode cache, which misses a quick edit
    except (Exception, SystemExit) as error:
        raise UsageError(f"The {role} {path} fails as it is imported: ", described(error)) from None
    return module, code


def described(error: BaseException) -> Message:
    """Describe an exception, with the first line outside ladle that it passed. Its text may quote a row."""
    while isinstance(error, BaseExceptionGroup):  # its own text only counts those inside
        error = error.exceptions[0]
    places = ((Path(frame.f_code.co_filename), line) for frame, line in traceback.walk_tb(error.__traceback__))
    place = next((f" on line {line} of {file.name}" for file, line in places if _LADLE not in file.parents), "")
    return Message(f"{type(error).__name__}{place}: ", Value(quoted(str(error), _MAX_DESCRIPTION)))
