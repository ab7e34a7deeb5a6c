"""Fetch debug files by build id from the servers in DEBUGINFOD_URLS. Never used during a crash."""

from __future__ import annotations

import base64
import http.client
import os
import re
import sys
import tempfile
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path
from typing import IO

from crashguard._version import VERSION
from crashguard.report.errors import InputError
from crashguard.symbols.elf import open_elf
from crashguard.symbols.source import CorruptError

DEFAULT_TIMEOUT = 90
MAX_DOWNLOAD_BYTES = 16 << 30

_STEP_BYTES = 256 << 10
_CREDENTIALS = r"//([^/]*)@"


class Servers:
    """Progress and failures go to standard error. A server that cannot be reached is asked only once."""

    def __init__(self) -> None:
        # Words such as ima:enforcing are options for elfutils' own client.
        self._urls = [
            url for url in os.environ.get("DEBUGINFOD_URLS", "").split() if not url.startswith("ima:")
        ]
        if not self._urls:
            raise InputError("--debuginfod needs DEBUGINFOD_URLS to name a server")
        self._urls = [url if "://" in url else f"http://{url}" for url in self._urls]
        self._timeout = _setting("DEBUGINFOD_TIMEOUT", DEFAULT_TIMEOUT)
        self._max_bytes = _setting("DEBUGINFOD_MAXSIZE", MAX_DOWNLOAD_BYTES)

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
                _warn(url, str(getattr(error, "reason", error)))
                self._urls.remove(url)
            else:
                return str(path)
        return None

    def _download(self, url: str, path: Path, label: str) -> None:
        with urllib.request.urlopen(_request(url), timeout=self._timeout) as response:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as folder:
                draft = os.path.join(folder, path.name)
                with open(draft, "wb") as file:
                    self._copy(response, int(response.headers.get("Content-Length") or 0), file, label)
                if not _has_build_id(draft, path.parent.name):
                    raise CorruptError(f"it sent a file that is not the debug file of {label}")
                os.replace(draft, path)

    def _copy(self, response: IO[bytes], total: int, file: IO[bytes], label: str) -> None:
        done = 0
        on_terminal = sys.stderr.isatty()
        of_total = f" of {total / 1e6:.1f}" if total else ""
        if not on_terminal:
            print(f"Fetching debug information for {label}", file=sys.stderr)
        try:
            while max(done, total) <= self._max_bytes and (chunk := response.read(_STEP_BYTES)):
                done += file.write(chunk)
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


def _request(url: str) -> urllib.request.Request:
    request = urllib.request.Request(re.sub(_CREDENTIALS, "//", url, count=1))
    request.add_header("User-Agent", f"crashguard/{VERSION}")
    if credentials := re.search(_CREDENTIALS, url):
        token = base64.b64encode(urllib.parse.unquote_to_bytes(credentials[1])).decode()
        request.add_unredirected_header("Authorization", f"Basic {token}")
    return request


def _setting(variable: str, default: int) -> int:
    text = os.environ.get(variable, "").strip() or "0"
    if not re.fullmatch(r"-?[0-9]{1,15}", text):
        raise InputError(f"{variable} must be a whole number, not {text!r}")
    return int(text) if int(text) > 0 else default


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
