"""Build HTML so that every plain string is escaped."""

import re
from html import escape

from crashguard.render.terminal import printable


class Html(str):
    """Markup that is already safe."""


def join(*children: str | None) -> Html:
    return Html("".join(_safe(child) for child in children if child))


def tag(selector: str, *children: str | None, **attributes: str | float | bool) -> Html:
    """`selector` is the element's name and its classes, as in `div.row.mine`."""
    name, *classes = selector.split(".")
    if classes:
        attributes["class"] = " ".join(f"cg-{word}" for word in classes)  # Apart from a notebook's own.
    written = "".join(
        f" {key.replace('_', '-')}" + ("" if value is True else f'="{_safe(str(value))}"')
        for key, value in attributes.items()
        if value is not False
    )
    return Html(f"<{name}{written}>" + ("" if name == "input" else f"{join(*children)}</{name}>"))


def prose(text: str) -> Html:
    """A finding's text, with what stands between backticks as code."""
    parts = re.split(r"`([^`']+)`", text)
    return join(*(tag("code", part) if index % 2 else part for index, part in enumerate(parts)))


def _safe(text: str) -> str:
    if isinstance(text, Html):
        return text
    # As ASCII, the page survives any locale and any redirection.
    escaped = escape("\n".join(map(printable, text.split("\n"))))
    return escaped.encode("ascii", "xmlcharrefreplace").decode()
