"""Secrets that are known by their own form, or by the syntax around them.

A pattern is compiled only for a text that holds one of its cues, so an ordinary crash compiles none. Each
takes time in proportion to the text, and finds a secret whose end was cut off.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from crashguard.report.secret_names import may_be_secret

Span = tuple[int, int]

SHORTEST_CUT = 190  # No text that is shorter was cut by us.

_CUT = r"(?=\.\.\.|$)"
_START = r"(?<![\w-])"
_BREAK = r"[\"', ]{1,5}"  # Between two words of a command, also as `repr` writes a list.
_WORD = r"[^\s\"']+"
_VALUE = r"""['"]?((?<=')[^'\n]+|(?<=")[^"\n]+|[^\s"';]+)"""


class Form:
    """The cues are in lower case. The secret is the pattern's group, if it has one."""

    def __init__(
        self,
        cues: tuple[str, ...],
        pattern: str,
        confirms: Callable[[str], bool] = bool,
        shortest_text: int = 0,
    ) -> None:
        self.cues, self.pattern, self.confirms, self.shortest_text = cues, pattern, confirms, shortest_text


def _token(prefixes: str, rest: str) -> Form:
    choices = prefixes.replace(".", r"\.").replace(" ", "|")
    return Form(
        tuple(prefixes.lower().split()), rf"{_START}(?:{choices})(?:{rest}|\w[\w-]{{2,30}}(?=\.\.\.))"
    )


def _option_of(tools: str, option: str) -> Form:
    """A short option that means a password to these tools alone."""
    pattern = rf"\b(?:{tools.replace(' ', '|')})\w{{0,8}}\b[^\n|;&]{{0,200}}?[\"' ]{option}({_WORD})"
    return Form(tuple(tools.split()), pattern)


def _has_secret_part(path: str) -> bool:
    return any(map(may_be_secret, path.split("/")))


