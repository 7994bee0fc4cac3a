"""Whether a path leads to a small file of the program's own, or to data."""

from itertools import islice

from ladle.check.flow.callers import passed
from ladle.check.flow.calls import Flow
from ladle.check.flow.size import Level, Size, bounded, likely
from ladle.check.flow.trace import Ref
from ladle.check.library import has_word, listed
from ladle.check.project.files import is_script
from ladle.check.tree import Attribute, Call, Constant, Import, Index, Name, Node, Operation, Parameter, Template, brief

BUNDLED = bounded("the file is a fixed part of the program")
_MAX_PARTS = 24


def file_size(flow: Flow, path: Ref) -> Size:
    if any(ref.node.word in listed("buffers") for ref in flow.origins(path)):
        return bounded("it is in memory already")
    parts = _parts(flow, path)
    words = " ".join(map(_words, parts))
    trail = _file_name(flow, path)
    name = " ".join(map(_words, trail))
    is_fixed = all(isinstance(part.node, Constant) for part in parts if not _pieces(flow, part))
    is_beside_code = has_word("bundled", words) and not has_word("user_folder", words)
    is_data = has_word("data_suffix", name)
    if is_beside_code or (is_fixed and not is_data and not has_word("user_file", name)):
        return BUNDLED
    why = f"the size of the file at {brief(path.node)}"
    may_hold_settings = has_word("config_file", name) and not is_data
    if has_word("user_file", words) and not may_hold_settings:
        return Size(Level.UNBOUNDED, why, is_certain=is_data or not is_script(path.node.module))
    is_given = any(isinstance(part.node, Parameter) or part.node.text.startswith(("self.", "this.")) for part in parts)
    is_named_here = isinstance(trail[-1].node, Constant) and not is_data and (may_hold_settings or not is_given)
    if is_named_here or has_word("environment", name):
        return likely(f"nothing caps {why}, whose name the program or its operator sets")
    if may_hold_settings or has_word("config_file", f"{words} {path.node.routine.word}"):
        return Size(Level.UNKNOWN, f"nothing caps {why}")
    return Size(Level.UNBOUNDED, why, is_certain=False)


def _parts(flow: Flow, start: Ref) -> list[Ref]:
    """Return the expression and the parts that it is built from."""
    parts = [start]
    for ref in islice(parts, _MAX_PARTS):
        parts += _pieces(flow, ref)
    return parts[: 2 * _MAX_PARTS]


def _pieces(flow: Flow, ref: Ref) -> list[Ref]:
    match ref.node:
        case Attribute(value) | Index(value) if not isinstance(value, Name):
            return [ref.whole(value)]
        case Template(pieces) | Operation(pieces):
            return [ref.whole(piece) for piece in pieces]
        case Call(_, pieces) as call if not flow.functions(call):
            owner = [call.receiver] if call.receiver and call.receiver.word not in ("path", "os") else []
            return [ref.whole(piece) for piece in owner + pieces]
        case Parameter():
            return flow.step(ref) or list(passed(flow, ref, here_only=True))
    return flow.step(ref) or []


def _file_name(flow: Flow, path: Ref) -> list[Ref]:
    """Return the expressions that lead to the last component of the path."""
    trail = [path]
    for ref in islice(trail, _MAX_PARTS):
        pieces = _pieces(flow, ref)
        is_joined = isinstance(ref.node, Template | Operation | Call) and ref.node.word != "URL"
        trail += pieces[-1:] if is_joined else pieces[:1]
    return trail


def _words(ref: Ref) -> str:
    node: Node = ref.node
    if isinstance(node, Constant):
        return str(node.value)
    if isinstance(node, Import):
        return f"{node.source} {node.member}"
    return node.text if isinstance(node, Attribute) else node.word
