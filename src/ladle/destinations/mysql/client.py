"""Opens a session from a URL, with a client that cannot be made to read a file."""

import configparser
import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import pymysql
from pymysql.constants import CLIENT

from ladle.destinations.address import Address
from ladle.errors import ConnectionLost, DestinationError, UsageError
from ladle.messages import Value
from ladle.units import KB

_CHUNK_BYTES = 16 * KB
_PLAIN = ("user", "host", "database", "unix_socket")
_TLS_FILES = ("ca", "cert", "key")
_TLS_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")
_PARAMETERS = ("unix_socket", "connect_timeout", "ssl_mode", *(f"ssl_{name}" for name in _TLS_FILES))
_DENIED = (1044, 1045, 1049, 1698)


class Client(pymysql.Connection):
    """In LOAD DATA LOCAL the server names a file for the client to send. This one sends `upload`, once, or nothing."""

    upload: Iterable[memoryview] | None = None

    def _read_packet(self, *kind: Any) -> Any:
        read: Callable[..., Any] = super()._read_packet
        upload, self.upload = self.upload, None
        packet = read(*kind)
        if upload is None or not packet.is_load_local_packet():
            return packet  # the driver's own `local_infile` is off, so it refuses any other such request
        for part in upload:
            for start in range(0, len(part), _CHUNK_BYTES):
                self.write_packet(bytes(part[start : start + _CHUNK_BYTES]))
        self.write_packet(b"")
        return read()


def open_client(address: Address) -> Client:
    settings = _settings(address)
    try:
        return Client(
            **settings,
            charset="utf8mb4",
            autocommit=True,
            client_flag=CLIENT.LOCAL_FILES | CLIENT.FOUND_ROWS | CLIENT.MULTI_STATEMENTS,
            program_name="ladle",
        )
    except (configparser.Error, UnicodeError):  # their messages quote the line, which may hold a password
        raise DestinationError("~/.my.cnf cannot be read. Check its [client] section.") from None
    except OSError as error:
        raise DestinationError(f"A TLS file for {address.shown} cannot be used: {error.strerror}.") from None
    except pymysql.Error as error:
        code, said = error.args[0], str(error.args[-1]).rstrip(".")
        if password := settings["password"].decode():
            said = re.sub(rf"(?<!\w){re.escape(password)}(?!: YES)(?!\w)", "***", said)
        check = "the user, its password and the database's name" if code in _DENIED else "that the server is up"
        raise ConnectionLost(f"Cannot connect to {address.shown}: ", Value(said), f". Check {check}.") from None


def _settings(address: Address) -> dict[str, Any]:
    given = {name.replace("-", "_"): value for name, value in address.settings.items()}
    mode, timeout = given.get("ssl_mode", "").lower(), given.get("connect_timeout", "10")
    unknown = given.keys() - {*_PLAIN, *_PARAMETERS, "password", "port", "charset"}
    numbers = f"{timeout} {given.get('port', 1)}"
    if unknown or mode not in ("", *_TLS_MODES) or not re.fullmatch(r"[1-9]\d{0,4} \d{1,5}", numbers):
        raise UsageError(
            f"The URL of {address.shown} has a parameter that is unknown or wrong. It takes {', '.join(_PARAMETERS)}."
        )
    own_file = Path("~/.my.cnf").expanduser()
    files = {name: given[f"ssl_{name}"] for name in _TLS_FILES if f"ssl_{name}" in given}
    mode = mode or ("verify_identity" if "ca" in files else "required" if files else "preferred")
    if mode.startswith("verify") and "ca" not in files:
        raise UsageError(f"ssl_mode={mode} needs ssl_ca in the URL, with the file of certificates to trust.")
    checks = {"verify_mode": mode.startswith("verify"), "check_hostname": mode == "verify_identity"}
    return {
        **{name: given[name] for name in _PLAIN if name in given},
        "port": int(given.get("port", 0)),
        "password": given.get("password", os.environ.get("MYSQL_PWD", "")).encode(),  # the driver would use Latin-1
        "connect_timeout": int(timeout),
        "read_default_file": str(own_file) if own_file.is_file() else None,
        "ssl_disabled": mode == "disabled",
        "ssl": files | checks if mode != "preferred" else None,
    }
