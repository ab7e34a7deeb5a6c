"""A stack as HTML, with what is folded one click away."""

from crashguard.render.details import Table, local_text
from crashguard.render.html.markup import Html, join, prose, tag
from crashguard.render.stack import NO_FRAME, Fold, Row, Stacks, builtin_place
from crashguard.render.variables import fault_text, value_text
from crashguard.report.roles import is_users_own
from crashguard.report.types import Builtin, Frame, Local, NativeFrame, PythonFrame

OPEN_VARIABLES = 12  # A frame with more has them one click away, unless it is the innermost that has any.


def definitions(table: Table, selector: str = "dl") -> Html | None:
    return (
        tag(selector, *(join(tag("dt", name), tag("dd", value)) for name, value in table)) if table else None
    )


def stack_html(stacks: Stacks, frames: list[Frame], *, full: bool, crashed: bool = False) -> Html:
    rows = stacks.unfolded(frames) if full else stacks.folded(frames)
    top = next((row for row in rows if not isinstance(row, Fold)), None) if crashed else None
    first = next((row for row in rows if not isinstance(row, Fold) and row.get("locals")), None)
    shown = [_row(stacks, row, row is top, full or row is first) for row in rows]
    return tag("div.stack", *shown or [tag("div.gap", "No frames are known.")])


def _row(stacks: Stacks, row: Row, is_top: bool = False, is_open: bool = False) -> Html:
    if not isinstance(row, Fold):
        builtin = row.get("calling") if row["kind"] == "python" else None
        return join(builtin and _builtin(builtin), _frame(stacks, row, is_top, is_open))
    if len(row.frames) == 1 and row.frames[0]["kind"] not in ("native", "python"):
        return tag("div.gap", row.label)
    inside = (_row(stacks, inner) for inner in stacks.unfolded(row.frames))
    return tag("details", tag("summary", row.label), *inside)


def _builtin(builtin: Builtin) -> Html:
    name = tag("span", tag("code.function", builtin["function"]), tag("span.note", NO_FRAME))
    call = tag("div.call", name, tag("code.place", builtin_place(builtin), title=builtin["library"]))
    return tag("div.frame.native", tag("span.language", "native"), call)


def _variables(found: list[Local], is_open: bool) -> Html:
    rows = (
        join(
            tag("dt.faulted" if local.get("faulted") else "dt", local["name"]),
            tag("dd.dim" if "missing" in local else "dd", value_text(local), tag("span.type", local["type"])),
        )
        for local in found
    )
    table = tag("dl.values", *rows)
    if len(found) > OPEN_VARIABLES and not is_open:
        table = tag("details.variables", tag("summary", f"{len(found)} variables"), table)
    return join(
        *(tag("p.faulted", prose(fault_text(local))) for local in found if local.get("faulted")), table
    )


def _frame(stacks: Stacks, frame: NativeFrame | PythonFrame, is_top: bool, is_open: bool) -> Html:
    is_own = frame["kind"] == "python" and is_users_own(frame)
    notes = [*filter(None, [stacks.package(frame)]), *stacks.marks(frame)]
    call = tag(
        "div.call",
        tag(
            "span",
            tag("code.function", stacks.name(frame), title=frame["function"] or False),
            *(tag("span.note", note) for note in notes),
        ),
        tag("code.place", stacks.place(frame), title=stacks.place(frame, full=True)),
    )
    source = tag("pre.source", line.strip()) if (line := frame.get("source")) else None
    if frame["kind"] == "native":
        variables = _variables(found, is_open) if (found := frame.get("locals")) else None
    else:
        variables = definitions([(v["name"], local_text(v)) for v in frame["locals"] or ()], "dl.values")
    selector = f"div.frame.{frame['kind']}" + (".top" if is_top else ".mine" if is_own else "")
    language = tag("span.language", "Python" if frame["kind"] == "python" else "native")
    return tag(selector, language, call, source, variables)
