"""Fetch debug files by build id from the servers in DEBUGINFOD_URLS. Never used during a crash."""

from __future__ import annotations

import base64
import http.client
import io
import os
import re
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from typing import IO, Any

from crashguard._version import VERSION
from crashguard.binaries.elf import open_elf
from crashguard.binaries.source import CorruptError
from crashguard.report.errors import InputError

DEFAULT_TIMEOUT = 90
MAX_DOWNLOAD_BYTES = 16 << 30
MAX_HEADERS_BYTES = 1 << 20

_LONGEST_WAIT = 2_000_000  # Seconds: about the most that a socket takes.
_STEP_BYTES = 256 << 10
_CREDENTIALS = r"//([^/]*)@"
_HEADER = r"([!#-'*+.^_`|~0-9A-Za-z-]+):[ \t]*([!-~][\t -~]*)"


class _Redirects(urllib.request.HTTPRedirectHandler):
    """Headers may hold a token, so they follow a redirect only within the same server."""

    def redirect_request(self, request: urllib.request.Request, *more: Any) -> Any:
        following = super().redirect_request(request, *more)
        if following and (following.type, following.host) == (request.type, request.host):
            following.unredirected_hdrs.update(request.unredirected_hdrs)
        return following


class Servers:
    """Progress and failures go to standard error. A server that cannot be reached is asked only once."""

    def __init__(self) -> None:
        # Words such as ima:enforcing are options for elfutils' own client.
        urls = [url for url in os.environ.get("DEBUGINFOD_URLS", "").split() if not url.startswith("ima:")]
        if not urls:
            raise InputError("--debuginfod needs DEBUGINFOD_URLS to name a server")
        self._urls = [url if re.search("^file:|://", url) else f"http://{url}" for url in urls]
        self._max_seconds = _setting("DEBUGINFOD_MAXTIME")
        waits = (_setting("DEBUGINFOD_TIMEOUT", DEFAULT_TIMEOUT), self._max_seconds)
        self._timeout = min(filter(None, (*waits, _LONGEST_WAIT)))
        self._max_bytes = _setting("DEBUGINFOD_MAXSIZE") or MAX_DOWNLOAD_BYTES
        self._headers = _headers()

    def fetch(self, build_id: str, label: str) -> str | None:
        """The path of the debug file in the cache."""
        if not re.fullmatch(r"[0-9a-f]{2,128}", build_id):
            return None
        path = _cache() / build_id / "debuginfo"
        if _has_build_id(str(path), build_id):
            return str(path)
        for url in list(self._urls):
            try:
                self._download(f"{url.rstrip('/')}/buildid/{build_id}/debuginfo", path, ascii(label)[1:-1])
            except urllib.error.HTTPError as error:
                error.close()
                if error.code != 404:
                    _warn(url, f"it answered with status {error.code}")
            except CorruptError as error:
                _warn(url, str(error))
            except (OSError, ValueError, http.client.HTTPException) as error:
                reason = getattr(error, "reason", error)
                if not (isinstance(reason, FileNotFoundError) and _is_folder(url)):  # A folder's 404.
                    _warn(url, str(reason))
                    self._urls.remove(url)
            else:
                return str(path)
        return None

    def _download(self, url: str, path: Path, label: str) -> None:
        deadline = time.monotonic() + (self._max_seconds or float("inf"))
        opener = urllib.request.build_opener(_Redirects)
        with opener.open(_request(url, self._headers), timeout=self._timeout) as response:
            total = int(response.headers.get("Content-Length") or 0)
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                draft = os.path.join(folder, path.name)
                with open(draft, "wb") as file:
                    self._copy(response, total, file, label, deadline)
                if not _has_build_id(draft, path.parent.name):
                    raise CorruptError(f"it sent a file that is not the debug file of {label}")
                os.replace(draft, path)

    def _copy(
        self, response: io.BufferedIOBase, total: int, file: IO[bytes], label: str, deadline: float
    ) -> None:
        done = 0
        on_terminal = sys.stderr.isatty()
        of_total = f" of {total / 1e6:.1f}" if total else ""
        if not on_terminal:
            print(f"Fetching debug information for {label}", file=sys.stderr)
        try:
            while max(done, total) <= self._max_bytes and (chunk := response.read1(_STEP_BYTES)):
                done += file.write(chunk)
                if time.monotonic() > deadline:
                    raise CorruptError(f"{label} took over {self._max_seconds} s (DEBUGINFOD_MAXTIME)")
                if on_terminal:
                    progress = f"\rFetching debug information for {label}: {done / 1e6:.1f}{of_total} MB"
                    print(progress, end="", file=sys.stderr, flush=True)
        finally:
            if on_terminal and done:
                print(file=sys.stderr)
        if max(done, total) > self._max_bytes:
            raise CorruptError(f"the debug file of {label} is over {self._max_bytes:,} bytes")
        if done < total:
            raise CorruptError(f"the download for {label} was cut off")


