from contextlib import ExitStack

import pytest

from tests.web.support import Server, Visitor, open_browser


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """With the default limits. Tests share it, each with flows of its own."""
    with Server(tmp_path_factory.mktemp("server"), "--allow-host", "Ladle.example") as server:
        yield server
        assert "Traceback" not in server.log()
        assert server.token not in server.log()


@pytest.fixture
def serve(tmp_path):
    """Starts servers in one folder, so that the next one takes over from the last."""
    with ExitStack() as servers:
        yield lambda *options, **more: servers.enter_context(Server(tmp_path, *options, **more))


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    with open_browser(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture
def visitor(browser, server):
    visitor = Visitor(browser, server)
    browser.execute_cdp_cmd("Network.clearBrowserCookies", {})
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    visitor.open("/sign-in")
    visitor.sign_in()
    visitor.complaints()
    return visitor
