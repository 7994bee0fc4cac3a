"""OpenSSH's server on loopback, with keys of its own, and a relay that breaks connections."""

import getpass
import os
import shutil
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

CONFIG = """
ListenAddress 127.0.0.1
HostKey {folder}/host
AuthorizedKeysFile {folder}/user.pub
PidFile none
StrictModes no
UsePAM no
PasswordAuthentication no
KbdInteractiveAuthentication no
Subsystem sftp internal-sftp
ForceCommand internal-sftp -d {folder}
"""


def new_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path], check=True)
    return Path(f"{path}.pub").read_text()


class SshServer:
    def __init__(self, folder):
        self.folder, self.user, self.host_key = folder, getpass.getuser(), new_key(folder / "host")
        new_key(folder / "user")
        (folder / "config").write_text(CONFIG.format(folder=folder))
        if os.geteuid() == 0:  # only root's sshd shuts a child in there
            Path("/run/sshd").mkdir(exist_ok=True)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        program = shutil.which("sshd", path=f"{os.defpath}:/usr/sbin")
        assert program, "needs OpenSSH's server: apt-get install openssh-server"
        command = [program, "-De", "-f", folder / "config", "-p", str(self.port)]
        self._process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        assert "listening" in (said := self._process.stderr.readline()), said
        threading.Thread(target=self._process.stderr.read, daemon=True).start()

    def close(self):
        self._process.terminate()
        self._process.wait()

    def set_up_client(self, home):
        (home / ".ssh").mkdir(parents=True)
        shutil.copy(self.folder / "user", home / ".ssh/id_ed25519")
        (home / ".ssh/known_hosts").write_text(f"[127.0.0.1]:* {self.host_key}")

    def url(self, path, port=None):
        return f"sftp://{self.user}@127.0.0.1:{port or self.port}{path}"


class Relay:
    """Counts the bytes that the server sends, and breaks each connection after `max_bytes` of them."""

    def __init__(self, to_port, max_bytes=2**62):
        self._listener, self._to_port, self.max_bytes = socket.create_server(("127.0.0.1", 0)), to_port, max_bytes
        self.port, self.sent, self.connections = self._listener.getsockname()[1], 0, 0
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                self.connections += 1
                threading.Thread(target=self._serve, args=(near,), daemon=True).start()

    def _serve(self, near):
        with near, socket.create_connection(("127.0.0.1", self._to_port)) as far:
            (asking := threading.Thread(target=self._carry, args=(near, far, False), daemon=True)).start()
            self._carry(far, near, True)
            asking.join()

    def _carry(self, source, target, is_counted):
        left = self.max_bytes
        with suppress(OSError):
            while data := source.recv(min(left, 65536)):
                if is_counted:
                    left, self.sent = left - len(data), self.sent + len(data)
                target.sendall(data)
        for end in (source, target):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
