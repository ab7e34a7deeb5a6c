"""`crashguard send`: send reports to Sentry, once each."""

from __future__ import annotations

import os
from importlib.util import find_spec

from crashguard.cli._arguments import Parser
from crashguard.cli._reports import open_chosen
from crashguard.render.terminal import note, printable
from crashguard.report.errors import InputError
from crashguard.reporter.stored import readable_reports


def main(arguments: list[str]) -> int:
    parser = Parser("send", epilog="SENTRY_DSN names the server. What is sent is redacted.")
    parser.add_report()
    parser.add_argument("--all", action="store_true", help="every report in the folder that is not yet sent")
    options = parser.parse_args(arguments)
    if options.all and options.report:
        parser.error("--all takes no REPORT (name a folder with --dir)")
    if not (dsn := os.environ.get("SENTRY_DSN")):
        raise InputError(
            "SENTRY_DSN is not set; Sentry shows it in the project's settings, under Client Keys"
        )
    if not find_spec("sentry_sdk"):
        raise InputError("send needs sentry-sdk: pip install 'crashguard[sentry]'")
    from crashguard.share.sending import send_once
    from crashguard.share.sentry import Server

    reports = readable_reports(options.dir) if options.all else [open_chosen(options)]
    server = Server(dsn)
    status = delivered = skipped = 0
    for each in send_once(reports, server, options.dir, is_chosen=not options.all):
        if each.failure:
            note(f"{each.path.name} was not sent: {each.failure}")
            status = 1
        elif each.was_sent_before:
            skipped += 1
        else:
            print(printable(f"Sent {each.path.name} to {server.name} as event {each.event_id}"))
            delivered += 1
    if delivered and not server.takes_attachments:
        note(f"{server.name} limits attachments, so events went without their JSON report")
    if not (status or delivered):
        print(f"Nothing to send: {skipped} already sent to {server.name}." if skipped else "Nothing to send.")
    return status
