"""Turn crashguard on in a Dask cluster's workers, and bring their reports back to the client.

client.register_plugin(CrashguardPlugin())
"""

import asyncio
import contextlib
import os
import time
from pathlib import Path
from typing import Any

from distributed import WorkerPlugin

import crashguard
from crashguard.report.encoding import encode_report, parse_report
from crashguard.report.types import ReportData
from crashguard.reporter.stored import recent_crashes
from crashguard.reporter.view import Report
from crashguard.store.folder import claim, current_folder

__all__ = ["CrashguardPlugin", "reports"]

_TOPIC = "crashguard"
_CLUSTER = "Dask scheduler"
_SECONDS_BETWEEN_LOOKS = 2
_LONGEST_FIRST_LOOK = 5
_LONGEST_RESTART = 3_600  # Seconds from a crash to the start of the worker that tells of it.


class CrashguardPlugin(WorkerPlugin):
    """Takes the options of `crashguard.install`, which apply on each worker.

    A dead worker cannot send its report. Its replacement does, or any worker that sees the same folder.
    """

    name = "crashguard"

    def __init__(self, directory: str | os.PathLike[str] | None = None, **options: Any) -> None:
        self._options = {"directory": directory, "children": True, **options}
        self._cluster = os.urandom(4).hex()  # A scheduler's address is used again by the next one.

    async def setup(self, worker: Any) -> None:
        crashguard.install(**self._options)
        self._worker, self._running = worker, set[str]()
        self._label = f"{worker.scheduler.address} ({self._cluster})"
        crashguard.annotate(_CLUSTER, self._label)
        crashguard.annotate("Dask worker", str(worker.name))
        self._since, self._seen = time.time() - _LONGEST_RESTART, 0.0
        # Before any task runs: the first is often the one that killed the last worker.
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(asyncio.shield(self._look()), _LONGEST_FIRST_LOOK)
        self._lookout = asyncio.ensure_future(self._look_out())

    def teardown(self, worker: Any) -> None:
        self._lookout.cancel()

    def transition(self, key: Any, start: str, finish: str, **details: Any) -> None:
        if "executing" in (start, finish) or start == "long-running" or str(key) in self._running:
            is_running = finish in ("executing", "long-running", "cancelled", "resumed")
            (self._running.add if is_running else self._running.discard)(str(key))
            crashguard.annotate("Dask tasks", ", ".join(sorted(self._running)) or None)

    async def _look_out(self) -> None:
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
            await self._look()

    async def _look(self) -> None:
        with contextlib.suppress(OSError):
            # The folder may be on a slow server, so the event loop does not touch it.
            changed = await asyncio.to_thread(os.path.getmtime, current_folder())
            if changed != self._seen or time.time() - changed < 2 * _SECONDS_BETWEEN_LOOKS:
                self._seen = changed
                for path, report in await asyncio.to_thread(self._claim_news, self._since):
                    await self._send(path, report)

    def _claim_news(self, since: float) -> list[tuple[Path, ReportData]]:
        ours = (each for each in recent_crashes(since) if each[1]["annotations"].get(_CLUSTER) == self._label)
        return [(path, report) for path, report in ours if claim(path)][::-1]

    async def _send(self, path: Path, report: ReportData) -> None:
        """Not by the worker's own `log_event`, whose buffer the next crash would lose."""
        log_event = self._worker.scheduler.log_event
        summary = Report(report, f"{report['system'].get('host')}:{path}")
        await log_event(topic="print", msg={"args": (f"\n{summary}",), "file": 2, "flush": True})
        await log_event(topic=_TOPIC, msg=encode_report(report))


def reports(client: Any) -> list[Report]:
    """The reports that have reached the scheduler, oldest first."""
    return [Report(parse_report(text, "a worker's report")) for _, text in client.get_events(_TOPIC)]
