"""A stack as HTML, with what is folded one click away."""

from crashguard.render.details import Table, local_text
from crashguard.render.html.markup import Html, join, tag
from crashguard.render.stack import Fold, Row, Stacks
from crashguard.report.roles import is_users_own
from crashguard.report.types import Frame, NativeFrame, PythonFrame


def definitions(table: Table, selector: str = "dl") -> Html | None:
    return (
        tag(selector, *(join(tag("dt", name), tag("dd", value)) for name, value in table)) if table else None
    )


def stack_html(stacks: Stacks, frames: list[Frame], *, full: bool, crashed: bool = False) -> Html:
    rows = stacks.unfolded(frames) if full else stacks.folded(frames)
    top = next((row for row in rows if not isinstance(row, Fold)), None) if crashed else None
    shown = [_row(stacks, row, row is top) for row in rows]
    return tag("div.stack", *shown or [tag("div.gap", "No frames are known.")])


def _row(stacks: Stacks, row: Row, is_top: bool = False) -> Html:
    if not isinstance(row, Fold):
        return _frame(stacks, row, is_top)
    if len(row.frames) == 1 and row.frames[0]["kind"] not in ("native", "python"):
        return tag("div.gap", row.label)
    inside = (_row(stacks, inner) for inner in stacks.unfolded(row.frames))
    return tag("details", tag("summary", row.label), *inside)


def _frame(stacks: Stacks, frame: NativeFrame | PythonFrame, is_top: bool) -> Html:
    is_own = frame["kind"] == "python" and is_users_own(frame)
    notes = [*filter(None, [stacks.package(frame)]), *stacks.marks(frame)]
    call = tag(
        "div.call",
        tag("span", tag("code.function", stacks.name(frame)), *(tag("span.note", note) for note in notes)),
        tag("code.place", stacks.place(frame), title=stacks.place(frame, full=True)),
    )
    source = variables = None
    if frame["kind"] == "python":
        source = frame["source"] and tag("pre.source", frame["source"].strip())
        variables = definitions([(v["name"], local_text(v)) for v in frame["locals"] or ()], "dl.values")
    selector = f"div.frame.{frame['kind']}" + (".top" if is_top else ".mine" if is_own else "")
    language = tag("span.language", "Python" if frame["kind"] == "python" else "native")
    return tag(selector, language, call, source, variables)
