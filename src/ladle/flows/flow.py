"""One flow, as it was written: variables are not yet expanded, and paths are not yet anchored."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ladle.destinations import SINK_CLASS, is_output
from ladle.flows.variables import expand, hide_tokens, hide_values, names_in
from ladle.messages import Message, Part, Surface
from ladle.options import USAGES, Form, Options
from ladle.sources import STDIN, is_url


@dataclass(frozen=True, kw_only=True)
class Flow:
    name: str | None = None
    """The name in `ladle.toml`, or None for a load given in full by a command or a call."""
    file: str | None = None
    folder: str = field(default_factory=os.getcwd)
    """The folder that relative paths start from."""
    withheld: Sequence[str] = ()
    """In a stored flow, the keys from which a secret or a Python object was removed."""

    source: Sequence[str] = ()
    only: Sequence[str] = ()
    """In a run that a watch queued, the names of the listed files that it is to load."""
    destination: str
    options: Mapping[str, Any] = field(default_factory=dict)
    """The load's options, as `Options.parse` takes them."""
    overridden: Sequence[str] | None = None
    """In a named flow, the options that its run was given apart from the file. The first release did not keep this."""
    after_sql: Sequence[str] = ()
    move_to: str | None = None
    move_failed_to: str | None = None
    keep_rejects: str | None = None

    schedule: str | None = None
    expect_by: str | None = None
    schedule_zone: str | None = None
    watch: bool = False
    settle: str = "30s"
    ordered: bool = True

    alert: Sequence[str] | None = None
    """The alert URLs. None means those of `LADLE_ALERT`, and an empty list turns alerts off."""
    ping: str | None = None
    receipt_url: str | None = None
    upload_token: Sequence[str] = ()
    """The variables, each as `${VAR}`, whose values let a sender upload to this flow and do nothing else."""

    @property
    def unattended(self) -> bool:
        return bool(self.schedule or self.watch or self.expect_by)

    @property
    def folders(self) -> dict[str, str]:
        """The folders that it moves files to, by their keys."""
        return {key: folder for key in ("move_to", "move_failed_to") if (folder := getattr(self, key))}

    @property
    def reads_a_pipe(self) -> bool:
        """Whether a source is a pipe that only the command's own process has, such as a shell's `<(...)`."""
        own = ("/dev/stdin", "/dev/fd/", "/proc/self/fd/")
        return any(name == STDIN or name.startswith(own) for name in self.source)

    @property
    def runs_user_code(self) -> bool:
        return self.has_sink or any(USAGES[name].form is Form.FUNCTION for name in self.options)

    @property
    def has_sink(self) -> bool:
        """Whether the destination is a sink's FILE.py:CLASS."""
        return bool(SINK_CLASS.fullmatch(self.destination))

    @property
    def has_tables(self) -> bool:
        """Whether the destination is a database, and not a sink or a file to write."""
        return not (self.has_sink or is_output(self.destination))

    @property
    def subject(self) -> str:
        """The key that groups a flow's runs, also if it has no name."""
        return self.name or f"{self.destination} {self.options.get('table', '')}"[-500:]

    @property
    def surface(self) -> Surface:
        return Surface.FLOW if self.name else Surface.TERMINAL

    @property
    def shown_sources(self) -> Sequence[str]:
        """The sources that a run of it loads."""
        return self.only or self.source

    @property
    def label(self) -> str:
        """The flow's name, or else a short description of the load."""
        if self.name:
            return self.name
        more = f" and {len(self.source) - 1} more" if len(self.source) > 1 else ""
        first = "standard input" if self.source[0] == STDIN else Path(self.source[0]).name or self.source[0]
        return f"{first}{more} to {self.options.get('table') or Path(self.destination).name}"

    def sources(self) -> list[str]:
        return [self.anchor(expand(name)) for name in self.source]

    def dest(self) -> str:
        return self.anchor(expand(self.destination))

    def load_options(self) -> Options:
        given = {name: expand(value) if isinstance(value, str) else value for name, value in self.options.items()}
        return Options.parse({name: self.anchor_option(name, value) for name, value in given.items()})

    def hide_secrets(self, text: str) -> str:
        """Replace the values of the variables in source URLs by their names. A token may be anywhere in a URL."""
        urls = self._urls()
        return hide_values(hide_tokens(text, urls), (variable for url in urls for variable in names_in(url)))

    def without_secrets(self, message: Part) -> Message:
        return Message(message).map_text(self.hide_secrets)

    def public_source(self, name: str) -> str:
        """Return a file's name as it may be stored: a URL with its variables unexpanded, or a path as it is."""
        if not is_url(name):
            return name
        urls = self._urls()
        if any(f"${{{variable}}}" in name for url in urls for variable in names_in(url)):
            return name
        public = hide_tokens(name, urls)
        return self.hide_secrets(name) if public == name else public

    def _urls(self) -> list[str]:
        """Return the sources that have variables and may be URLs."""
        return [name for name in self.source if "${" in name and _may_be_url(name)]

    def anchor(self, name: str) -> str:
        """Return a local path made absolute from the flow's folder, and any other name as it is."""
        if name == STDIN or is_url(name):
            return name
        return os.path.join(self.folder, os.path.expanduser(name))  # noqa: PTH111, PTH118 (a final slash must stay)

    def anchor_option(self, name: str, value: Any) -> Any:
        names_a_file = USAGES[name].form is Form.FUNCTION and isinstance(value, str) and ".py:" in value
        return self.anchor(value) if names_a_file else value

    def to_json(self) -> dict[str, Any]:
        # The runs of an unnamed load are matched by this text, so a field that it does not use stays out.
        later = ("only", "move_failed_to", "overridden", "upload_token")
        return {key: value for key, value in asdict(self).items() if key not in later or value not in (None, ())}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Flow":
        return cls(**data)


def _may_be_url(text: str) -> bool:
    return is_url(text) or any(is_url(os.environ.get(name, "")) for name in names_in(text))