def _request(url: str, headers: dict[str, str]) -> urllib.request.Request:
    request = urllib.request.Request(re.sub(_CREDENTIALS, "//", url, count=1))
    request.add_header("User-Agent", f"crashguard/{VERSION}")
    if credentials := re.search(_CREDENTIALS, url):
        token = base64.b64encode(urllib.parse.unquote_to_bytes(credentials[1])).decode()
        request.add_unredirected_header("Authorization", f"Basic {token}")
    for name, value in headers.items():
        request.add_unredirected_header(name, value)
    return request


def _headers() -> dict[str, str]:
    """Those in DEBUGINFOD_HEADERS_FILE, one a line. A bad line is not quoted: it may hold a token."""
    if not (path := os.environ.get("DEBUGINFOD_HEADERS_FILE")):
        return {}
    try:
        with open(path, "rb") as file:
            content = file.read(MAX_HEADERS_BYTES + 1)
    except OSError as error:
        raise InputError(f"DEBUGINFOD_HEADERS_FILE {path} cannot be read: {error.strerror}") from None
    if len(content) > MAX_HEADERS_BYTES:
        raise InputError(f"DEBUGINFOD_HEADERS_FILE {path} is over {MAX_HEADERS_BYTES >> 20} MiB")
    headers: dict[str, str] = {}
    for number, line in enumerate(content.splitlines(), 1):
        if header := re.fullmatch(_HEADER, line.decode(errors="replace").strip()):
            name = header[1].lower()
            headers[name] = f"{headers[name]}, {header[2]}" if name in headers else header[2]
        elif line.strip():
            print(f"crashguard: line {number} of DEBUGINFOD_HEADERS_FILE is no header", file=sys.stderr)
    return headers


def _is_folder(url: str) -> bool:
    parts = urllib.parse.urlsplit(url)
    return parts.scheme == "file" and os.path.isdir(urllib.parse.unquote(parts.path))


def _setting(variable: str, default: int | None = None) -> int | None:
    """None for no limit, which is what zero or less means."""
    if not (text := os.environ.get(variable, "").strip()):
        return default
    if not re.fullmatch(r"-?[0-9]{1,15}", text):
        raise InputError(f"{variable} must be a whole number, not {text!r}")
    return int(text) if int(text) > 0 else None


def _cache() -> Path:
    """The folder that elfutils uses, so that gdb and we fetch a file once between us."""
    if named := os.environ.get("DEBUGINFOD_CACHE_PATH"):
        return Path(named)
    older = Path.home() / ".debuginfod_client_cache"
    if older.is_dir():
        return older
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "debuginfod_client")


def _has_build_id(path: str, build_id: str) -> bool:
    try:
        elf = open_elf(path)
        return bool(elf.sections) and elf.build_id == build_id
    except (OSError, CorruptError):
        return False


def _warn(url: str, reason: str) -> None:
    server = re.sub(_CREDENTIALS, "//", url)
    print(f"crashguard: nothing fetched from {server}: {ascii(reason)[1:-1]}", file=sys.stderr)
