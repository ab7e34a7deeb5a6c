"""--debuginfod against elfutils' own server, on loopback."""

import contextlib
import filecmp
import functools
import http.server
import json
import os
import shutil
import socket
import subprocess
import threading
import time

import harness
import pytest
from symbols.samples import FULL_CHAIN, HERE, build, build_chain, build_id, chain_report, places

from crashguard.symbols.debuginfod import Servers


@contextlib.contextmanager
def closed_port():
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def serves(port, identity):
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port), 5) as connection:
        connection.sendall(f"GET /buildid/{identity}/debuginfo HTTP/1.0\r\n\r\n".encode())
        return b" 200 " in connection.recv(64)


@pytest.fixture(scope="module")
def server(built_chain, tmp_path_factory):
    if not shutil.which("debuginfod"):
        pytest.skip("needs debuginfod")
    folder = tmp_path_factory.mktemp("debuginfod")
    shim = build(HERE / "loopback_only.c", folder / "loopback_only.so")
    with closed_port() as port:
        pass
    command = ["debuginfod", "-F", "-d", folder / "index.sqlite", "-p", str(port), built_chain.parent]
    environment = {"PATH": os.environ["PATH"], "HOME": folder, "LD_PRELOAD": shim}
    with subprocess.Popen(
        command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            harness.wait_for(lambda: serves(port, build_id(built_chain)))
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


@pytest.fixture
def fetch(cli, chain, tmp_path):
    """Symbolize a new report of a library that is not on this machine."""
    original = json.dumps(chain_report(chain))
    chain.unlink()

    def run(urls, options=("--debuginfod",), **env):
        (tmp_path / "report.json").write_text(original)
        env |= {"DEBUGINFOD_URLS": urls, "DEBUGINFOD_CACHE_PATH": tmp_path / "cache", "no_proxy": "*"}
        outcome = cli("symbolize", "report.json", *options, env=env)
        assert outcome.returncode == 0, outcome.stderr
        return outcome.stderr, places(json.loads((tmp_path / "report.json").read_text())) == FULL_CHAIN

    return run


def test_a_debug_file_is_fetched_once(server, fetch):
    assert fetch(server) == ("Fetching debug information for libchain.so\n", True)
    assert fetch(server) == ("", True)


def test_nothing_is_fetched_unasked(server, fetch, tmp_path):
    assert fetch(server, options=()) == ("", False)
    assert not (tmp_path / "cache").exists()


def test_a_server_that_is_down_is_named_and_passed_over(server, fetch):
    with closed_port() as port:
        said, complete = fetch(f"http://me:hunter2@127.0.0.1:{port} {server.replace('//', '//me:hunter2@')}/")
    assert f"nothing fetched from http://127.0.0.1:{port}: " in said
    assert "hunter2" not in said
    assert complete


def test_a_damaged_cache_entry_is_fetched_again(server, fetch, built_chain, tmp_path):
    fetch(server)
    os.truncate(tmp_path / "cache" / build_id(built_chain) / "debuginfo", 2000)
    assert fetch(server)[1]


def test_a_file_over_the_size_limit_is_refused(server, fetch, tmp_path):
    said, complete = fetch(server, DEBUGINFOD_MAXSIZE=100)
    assert "is over 100 bytes" in said
    assert not complete
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_a_wrong_file_from_a_server_is_not_kept(fetch, built_chain, tmp_path):
    build_chain(tmp_path / "site/buildid" / build_id(built_chain) / "debuginfo", "-Dhelper=renamed")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.handle_request, daemon=True).start()
        said, complete = fetch(f"127.0.0.1:{site.server_port}")
    assert "not the debug file of libchain.so" in said
    assert not complete
    assert not list((tmp_path / "cache").rglob("debuginfo"))


@contextlib.contextmanager
def serving(answer):
    """A server that gives each request to `answer`."""
    handler = type("Handler", (http.server.BaseHTTPRequestHandler,), {"do_GET": answer})
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{listener.server_port}"
        finally:
            listener.shutdown()


def reply(request, status, content=b"", **headers):
    request.send_response(status)
    for name, value in headers.items():
        request.send_header(name, value)
    request.end_headers()
    request.wfile.write(content)


def test_a_folder_is_still_asked_after_a_miss(built_chain, tmp_path, monkeypatch, capsys):
    stored = tmp_path / "my store/buildid" / build_id(built_chain) / "debuginfo"
    stored.parent.mkdir(parents=True)
    shutil.copy(built_chain, stored)
    monkeypatch.setenv("DEBUGINFOD_URLS", f"file://{tmp_path}/absent {(tmp_path / 'my store').as_uri()}/")
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(tmp_path / "cache"))
    servers = Servers()
    assert servers.fetch("00ff", "libother.so") is None
    assert filecmp.cmp(servers.fetch(build_id(built_chain), "libchain.so"), stored)
    [complaint] = [line for line in capsys.readouterr().err.splitlines() if "nothing fetched" in line]
    assert "/absent" in complaint


def test_headers_from_a_file_reach_the_named_server_alone(fetch, built_chain, tmp_path):
    (tmp_path / "headers").write_text("Authorization: Bearer hunter2\r\n\nhunter3\nX-Team:  a: b\n")
    seen = []

    def storage(request):
        seen.append((request.headers["Authorization"], request.headers["X-Team"]))
        reply(request, 200, built_chain.read_bytes())

    def front(request):
        seen.append((request.headers["Authorization"], request.headers["X-Team"]))
        reply(request, 302, Location=elsewhere if request.path == "/moved" else "/moved")

    with serving(storage) as elsewhere, serving(front) as url:
        said, complete = fetch(url, DEBUGINFOD_HEADERS_FILE="headers")
    assert seen == [("Bearer hunter2", "a: b")] * 2 + [(None, None)]
    assert complete
    assert "line 3 of" in said
    assert "hunter" not in said


def test_a_download_that_trickles_ends_at_the_time_limit(fetch):
    def trickle(request):
        reply(request, 200)
        with contextlib.suppress(OSError):
            while request.wfile.write(b"x"):
                time.sleep(0.01)

    with serving(trickle) as url:
        said, complete = fetch(url, DEBUGINFOD_MAXTIME=2)
    assert "DEBUGINFOD_MAXTIME" in said
    assert not complete
