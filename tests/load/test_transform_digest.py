"""What counts as a change of a transform."""

from ladle.options import Options
from ladle.read.transform import Transform


def test_the_digest_covers_the_modules_beside_it_that_it_imports(tmp_path):
    def digest_with(name, code):
        (tmp_path / name).write_text(code)
        return Transform.of(f"{tmp_path}/tidy.py:row", Options()).digest

    (tmp_path / "rules.py").write_text("import rates")
    (tmp_path / "rates.py").write_text("RATE = 1")
    first = digest_with("tidy.py", "import json, pyarrow.compute\ndef row(row):\n    import rules, absent")
    assert digest_with("unused.py", "RATE = 2") == first
    assert digest_with("rates.py", "RATE = 2") != first
    assert digest_with("rates.py", "RATE = 1") == first
