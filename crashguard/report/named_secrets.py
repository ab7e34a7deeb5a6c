"""Secrets that are known by a name beside them: in settings, options, pairs, containers, calls and tags.

Patterns are compiled on first use, which is only after a suspicious name. No stretch of the text is read
more than a bounded number of times.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from crashguard.report.secret_forms import Span
from crashguard.report.secret_names import Suspicion, may_be_secret, mentions_secret, suspicion

MAX_ELEMENT = 8192  # The text between two XML tags.
MAX_VALUE_BEFORE = 300

_ASSIGNS = (
    r"(?:\\?[\"'`]\]?)?(?:: ?str)?[ \t]{0,40}(?P<sign>[=!:]=|=>?|:(?!:)|(?<= )->)"
    r"[ \t]{0,40}(?:\n[ \t]{1,40})?"
)
# The name is itself a value, as in {"name": "PASSWORD", "value": ...} or <add key="Password" value=...>.
_VALUE_FIELD = (
    r"(?:\\?[\"']|</\w{1,20}>)?(?:[ ,]{1,2}[\"']?\w{1,20}[\"']?[:=] ?[\"']\w{0,20}[\"']){0,2}?"
    r"[\s,]{0,40}\\?[\"'<]?\w{0,12}[Vv]alue\\?[\"']? ?[:=>] ?"
    r"|</key>\s{0,40}<string>|[\"']>(?=[^\s<]{1,999}</)"
)
_VALUE_FIRST = r"""[Vv]alue["']?[:=] ?["']([^"']+)["'],? ?["']?(?:[Nn]ame|[Kk]ey)["']?[:=] ?["']$"""
_QUOTED = r"""[bruEN]{0,2}(\\?)("{3}|'{3}|["'])(?P<secret>(?:(?<=\w)''(?=\w)|(?!\1\2)\\?.)*)(?:\1\2)?"""
_CONTAINER = r"(?:[\w.]{1,40}\()?[\[({]"
_SCHEME = r"(?:(?i:basic|bearer|token) +)?"
_BARE = rf"{_SCHEME}(?P<secret>(?:(?![&;,][\w.-]{{1,40}}=|</)[^\s\"'])+)"
_REST_OF_LINE = rf"{_SCHEME}(?P<secret>(?:=\"[^\"\n]*\"?|[^\n\"'])+)"
_REST_OF_SETTING = r"(?P<secret>\{[^}\n]{0,199}\}|[^;=\n\"']{1,99}(?=;[\w ]{1,40}=|;?$))"
_LIST_ITEMS = r"(?P<secret>- [^\n]*(?:\n[ \t]{0,40}- [^\n]*)*)"  # In YAML.
_NO_SECRET = (
    r"(?:None|True|False|null|NULL|nullptr|true|false)\b|(?:\w+ )?\[removed\]"
    r"|[A-Za-z_][\w.]{0,99}[(\[][\w.]{0,40}[]),=\"']"
    r"|\$?\{\w{0,99}\}|%s|\*{3}"
)
_PROSE = r"(?:Assertion|[Ii]nvalid|[Ff]ailed|[Cc]annot|[Nn]ot?|[Mm]issing|[Ee]xpected|[Uu]nable) "
_DOUBTFUL_OPTIONS = ("-api", "-access", "-assertion", "-code", "-signature", "-ticket")
# What follows "password" in a list of columns.
_FIELDS = ("email", "user", "username", "name", "host", "id", "password", "token", "secret", "api_key")


def spans_by_name(text: str, is_code: bool = False) -> Iterator[Span]:
    """In code only a literal can be a secret: `token=token` holds none."""
    if not (mentions_secret(text) or any(option in text for option in _DOUBTFUL_OPTIONS)):
        return
    reader = _Reader(text, is_code)
    done = 0
    for name in re.finditer(r"[\w.-]+", text):
        if name.start() >= done and (level := suspicion(name[0]) or option_suspicion(name[0])):
            for start, end in reader.after(name, level):
                if level is Suspicion.SURE:  # Under a doubtful name, sure ones may lie between the secrets.
                    done = max(done, end)
                yield start, end


def spans_in_value(value: str, level: Suspicion) -> Iterator[Span]:
    """For the whole value of a variable or an option, which may be a `repr`."""
    reader = _Reader(value, is_code=False)
    if level is Suspicion.SURE and re.fullmatch(_NO_SECRET, value):
        return
    if level is Suspicion.DOUBTFUL and value.startswith(("[", "(", "{", "'", '"', "b'")):
        yield from reader.value(0, level)
    elif level is Suspicion.SURE or (level and may_be_secret(value)):
        yield 0, len(value)


def option_suspicion(word: str) -> Suspicion:
    """Of the word that follows this one in a command."""
    is_option = word.startswith("-") and "=" not in word and " " not in word
    is_switch = word.startswith(("--no-", "--use-", "--ask-"))
    if not is_option or is_switch:
        return Suspicion.NONE
    return suspicion(word) or Suspicion(word.endswith(_DOUBTFUL_OPTIONS))


class _Reader:
    def __init__(self, text: str, is_code: bool) -> None:
        self._text, self._is_code = text, is_code
        self._read_to = dict.fromkeys(Suspicion, 0)

    def _match(self, pattern: str, start: int) -> re.Match[str] | None:
        return re.compile(pattern).match(self._text, start)

    def after(self, name: re.Match[str], level: Suspicion) -> Iterator[Span]:
        end, word = name.end(), name[0].lower()
        before, following = self._text[max(name.start() - 12, 0) : name.start()], self._text[end : end + 1]
        if not following:
            return
        if word in ("token", "pass", "pin") and following != "=" and following not in "\"'>":
            level = Suspicion.DOUBTFUL  # Unexpected token: ')'
        if following in "> " and re.search(r"<(?:\w+:)?$", before) and (inside := self._element(name)):
            if level is Suspicion.SURE or may_be_secret(self._text[slice(*inside)]):
                yield inside
        elif link := self._match(_ASSIGNS, end):
            yield from self._assigned(name, link, before, level)
        elif following in "\"'\\<\n, " and (link := self._match(_VALUE_FIELD, end)):
            yield from self.value(link.end(), level, _BARE)
        elif following in "\"'" and (value := self._value_before(name.start())):
            yield from self._judged(value.span(1), level)
        elif following in "\"'\\" and (link := self._match(r"\\?[\"'], ?", end)):
            if not self._is_field(link.end()):
                yield from self.value(link.end(), level)
        elif following == "(":
            if not re.search(r"(?:^|[._])(?:get|read|load|fetch)", word):  # Their argument is a name.
                yield from self._items(end, level, keeps_user=True, has_bare_items=False)
        elif (gap := self._match(r"[ \t]{1,40}(?:is )?", end)) and word.startswith("-"):
            if option_suspicion(word) and not self._text.startswith("-", gap.end()):
                yield from self.value(gap.end(), level, _BARE)
        elif gap and (level is Suspicion.SURE or word in ("token", "key")):
            is_quoted = self._match(r"[EN]?['\"]", gap.end())  # As in SQL.
            yield from self.value(gap.end(), level if is_quoted else Suspicion.DOUBTFUL, _BARE)

    def _assigned(
        self, name: re.Match[str], link: re.Match[str], before: str, level: Suspicion
    ) -> Iterator[Span]:
        start, word, is_label = link.end(), name[0].lower(), link[0].lstrip().startswith(":")
        if is_label and (re.search(r"\S/$", before) or self._match(_PROSE, start)):
            return  # /etc/passwd: No such file
        if link["sign"] in ("==", "!="):
            yield from self.value(start, Suspicion.DOUBTFUL if word.endswith(("token", "pass")) else level)
        elif word.endswith(("cookie", "passphrase", "mnemonic", "authorization")) and is_label:
            yield from self.value(start, level, _REST_OF_LINE)
        elif "\n" in link[0] and self._text.startswith("- ", start):
            yield from self.value(start, level, _LIST_ITEMS)
        elif level is Suspicion.SURE and self._is_setting(start, before):
            yield from self.value(start, level, _REST_OF_SETTING)
        else:
            yield from self.value(start, level, _BARE)

    def value(self, start: int, level: Suspicion, bare: str | None = None) -> Iterator[Span]:
        """The secrets in the value that starts here. `bare` is the pattern of one that has no quotes."""
        if start < self._read_to[level]:
            return
        if (opening := self._match(_CONTAINER, start)) and bare != _REST_OF_SETTING:
            if not self._match(_NO_SECRET, opening.end() - 1):
                yield from self._items(opening.end() - 1, level, opening[0] == "(", not self._is_code)
        elif quoted := self._match(_QUOTED, start):
            yield from self._judged(quoted.span("secret"), level)
        elif bare and not self._is_code and not self._match(_NO_SECRET, start):
            yield from self._bare(start, level, bare)

    def _bare(self, start: int, level: Suspicion, pattern: str) -> Iterator[Span]:
        if found := self._match(pattern, start):
            first = found.start("secret")
            secret = found["secret"].rstrip("" if pattern == _REST_OF_SETTING else ".,;)]}\\")
            self._read_to[level] = found.end()
            yield from self._judged((first, first + len(secret)), level)

    def _judged(self, span: Span, level: Suspicion) -> Iterator[Span]:
        self._read_to[level] = max(self._read_to[level], span[1])
        value = self._text[slice(*span)]
        if (level is Suspicion.SURE or may_be_secret(value)) and not re.fullmatch(_NO_SECRET, value):
            yield span

    def _items(self, start: int, level: Suspicion, keeps_user: bool, has_bare_items: bool) -> Iterator[Span]:
        """Each item, to the closing bracket. A dict's key and the user in ("user", "password") may stay."""
        if start < self._read_to[level]:
            return
        depth = 0
        pattern = re.compile(rf"{_QUOTED}|\[removed\]|[][(){{}}\n]|[^][(){{}}\s,:=\"']+")
        for count, item in enumerate(pattern.finditer(self._text, start)):
            self._read_to[level] = max(self._read_to[level], item.end())
            depth += (item[0] in "[({") - (item[0] in "])}")
            if depth <= 0 or (item[0] == "\n" and not has_bare_items):
                return
            is_quoted, following = item["secret"] is not None, self._text[item.end() : item.end() + 1]
            if is_quoted or (has_bare_items and item[0] not in "[](){}\n"):
                is_name = following in (":", "=", "(") or (keeps_user and count == 1 and following == ",")
                span = item.span("secret" if is_quoted else 0)
                yield from self._judged(span, Suspicion.DOUBTFUL if is_name else level)

    def _is_setting(self, start: int, before: str) -> bool:
        """Whether the value is in a connection string, where it may hold spaces."""
        value = self._match(_REST_OF_SETTING, start)
        return bool(value and (before.endswith(";") or self._text.startswith(";", value.end())))

    def _value_before(self, start: int) -> re.Match[str] | None:
        return re.compile(_VALUE_FIRST).search(self._text, max(start - MAX_VALUE_BEFORE, 0), start)

    def _is_field(self, start: int) -> bool:
        found = self._match(r"[\"']([A-Za-z_-]{1,30})[\"']", start)
        return bool(found and (found[1] in _FIELDS or found[1].startswith("--")))

    def _element(self, name: re.Match[str]) -> Span | None:
        """What an XML tag encloses. A template's argument and a placeholder have no closing tag."""
        if not (tag := self._match(r"(?: [^<>]{0,200})?>", name.end())):
            return None
        start = tag.end()
        limit = start + MAX_ELEMENT
        closing = max(self._text.find(f"{mark}{name[0]}>", start, limit) for mark in "/:")
        if closing >= 0:
            return start, max(self._text.rfind("</", start, closing + 1), start)
        cut = self._match(r"(?:<!\[CDATA\[)?\w[^\s<>]*(?:<[/\w:.]{0,99})?$", start)
        return cut.span() if cut else None
