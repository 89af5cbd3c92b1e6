import urllib.request
from pathlib import Path

from support.client import reply_of
from support.workspace import until


def test_two_servers_start_one_tensorboard(trained):
    calls = [trained.serve().begin("tensorboard", action="start") for _ in range(2)]
    (url,) = {reply_of("tensorboard", call.result(300))["url"] for call in calls}
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def runs():
        with opener.open(f"{url}data/runs", timeout=10) as response:
            return response.read()

    assert url.startswith("http://127.0.0.1:") and str(Path("first/Seeker")).encode() in until(
        lambda: runs().strip(b"[] \n")
    )
    assert sum("tensorboard.main" in one.cmdline() for one in trained.processes("tensorboard")) == 1
    assert trained.server.ok("cleanup_processes")["total_found"] == 0
    assert trained.server.ok("tensorboard", action="stop") == {"running": False, "url": None}
    assert not trained.processes()
