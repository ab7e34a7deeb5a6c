"""Deliver each report once to Sentry or a compatible server, and learn whether it arrived.

sentry-sdk reads the DSN and builds the envelope. Its transport is not used, since that sends in the
background and hides every failure.
"""

import fcntl
import gzip
import http.client
import json
import os
import platform
import urllib.error
import urllib.request
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from email.message import Message
from pathlib import Path
from typing import NamedTuple

from sentry_sdk.envelope import Envelope, Item  # type: ignore[import-not-found, unused-ignore]
from sentry_sdk.utils import Dsn  # type: ignore[import-not-found, unused-ignore]

from crashguard._version import VERSION
from crashguard.report.encoding import encode_report
from crashguard.report.errors import InputError
from crashguard.report.redaction import redacted
from crashguard.report.secrets import REMOVED
from crashguard.report.types import ReportData
from crashguard.share.sentry_event import Json, sentry_event

TIMEOUT = 20  # Seconds.
MAX_REPLY = 300
LEDGER = ".sent"  # In the report folder: one line for each report that a server took.

_EVENTS = frozenset(("", "error", "default"))  # A limit with no category covers all.
_ATTACHMENTS = frozenset(("attachment", "attachment_item"))


class NotDelivered(Exception):
    """The server did not take the report, and would not take another now."""


class Rejected(NotDelivered):
    """The server did not take this report, but may take others."""


class Outcome(NamedTuple):
    path: Path
    event_id: str
    was_sent_before: bool = False
    failure: NotDelivered | None = None


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow one with a GET, and a login page would then count as success."""

    def redirect_request(self, *_: object) -> None:
        return None


class Server:
    def __init__(self, dsn: str) -> None:
        try:
            parsed = Dsn(dsn.strip())
        except ValueError:  # Its text may quote the key.
            raise InputError("SENTRY_DSN is not of the form https://KEY@HOST/PROJECT") from None
        self._auth = parsed.to_auth(f"crashguard/{VERSION}")
        self.name = f"{parsed.netloc}{parsed.path}{parsed.project_id}"
        self.takes_attachments = True

    def send(self, report: ReportData, release: str | None, environment: str | None) -> None:
        shared = redacted(report)
        event = sentry_event(shared, release, environment)
        status, headers, body = self._post(_envelope(event, shared if self.takes_attachments else None))
        if self.takes_attachments and _limit(headers, _ATTACHMENTS) and not _limit(headers, _EVENTS):
            self.takes_attachments = False
            if status == 429:  # The event may have been taken. Sentry drops a second one with the same id.
                status, headers, body = self._post(_envelope(event, None))
        self._check(status, headers, body)

    def _post(self, envelope: bytes) -> tuple[int, Message, str]:
        headers = {
            "Content-Type": "application/x-sentry-envelope",
            "Content-Encoding": "gzip",
            "User-Agent": f"crashguard/{VERSION}",
            "X-Sentry-Auth": self._auth.to_header(),
        }
        request = urllib.request.Request(self._auth.get_api_url(), gzip.compress(envelope), headers)
        try:
            try:
                reply = urllib.request.build_opener(_NoRedirects).open(request, timeout=TIMEOUT)
            except urllib.error.HTTPError as refusal:
                reply = refusal
            with reply:
                return reply.status, reply.headers, reply.read(MAX_REPLY).decode(errors="replace").strip()
        except (OSError, http.client.HTTPException, ValueError) as error:
            raise NotDelivered(f"{self.name} cannot be reached ({getattr(error, 'reason', error)})") from None

    def _check(self, status: int, headers: Message, body: str) -> None:
        wait = _limit(headers, _EVENTS)
        if status == 429 and not wait and _limits(headers):
            return  # Sentry answers so for a limit on any other category, though it took the event.
        if wait or status == 429:
            wait = wait or headers.get("Retry-After", "60")
            when = f"in {wait} s" if wait.replace(".", "").isdigit() else f"after {wait}"
            raise NotDelivered(f"{self.name} limits the rate; try again {when}")
        is_page = body.startswith("<")
        if not 200 <= status < 300:
            detail = headers.get("X-Sentry-Error") or headers.get("Location") or ("" if is_page else body)
            failure = Rejected if status in (400, 413) else NotDelivered
            raise failure(f"{self.name} refused it (HTTP {status}{': ' if detail else ''}{detail})")
        if is_page:
            raise NotDelivered(f"{self.name} answered with a web page, so it is not a Sentry server")


def send_once(
    reports: Iterable[tuple[Path, ReportData]], server: Server, folder: Path, *, is_chosen: bool
) -> Iterator[Outcome]:
    """Stops at a failure that the next report would meet too. `is_chosen`: the user picked the report."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with open(folder / LEDGER, "a+", encoding="utf-8", errors="replace") as ledger:
        fcntl.flock(ledger, fcntl.LOCK_EX)  # Else two commands at once would both send a report.
        ledger.seek(0)
        sent = set(ledger)
        for path, report in reports:
            entry, event_id = f"{report['id']} {server.name}\n", report["id"].replace("-", "")
            if entry in sent:
                yield Outcome(path, event_id, was_sent_before=True)
                continue
            # A machine keeps its environment, but a backlog may span releases.
            is_local = (
                report["origin"] in ("process", "attach") and report["system"].get("host") == platform.node()
            )
            release = _at_the_crash("SENTRY_RELEASE", report, ours_applies=is_chosen)
            environment = _at_the_crash("SENTRY_ENVIRONMENT", report, ours_applies=is_chosen or is_local)
            try:
                server.send(report, release, environment)
            except NotDelivered as failure:
                yield Outcome(path, event_id, failure=failure)
                if not isinstance(failure, Rejected):
                    return
            else:
                print(entry, end="", file=ledger, flush=True)
                sent.add(entry)
                yield Outcome(path, event_id)


def _at_the_crash(variable: str, report: ReportData, ours_applies: bool) -> str | None:
    """Unredacted, since Sentry matches it against the names that it knows."""
    if recorded := report["environment"].get(variable):
        return None if REMOVED in recorded else recorded
    return (os.environ.get(variable) or None) if ours_applies else None


def _limits(headers: Message) -> dict[str, str]:
    """The seconds to wait, for each category. Any reply may carry limits, even 200."""
    limits = ",".join(headers.get_all("X-Sentry-Rate-Limits", ())).split(",")
    fields = (f"{limit.strip()}:".split(":") for limit in limits if limit.strip())
    return {category: seconds for seconds, categories, *_ in fields for category in categories.split(";")}


def _limit(headers: Message, categories: frozenset[str]) -> str | None:
    return next((seconds for category, seconds in _limits(headers).items() if category in categories), None)


def _envelope(event: Json, attached: ReportData | None) -> bytes:
    envelope = Envelope({"event_id": event["event_id"], "sent_at": datetime.now(timezone.utc).isoformat()})
    envelope.add_item(Item(json.dumps(event).encode(), type="event", content_type="application/json"))
    if attached:
        content = encode_report(attached).encode()
        envelope.add_item(
            Item(content, type="attachment", content_type="application/json", filename="crashguard.json")
        )
    return bytes(envelope.serialize())
