"""Remove tokens, passwords and URL credentials.

A secret is known by its name (`password=...`) or by its form (`ghp_...`), never by looking random: build
ids, hashes and mangled symbols look random too. Every pattern takes time in proportion to the text.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from crashguard.report.roles import all_stacks
from crashguard.report.types import ReportData

REMOVED = "[removed]"
MAX_ECHOES = 100  # Secrets that are also looked for where they have no name.

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_FILLERS = frozenset(("value", "str", "string", "text", "bytes", "hex", "b", "base", "hash", "header"))
_SECRET_ENDINGS = (
    *("password", "passwords", "passwd", "passphrase", "passcode", "secret", "secrets", "credential"),
    *("credentials", "creds", "apikey", "accesskey", "secretkey", "privatekey", "authkey", "sessionid"),
)
_SECRET_WORDS = frozenset(("auth", "authorization", "bearer", "cookie", "cookies", "jwt", "pw", "pwd"))
_SECRET_KEYS = re.compile(
    "access|account|admin|api|app|auth|client|consumer|deploy|encryption|fernet|hmac|licen[cs]e|master"
    "|private|secret|service|session|shared|signing|ssh|storage|subscription"
)
# What stands before `token`, `pass` or `KEY` in the names of parsers, models and tables.
_INNOCENT_KINDS = re.compile(
    "backward|bos|cache|cancel|cancellation|cls|cur|current|end|eos|first|foreign|forward|last|mask|max|min"
    "|multi|next|num|one|pad|partition|per|prev|primary|render|row|second|sep|single|sort|special|start|stop"
    "|two|unk"
)

_KNOWN_FORMS = re.compile(
    r"(?<![\w-])(?:gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|gl(?:pat|rt|dt)-[\w.-]{16,}"
    r"|xox[abeprs]-[\w-]{10,}|[sr]k_(?:live|test)_\w{10,}|sk-(?=[\w-]{0,60}[A-Z\d])[\w-]{20,}"
    r"|(?:hf|npm|gsk)_[A-Za-z0-9]{30,}|pypi-Ag[\w-]{20,}|A[KS]IA[A-Z0-9]{16}\b|AIza[\w-]{30,}"
    r"|ya29\.[\w-]{20,}|hvs\.[\w-]{20,}|sntry[su]_[\w+/=]{20,}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"
    r"|(?<=\b[Bb]earer )(?=[A-Za-z]{0,15}[\d._-]|\w{16})[\w.~+/=-]{8,}"
    r"|(?<=hooks\.slack\.com/services/)[\w/]+"
    r"|(?:(?<=[?&]sig=)|(?<=[?&]key=)|(?<=[?&-][Ss]ignature=))[\w%+/=-]{8,}"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?s:.*?)(?:-----END [A-Z ]{0,20}PRIVATE KEY-----|\Z)",
    re.ASCII,
)
# The second form is a password with an unescaped slash; a port and a path are not one.
_URL_CREDENTIALS = re.compile(r"(?<=://)(?!git@)(?:[^\s/\"']+|[^\s/:]{1,99}:(?!\d+/)[^\s@\"']{1,199})(?=@)")
_NAME = re.compile(
    r"(?<![\w.-])(?P<name>[\w.-]+)(?:(?P<quote>\\?[\"'])\]?)?"
    r"(?P<link>(?:: ?str)?[ \t]{0,40}(?:[=!:]=|=>?|:(?!:))[ \t]{0,40}|(?<=[\"']), ?(?=[\"'])| (?![-=]))"
)
_QUOTED = re.compile(
    r"""(?:\([^,()]{0,99}, ?)?[bru]{0,2}(\\?)("{3}|'{3}|["'])(?P<secret>(?:(?!\1\2)\\?.)*)"""
)
_BARE = re.compile(r"(?:(?i:basic|bearer|token) +)?(?P<secret>(?:(?![&;,][\w.-]{1,40}=)[^\s\"'])+)")
_NO_SECRET = re.compile(
    r"(?:None|True|False|null|NULL|nullptr|true|false)\b|(?:\w+ )?\[removed\]|[A-Za-z_][\w.]{0,99}[(\[]"
    r"|\$?\{\w{0,99}\}|%s|\*{3}"
)
_PROSE = re.compile(r"(?:Assertion|[Ii]nvalid|[Ff]ailed|[Cc]annot|[Nn]ot?|[Mm]issing|[Ee]xpected|[Uu]nable) ")
_LITERAL = re.compile(r"""(["'])(?:\\.|(?!\1).)*\1?|#.*""")


def looks_secret(name: str) -> bool:
    """Whether the name of a variable, option, key or local suggests that it holds a secret."""
    words = [word.lower() for word in _WORD.findall(name[-100:])]
    while words and words[-1] in _FILLERS:
        words.pop()
    if not words or name in ("PWD", "OLDPWD"):
        return False
    last, kind = words[-1], words[-2] if len(words) > 1 else ""
    if last in _SECRET_WORDS or last.endswith(_SECRET_ENDINGS):
        return True
    if last == "key" and not (kind and name.isupper()):
        return bool(_SECRET_KEYS.fullmatch(kind))
    return (last in ("key", "pass") or last.endswith("token")) and not _INNOCENT_KINDS.fullmatch(kind)


def scrub(text: str) -> str:
    return _Scrubber().text(text)


def scrub_command(argv: list[str]) -> list[str]:
    return _Scrubber().command(argv)


def scrub_report(report: ReportData) -> None:
    """Remove secrets in place. One that is recognised in one part goes from the other parts too."""
    scrubber = _Scrubber()
    _rewrite(report, scrubber.text, scrubber.source, scrubber.named, scrubber.command)
    # A short plain word, such as the password "postgres", would take innocent text with it.
    echoes = [s for s in scrubber.found if 6 <= len(s) <= 500 and (len(s) >= 12 or not s.isalpha())]
    if echoes:
        choices = "|".join(map(re.escape, sorted(echoes[:MAX_ECHOES], key=len, reverse=True)))
        pattern = re.compile(rf"(?<![A-Za-z0-9])(?:{choices})(?![A-Za-z0-9])")

        def remove(text: str) -> str:
            return pattern.sub(REMOVED, text)

        _rewrite(report, remove, remove, lambda _, value: remove(value), lambda argv: [*map(remove, argv)])


def _rewrite(
    report: ReportData,
    text: Callable[[str], str],
    source: Callable[[str], str],
    named: Callable[[str, str], str],
    command: Callable[[list[str]], list[str]],
) -> None:
    """Pass each piece of the program's own text through the function for its kind."""
    process = report["process"]
    if argv := process.get("command"):
        process["command"] = command(argv)
    if (parent := process.get("parent")) and parent["command"]:
        parent["command"] = command(parent["command"])
    report["message"] = report["message"] and text(report["message"])
    report["environment"] = {k: v and named(k, v) for k, v in report["environment"].items()}
    report["annotations"] = {text(k): named(k, v) for k, v in report["annotations"].items()}
    for crumb in report["breadcrumbs"]:
        crumb["text"] = text(crumb["text"])
    for problem in report["problems"]:
        problem["reason"] = text(problem["reason"])
    for finding in report["findings"]:
        finding["summary"] = text(finding["summary"])
        finding["evidence"] = [text(line) for line in finding["evidence"]]
        finding["advice"] = finding["advice"] and text(finding["advice"])
    for thread in report["threads"]:
        thread["name"] = thread["name"] and text(thread["name"])
        thread["annotations"] = {text(k): named(k, v) for k, v in thread["annotations"].items()}
    for frame in (frame for stack in all_stacks(report) for frame in stack):
        if frame["kind"] == "python":
            frame["source"] = frame["source"] and source(frame["source"])
            for local in frame["locals"] or ():
                local["value"] = local["value"] and named(local["name"], local["value"])


class _Scrubber:
    """Removes secrets from each kind of text, and remembers them."""

    def __init__(self) -> None:
        self.found: dict[str, None] = {}  # An ordered set.

    def text(self, text: str) -> str:
        return self._by_name(self._by_form(text), bare_values=True)

    def source(self, line: str) -> str:
        """In code only a literal or a comment can hold a secret: `token=token` does not."""
        line = self._by_name(self._by_form(line), bare_values=False)
        return _LITERAL.sub(lambda literal: self._by_name(literal[0], bare_values=True), line)

    def named(self, name: str, value: str) -> str:
        if value and looks_secret(name) and not _NO_SECRET.fullmatch(value):
            return self._remove(value.removeprefix("b'").strip("'\""))
        return self.text(value)

    def command(self, argv: list[str]) -> list[str]:
        scrubbed = []
        for before, word in zip(["", *argv], argv, strict=False):
            name, equals, value = word.partition("=")
            if _takes_secret(before) and not word.startswith("--"):
                scrubbed.append(self._remove(word))
            elif equals and re.fullmatch(r"[\w.+-]+", name) and looks_secret(name):
                scrubbed.append(f"{name}={self.named(name, value)}")
            else:
                scrubbed.append(self.text(word))
        return scrubbed

    def _remove(self, secret: str) -> str:
        if secret != REMOVED:
            self.found[secret] = None
        return REMOVED

    def _by_form(self, text: str) -> str:
        text = _KNOWN_FORMS.sub(lambda match: self._remove(match[0]), text)
        return _URL_CREDENTIALS.sub(lambda match: self._remove(match[0].split(":", 1)[-1]), text)

    def _by_name(self, text: str, bare_values: bool) -> str:
        pieces, done = [], 0
        for name in _NAME.finditer(text):
            if name.start() >= done and (span := _value_span(name, bare_values)):
                pieces += [text[done : span[0]], self._remove(text[span[0] : span[1]])]
                done = span[1]
        return "".join(pieces) + text[done:]


def _takes_secret(word: str) -> bool:
    is_option = word.startswith("-") and "=" not in word and " " not in word
    return is_option and not word.startswith(("--no-", "--use-", "--ask-")) and looks_secret(word)


def _value_span(name: re.Match[str], bare_values: bool) -> tuple[int, int] | None:
    """Where the secret lies that follows this name and its `=`, `:` or space, if one does."""
    text, start, link = name.string, name.end(), name["link"].strip()
    if not (looks_secret(name["name"]) if link else _takes_secret(name["name"])):
        return None
    if link == "," and not (name["name"].isupper() or name["name"].startswith("-")):
        return None  # getenv("API_KEY", "default") holds one; ["password", "email"] does not.
    labels = link == ":" and not name["quote"]
    if labels and (text[name.start() - 1 : name.start()] == "/" or _PROSE.match(text, start)):
        return None  # /etc/passwd: No such file
    shortest = 8 if name["name"].lower() in ("token", "pass") and link != "=" else 1  # Unexpected token: ')'
    if value := _QUOTED.match(text, start):
        secret = value["secret"]
        if _NO_SECRET.fullmatch(secret):
            return None
    elif bare_values and link not in ("==", "!=") and not _NO_SECRET.match(text, start):
        value = _BARE.match(text, start)
        secret = value["secret"].rstrip(".,;)]}\\") if value else ""
    if not value or len(secret) < shortest:
        return None
    return value.start("secret"), value.start("secret") + len(secret)
