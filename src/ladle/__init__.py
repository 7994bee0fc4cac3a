"""ladle loads files of any size into a database: in fixed memory, each row exactly once."""

from importlib import import_module

TYPE_CHECKING = False  # as `typing` has it, which takes longer to import than all of this
if TYPE_CHECKING:
    from ladle.destinations.sink import Sink, SinkBatch
    from ladle.errors import (
        BadFile,
        ConnectionLost,
        DestinationError,
        LadleError,
        Oversize,
        Refused,
        SourceError,
        Stopped,
        UsageError,
    )
    from ladle.formats.base import Reject
    from ladle.keywords import LoadOptions, ReadOptions
    from ladle.messages import Way
    from ladle.read.pages import Pages
    from ladle.read.read_batch import Batch
    from ladle.reading import read
    from ladle.report import FileSummary, Progress, Summary
    from ladle.runs.library import load

__all__ = ["FileSummary", "LoadOptions", "Pages", "Progress", "Summary", "Way", "load"]
__all__ += ["Batch", "ReadOptions", "Reject", "Sink", "SinkBatch", "read"]
__all__ += ["BadFile", "ConnectionLost", "DestinationError", "Oversize", "SourceError"]
__all__ += ["LadleError", "Refused", "Stopped", "UsageError"]

# Imported at a name's first use, so that `ladle.bounded` and `ladle check` do not pay for the loader.
_MODULES = {
    "destinations.sink": ("Sink", "SinkBatch"),
    "formats.base": ("Reject",),
    "keywords": ("LoadOptions", "ReadOptions"),
    "messages": ("Way",),
    "read.pages": ("Pages",),
    "reading": ("Batch", "read"),
    "report": ("FileSummary", "Progress", "Summary"),
    "runs.library": ("load",),
}

if not TYPE_CHECKING:  # or a type checker would take any name
    # `load` and `read` each name a function and a subpackage. Python binds a subpackage here at its first import only.
    for _name in ("load", "read"):
        import_module(f"{__name__}.{_name}")
        del globals()[_name]

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = next((module for module, names in _MODULES.items() if name in names), "errors")
        return getattr(import_module(f"{__name__}.{module}"), name)


def __dir__() -> list[str]:
    return __all__
