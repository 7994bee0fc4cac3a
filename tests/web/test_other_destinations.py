"""The pages of flows that write to a file or a sink."""

from tests.web.support import numbered_rows

SINK = """
import ladle

class Flaky(ladle.Sink):
    name, batch_size = "flaky", 10

    def write(self, batch):
        if batch.rows[0]["id"] > 10:
            raise OSError("down")
"""


def test_a_file_that_is_written_once_says_so_and_promises_no_resume(visitor, server):
    flow = server.new_flow(destination="once.jsonl")
    visitor.open(f"/flows/{flow}")
    assert "Modewrite once" in visitor.text("#facts") and "never adds to it" in visitor.text("#once")
    server.upload(flow)
    run = server.finished(server.upload(flow, numbered_rows(5)))["run"]
    visitor.open(f"/runs/{run}")
    assert "upload the file again" in visitor.text("#keys") and str(server.folder) not in visitor.text()


def test_a_stopped_sink_names_no_line_that_it_has_not_reached(visitor, server):
    (server.folder / "flaky.py").write_text(SINK)
    run = server.finished(server.upload(server.new_flow(sink="flaky.py:Flaky"), numbered_rows(50)))["run"]
    visitor.open(f"/runs/{run}")
    assert "flaky holds 10 rows of in.csv." in visitor.text("#left") and "line 52" not in visitor.text()
