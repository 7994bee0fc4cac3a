"""Queueing the flows whose time has come."""

from collections.abc import Mapping

from ladle.flows.flow import Flow
from ladle.runs.alerts.events import about_flow, announce_missed, check_arrival
from ladle.runs.control import QueueFull, submit
from ladle.runs.history import History, Origin, State, find_run, schedules
from ladle.runs.settings import stall_after


def fire_schedules(history: History, flows: Mapping[str, Flow]) -> None:
    for flow, kind, due in schedules.due_schedules(history, history.now()):
        if flow.name not in flows:
            continue
        with history.transaction():
            if schedules.next_time(history, flow, kind) != due:  # another worker was quicker
                continue
            if kind == "schedule":
                _queue_run(history, flow, due)
            elif not check_arrival(history, flow, due):
                continue
            schedules.advance(history, flow, kind)


def _queue_run(history: History, flow: Flow, due: float) -> None:
    """Queue one run, which makes up for all the times that were missed."""
    if history.now() - due > stall_after():
        announce_missed(history, flow, due)
    if earlier := find_run(history, flow_name=flow.name, state=State.QUEUED, origin=Origin.SCHEDULE, turn=0):
        shown = schedules.cron_of(flow, "schedule").format(due)
        cause = f"Run {earlier.id}, of an earlier time, has not started yet, so none was queued for {shown}."
        step = f"See what holds it up: ladle runs --flow {flow.name}"
        about_flow(history, flow, f"behind:{earlier.id}", "missed its schedule", cause, step)
        return
    try:
        submit(history, flow, Origin.SCHEDULE)
    except QueueFull as error:
        about_flow(history, flow, f"missed:{due}", "missed its schedule", error.message, "See: ladle runs")
