"""Find a package's bug tracker among its URLs, and make links into it."""

import re
from typing import Literal, NamedTuple
from urllib.parse import quote, urlencode

# GitHub fails past about 8,191 bytes, and its sign-in page escapes the link once more.
MAX_LINK = 6_000

_URL = re.compile(
    r"https?://(?:www\.)?(?P<host>[\w.-]+(?::\d+)?)(?P<path>/[\w.~%+/-]*)?(?:[?#][!-~]*)?", re.ASCII
)
_TRACKER_LABEL = re.compile(r"issue|bug|tracker", re.IGNORECASE)
_PROJECT_LABELS = (re.compile("source|repo|code|git", re.IGNORECASE), re.compile("home", re.IGNORECASE))
_GITLAB_HOST = re.compile(r"gitlab\.|salsa\.debian\.org$|invent\.kde\.org$")
_GITLAB_PAGE = re.compile(r"/-(?:/.*)?$|/(?:issues|tree|blob|repository)(?:/.*)?$")


class Tracker(NamedTuple):
    kind: Literal["github", "gitlab", "other"]
    url: str  # The project's, or for "other" the page that the package names.

    def new_issue_link(self, title: str, body: str) -> str:
        if self.kind == "github":
            return f"{self.url}/issues/new?{_query({'title': title, 'body': body})}"
        return f"{self.url}/-/issues/new?{_query({'issue[title]': title, 'issue[description]': body})}"

    def templates_link(self, title: str) -> str | None:
        """Where blank issues are off, GitHub sends a new issue's link to this page and drops its text.

        The page hands a title on to the template that is chosen. An issue form takes no `body`.
        """
        return f"{self.url}/issues/new/choose?{_query({'title': title})}" if self.kind == "github" else None

    def search_link(self, words: str) -> str:
        """Closed issues too: the bug may be fixed in a later release."""
        if self.kind == "github":
            return f"{self.url}/issues?{_query({'q': f'is:issue {words}'})}"
        return f"{self.url}/-/issues?{_query({'state': 'all', 'search': words})}"


def find_tracker(urls: dict[str, str]) -> Tracker | None:
    """The tracker that the package names; else the one beside its source or downloads; else its home page."""
    links = [(label, match) for label, url in urls.items() if (match := _URL.fullmatch(url.strip()))]
    for label, link in links:
        if _TRACKER_LABEL.search(label):
            return _forge(link) or Tracker("other", link[0])
    ranked = [link for wanted in _PROJECT_LABELS for label, link in links if wanted.search(label)]
    forges = (_forge(link) for link in [*ranked, *(link for _, link in links)])
    return next(filter(None, forges), Tracker("other", ranked[0][0]) if ranked else None)


def _forge(link: re.Match[str]) -> Tracker | None:
    host, path = link["host"].lower(), link["path"] or ""
    if host in ("github.com", "codeload.github.com"):
        parts = path.strip("/").split("/")
        if len(parts) >= 2 and parts[0] not in ("sponsors", "orgs"):
            return Tracker("github", f"https://github.com/{parts[0]}/{parts[1].removesuffix('.git')}")
    elif _GITLAB_HOST.match(host) or "/-/" in path:
        project = _GITLAB_PAGE.sub("", path).rstrip("/").removesuffix(".git")
        if project.count("/") >= 2:
            return Tracker("gitlab", f"https://{host}{project}")
    return None


def _query(fields: dict[str, str]) -> str:
    return urlencode(fields, quote_via=quote)
