import ast
import subprocess
import sys
from pathlib import Path

import ladle.bounded

EVERYTHING = """
import sys
before = set(sys.modules)
import ladle.bounded
print(*sorted(set(sys.modules) - before))
from ladle.bounded import *
print(*sorted(set(sys.modules) - before))
"""


def test_importing_loads_next_to_nothing_and_the_parts_need_only_the_standard_library():
    output = subprocess.run([sys.executable, "-c", EVERYTHING], capture_output=True, text=True, check=True).stdout
    at_import, in_all = map(str.split, output.splitlines())
    assert len(at_import) < 10
    foreign = [name for name in in_all if name.partition(".")[0] not in sys.stdlib_module_names]
    assert [name for name in foreign if not name.startswith("ladle.bounded")] == ["ladle", "ladle.load", "ladle.read"]


def test_type_checkers_see_the_same_names():
    stub = ast.parse(Path(ladle.bounded.__file__).with_suffix(".pyi").read_text())
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom)]
    homes = {alias.name: node.module for node in imports for alias in node.names}
    assert homes == {name: getattr(ladle.bounded, name).__module__ for name in ladle.bounded.__all__}
