"""ladle loads files of any size into a database: in fixed memory, each row exactly once."""

from importlib import import_module

# A name's module is imported at its first use, so that `ladle.bounded` and `ladle check` do not pay for the loader.
# Type checkers read the same list in __init__.pyi.
_NAMES = {
    "destinations.sink": ["Sink", "SinkBatch"],
    "errors": [
        "BadFile",
        "ConnectionLost",
        "DestinationError",
        "LadleError",
        "Oversize",
        "Refused",
        "SourceError",
        "Stopped",
        "UsageError",
    ],
    "formats.base": ["Reject"],
    "keywords": ["LoadOptions", "ReadOptions"],
    "messages": ["Way"],
    "read.pages": ["Pages"],
    "read.read_batch": ["Batch"],
    "reading": ["read"],
    "report": ["FileSummary", "Progress", "Summary"],
    "runs.library": ["load"],
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names}
__all__ = sorted(_MODULES)

# `load` and `read` each name a function and a subpackage. Python binds a subpackage here at its first import only.
for _name in ("load", "read"):
    import_module(f"{__name__}.{_name}")
    del globals()[_name]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
