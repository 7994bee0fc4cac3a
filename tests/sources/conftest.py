import itertools
import os
from contextlib import closing

import pytest

from ladle.sources import remote
from tests.sources.ssh_server import SshServer
from tests.sources.web_server import WebServer

BUCKET_NUMBERS = itertools.count()


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch, tmp_path):
    """No test sees the user's proxies, logins or AWS account, nor asks for an instance's metadata."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "SSH_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "NETRC"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    monkeypatch.setattr(remote, "PAUSES", (0,) * len(remote.PAUSES))


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


@pytest.fixture(scope="session")
def s3_endpoint():
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield "http://{}:{}".format(*server.get_host_and_port())
    server.stop()


@pytest.fixture(scope="session")
def ssh_server(tmp_path_factory):
    with closing(SshServer(tmp_path_factory.mktemp("sshd"))) as server:
        yield server


@pytest.fixture
def sftp(ssh_server, tmp_path, monkeypatch):
    """The server, and a home folder that has a key for it and trusts it."""
    monkeypatch.setattr("ladle.sources.sftp.file.SftpFile.least_settle", 0)
    ssh_server.set_up_client(tmp_path / "home")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return ssh_server


class Bucket:
    def __init__(self):
        from botocore.session import get_session

        self.name = f"bucket-{next(BUCKET_NUMBERS)}"
        self.url = f"s3://{self.name}"
        self.client = get_session().create_client("s3")
        self.client.create_bucket(Bucket=self.name)

    def put(self, key, data=b"a\n1\n", **settings):
        self.client.put_object(Bucket=self.name, Key=key, Body=data, **settings)
        return f"{self.url}/{key}"


@pytest.fixture
def bucket(only_loopback, s3_endpoint, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    return Bucket()
