"""The tables that follow the stacks in a view of everything."""

from __future__ import annotations

from crashguard.render import details
from crashguard.render.details import Table
from crashguard.report.types import Library, ReportData
from crashguard.report.words import package_label


def appendices(report: ReportData) -> list[tuple[str, Table]]:
    """Each table that has rows, with its title."""
    generator = report["generator"]
    tables = {
        "Breadcrumbs": details.breadcrumb_table(report),
        "Process": details.process_table(report),
        "System": details.system_table(report),
        "Environment": details.environment_table(report),
        "Libraries, in load order": [
            (each["base"] or "", library_text(each)) for each in report["libraries"]
        ],
        "Memory map": [
            (f"{mapping['start']}-{mapping['end']}", f"{mapping['permissions']} {mapping['path'] or ''}")
            for mapping in report["memory_map"]
        ],
        "Problems in making this report": details.problem_table(report),
        "This report": [
            ("Fingerprint", report["fingerprint"]),
            ("Id", report["id"]),
            ("Made by", f"{generator['name']} {generator['version']}"),
        ],
    }
    return [(title, table) for title, table in tables.items() if table]


def library_text(library: Library) -> str:
    package, build_id = library["package"], library["build_id"]
    notes = [package and package_label(package), build_id and f"build id {build_id}"]
    known = "; ".join(filter(None, [*notes, *details.library_notes(library)]))
    return f"{library['path']} ({known})" if known else library["path"]
