"""The templates, which escape all that they are given, and their filters."""

import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from ladle.load.reject_wording import worded
from ladle.runs import Run, iso, mode_of
from ladle.units import DAY, HOUR, MINUTE, counted, format_duration, format_size, local_time
from ladle.web.site import caller_of, site_of

_UNPRINTABLE = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""Control characters, bidirectional overrides, and the surrogates of a name that is not UTF-8."""


def render(
    request: Request, template: str, status: int = 200, headers: Mapping[str, str] | None = None, **values: Any
) -> Response:
    page = _templates.get_template(template).render(
        needs_token=bool(site_of(request).token), caller=caller_of(request), zone=time.strftime("%Z"), **values
    )
    return HTMLResponse(_UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], page), status, headers)


def _relative(timestamp: float) -> str:
    ahead = timestamp - time.time()
    for unit, name in ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")):
        if abs(ahead) >= unit:
            amount = counted(round(abs(ahead) / unit), name)
            return f"in {amount}" if ahead > 0 else f"{amount} ago"
    return "in under a minute" if ahead > 1 else "just now"


def _brief(text: str, run: Run) -> str:
    """Remove from the text's paths the flow's folder, and each upload's folder in the spool."""
    folders = re.escape(run.flow.folder)
    if run.upload:  # first, since the spool may be in the flow's folder
        folders = re.escape(f"{Path(run.flow.source[0]).parents[1]}{os.sep}") + "[0-9a-f]{16}|" + folders
    return re.sub(rf"(?<!\S)(?:{folders}){re.escape(os.sep)}", "", text)


_templates = Environment(
    loader=PackageLoader("ladle.web.pages"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    brief=_brief,
    clock=local_time,
    counted=counted,
    duration=format_duration,
    iso=iso,
    mode=mode_of,
    number="{:,}".format,
    relative=_relative,
    size=format_size,
    worded=worded,
)