# These are safe to look for in a path or a symbol too.
TOKENS = (
    _token("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"\w{20,}|[A-Za-z0-9]{4,}$"),
    _token("glpat- glrt- gldt- glptt- glcbt- dckr_pat_ pypi-Ag ya29. hvs. GOCSPX- nvapi-", r"[\w.-]{4,}"),
    _token("xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- xapp- sk_live_ sk_test_ rk_live_ rk_test_", r"[\w-]{4,}"),
    _token("whsec_ sntrys_ sntryu_ shpat_ shpss_ dop_v1_ AGE-SECRET-KEY-", r"[\w+/=]{4,}"),
    _token("sk-", r"(?=[\w-]{0,60}[A-Z\d])[\w-]{20,}"),
    _token("hf_ npm_ gsk_ r8_", r"[A-Za-z0-9]{30,}"),
    _token("AKIA ASIA", r"[A-Z0-9]{16}\b"),
    _token("AIza", r"[\w-]{30,}"),
    _token("SG.", r"[\w-]{20,24}\.[\w-]{8,}"),
    _token("eyJ", r"[\w-]{8,}(?:\.[\w-]*){2}|[\w-]{16,}(?:\.[\w-]*)?$"),
    # The second choice is a password with an unescaped slash; a port and a path are not one.
    Form(("://",), r"://(?!git@)([^\s/\"']+|[^\s/:]{1,99}:(?!\d+/)[^\s@\"']{1,199})(?=@)"),
)
COMMANDS = (
    Form(
        ("-u", "-a ", "-a'", '-a"', "-user", "-login", "-basic"),
        rf"{_START}(?:-[uU](?:{_BREAK})?|(?:-a|--[a-z-]{{0,12}}(?:user|login|basic))(?:=[\"']?|{_BREAK}))"
        rf"(?!-)[\w.@\\+-]{{0,99}}[:%](?!/|\d{{1,5}}(?![^\s\"']))({_WORD})",
    ),
    _option_of("mysql mariadb 7z", "-p"),
    _option_of("sshpass mongo login", rf"-p(?:{_BREAK})?"),
    _option_of("redis-cli valkey-cli", rf"-a{_BREAK}"),
    _option_of("sqlcmd ipmitool mosquitto zip", rf"-P{_BREAK}"),
    _option_of("openssl", rf"-[kK]{_BREAK}"),
    _option_of("ldap", rf"-w{_BREAK}"),
)
FORMS = (
    *TOKENS,
    *COMMANDS,
    Form(
        ("private key",),
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?s:.*?)(?:-----END [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----|\Z)",
    ),
    Form(("bearer ",), r"\b[Bb]earer ((?=[A-Za-z]{0,15}[\d._-]|\w{16})[\w.~+/=-]{8,})"),
    Form(("basic ",), r"\bBasic ([A-Za-z0-9+/]{8,}=*)", may_be_secret),
    Form(("sig=", "key=", "signature="), r"(?:[?&](?:sig|key)|[?&-][Ss]ignature)=([\w%+/=-]{8,})"),
    Form(("code=", "ticket="), r"[?&](?:code|ticket)=([\w%+/=.-]+)", may_be_secret),
    Form(
        ("hook",), r"(?i)://[^\s\"']{0,200}?hook[\w.-]{0,60}/(?:services/)?([^\s\"'<>)?]+)", _has_secret_part
    ),
    Form(("/bot",), r"/bot\d{5,}:([\w-]+)"),
    # A URL that was cut before its `@`.
    Form(
        ("://",),
        rf"(?m)://([^\s/:@\[]{{0,99}}:(?!\d{{1,5}}\b|[{{$<%/])[^\s@\"']{{1,199}}?|(?=[a-z]{{0,20}}[A-Z\d])\w{{12,199}}){_CUT}",
        shortest_text=SHORTEST_CUT,
    ),
    # Connection strings with no scheme: Go's and scp's, then Oracle's. An image's digest is not a host.
    Form(
        ("@",),
        r"(?<![\w/:.@-])(?!mailto:)[\w.-]{1,99}:([^\s:/\"'][^\s/\"']{0,199})@(?!sha\d|plt\b|[A-Z]+_)[\w(\[]",
    ),
    Form(("@",), r"(?<![\w/.@-])\w{1,99}/([^\s@/\"']{1,199})@(?://|\(|[\w.-]{1,199}:\d)"),
    Form(("sqlplus", "oracle"), r"(?:sqlplus(?: -\w+)?|oracle:\w{1,9}:) ?\w{1,99}/([^\s@/\"']+)"),
    Form(
        ("identified ",), rf"(?i)\bidentified (?:with \S{{1,40}} )?(?:by|as) (?:password )?(?=['\"]){_VALUE}"
    ),
    Form(("identified ",), rf"(?i)\b(?:user|role|to) \S{{1,199}} identified by (?!password ){_VALUE}"),
    Form(("password for ",), rf"(?i)\bset password for \S{{1,199}} ?= ?(?:password\()?{_VALUE}"),
    Form(
        ("insert ",),
        r"(?i)\((?=[^()]{0,300}(?:passw|pwd|secret|token|api_?key))[^()]{1,400}\) ?values ?\(([^\n;]*')",
    ),
    Form(
        ("pwd=",), r"(?:^|(?<=[;\"']))PWD=(\{[^}\n]{0,199}\}?|[^/$;\s\"'][^;\n\"']*)"
    ),  # ODBC's, not the shell's.
    Form(
        ("/key/", "/token/", "/secret/"), r"://[^\s\"']{0,200}?/(?:key|token|secret)/([\w%-]+)", may_be_secret
    ),
    Form(("pragma ",), rf"(?i)\bpragma (?:re|hex)?key ?= ?{_VALUE}"),
    Form((" password ",), r"\bmachine \S{1,199}\s+login \S{1,199}\s+password (\S+)"),
)


def spans_by_form(text: str, forms: tuple[Form, ...] = FORMS) -> Iterator[Span]:
    lower = text.lower()
    for form in {each for each in forms for cue in each.cues if cue in lower}:
        if len(text) >= form.shortest_text:
            for match in re.finditer(form.pattern, text, re.ASCII):
                if form.confirms(match[match.lastindex or 0]):
                    yield match.span(match.lastindex or 0)
