"""Runs: their history, supervisor, worker, alerts and receipts. `cli` and `web` import only the names below.

A name's module is imported at its first use, since the parent and the child of every load both start here.
"""

from functools import cache
from importlib import import_module

from ladle.runs.supervisor.spawn import Child as Child  # at once, since a load waits for it before all else

TYPE_CHECKING = False  # the load's process is started before `typing` is imported
if TYPE_CHECKING:
    from ladle.runs.alerts.advice import how_to_see_values, next_step, rejects_command
    from ladle.runs.alerts.channels import default_channels, urls_of
    from ladle.runs.alerts.sender import Undelivered, history_session, notify, send_alerts, service_of
    from ladle.runs.choices import CHOICES, can_choose, checked_choices, choosable, offers, open_choices
    from ladle.runs.control import (
        MAX_KEY_LENGTH,
        MAX_WAITING,
        QueueFull,
        cancel,
        check_resumable,
        pause,
        resume,
        run_with_key,
        submit,
        submit_upload,
    )
    from ladle.runs.durable import write_once
    from ladle.runs.foreground import load_here, record_startup_failure, resume_here
    from ladle.runs.history.attempts import samples_of
    from ladle.runs.history.database import History, HistoryUnavailable, open_history
    from ladle.runs.history.outbox import Outgoing, recent_alerts
    from ladle.runs.history.queue import paused_ahead, queue_depth, served_queues, workers
    from ladle.runs.history.records import Run, Sample, iso
    from ladle.runs.history.runs import RunFilter, UnknownRun, earlier_runs, find_run, get_run, list_runs, summary_of
    from ladle.runs.history.schedules import flow_statuses
    from ladle.runs.history.sessions import begin_session, end_session, has_session
    from ladle.runs.history.trends import Trend, trend_of
    from ladle.runs.leftovers import Place, give_up, leftovers_of
    from ladle.runs.modes import check_mode, deletes_rows, is_whole, mode_of
    from ladle.runs.outlook import concerns_of
    from ladle.runs.receipts.receipt import make_receipt, verify
    from ladle.runs.receipts.signing import Unverified, own_key, public_pem
    from ladle.runs.revision import revised
    from ladle.runs.settings import beat_interval, stop_within
    from ladle.runs.states import OUTCOMES, AttemptOutcome, Kind, Origin, State, Success
    from ladle.runs.supervisor.endings import Ending
    from ladle.runs.supervisor.heartbeat import Display
    from ladle.runs.supervisor.lifecycle import Result
    from ladle.runs.supervisor.maintenance import maintain
    from ladle.runs.supervisor.signals import Stop, stop_on_signals
    from ladle.runs.undo import undo_run
    from ladle.runs.worker.reloader import Catalog
    from ladle.runs.worker.service import Worker, running_worker
    from ladle.runs.worker.spool import MAX_UPLOADS, discard_upload, new_upload_path, spool_folder
else:

    @cache
    def _modules() -> dict[str, str]:
        """Return the module of each name, as the imports above give it."""
        import ast

        nodes = ast.walk(ast.parse(__loader__.get_source(__name__)))
        return {alias.name: node.module for node in nodes if isinstance(node, ast.ImportFrom) for alias in node.names}

    def __getattr__(name: str) -> object:
        if name not in _modules():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_modules()[name]), name)
