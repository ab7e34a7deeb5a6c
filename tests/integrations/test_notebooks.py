import contextlib
import json
import os
import sys

import harness
import pytest

jupyter_client = pytest.importorskip("jupyter_client")
pytest.importorskip("ipykernel")


class Kernel:
    def __init__(self, folder, log, notebook):
        env = {"JPY_SESSION_NAME": notebook, "IPYTHONDIR": folder / "ipython"}
        connection = str(folder / f"kernel-{os.urandom(4).hex()}.json")
        self.manager = jupyter_client.KernelManager(ip="127.0.0.1", connection_file=connection)
        self.manager.kernel_spec.argv[0] = sys.executable
        self.manager.start_kernel(cwd=folder, env=harness.child_environment(folder, env), stderr=log)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)

    def run(self, code):
        """What the cell shows, by type of content."""
        shown = {}

        def keep(message):
            content = message["content"]
            text = {content["name"]: content["text"]} if message["msg_type"] == "stream" else {}
            for kind, part in content.get("data", text).items():
                shown[kind] = shown.get(kind, "") + part

        self.client.execute_interactive(code, output_hook=keep, timeout=60)
        return shown

    def die_of(self, code):
        self.client.execute(code)
        harness.wait_for(lambda: not self.manager.is_alive())


@pytest.fixture
def kernel(tmp_path):
    @contextlib.contextmanager
    def start(notebook=None):
        with open(tmp_path / "server.log", "ab") as log:
            started = Kernel(tmp_path, log, notebook)
        try:
            yield started
        finally:
            started.client.stop_channels()
            started.manager.shutdown_kernel(now=True)

    return start


def test_the_next_kernel_shows_the_crash_once(kernel, tmp_path):
    with kernel() as first:
        assert first.run("%load_ext crashguard") == {}
        first.die_of("import ctypes\nvalue = ctypes.string_at(8)")
    with kernel() as second:
        shown = second.run("%load_ext crashguard")
        again = second.run("%reload_ext crashguard")
        last = second.run("import crashguard; crashguard.last()")

    assert "crashed" in shown["stdout"]
    for output in (shown, last):
        assert "value = ctypes.string_at(8)" in output["text/html"]
        assert "value = ctypes.string_at(8)" in output["text/plain"]
    assert again == {}
    assert "crashguard: SIGSEGV" in (tmp_path / "server.log").read_text()


def test_another_notebooks_crash_is_not_shown(kernel, tmp_path):
    with kernel("one.ipynb") as first:
        first.run("%load_ext crashguard")
        first.die_of("import os; os.abort()")
    [path] = (tmp_path / "reports").glob("*.json")
    assert json.loads(path.read_text())["annotations"] == {"notebook": "one.ipynb"}

    with kernel("two.ipynb") as other:
        assert other.run("%load_ext crashguard") == {}
    with kernel("one.ipynb") as same:
        assert "SIGABRT" in same.run("%load_ext crashguard")["text/plain"]


def test_a_loader_error_is_explained_under_its_cell(kernel, tmp_path):
    with kernel() as running:
        running.run("%load_ext crashguard")
        running.run("%reload_ext crashguard")
        assert running.run("import no_such_module") == {}
        shown = running.run("import ctypes\nctypes.CDLL('libabsent.so.3')")

    [report] = harness.reports_in(tmp_path / "reports")
    assert report["findings"][0]["id"] == "missing-library"
    assert report["findings"][0]["summary"] in shown["stderr"]
