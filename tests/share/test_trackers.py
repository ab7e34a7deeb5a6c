from urllib.parse import parse_qs, urlsplit

import pytest

from crashguard.share.trackers import Tracker, find_tracker


@pytest.mark.parametrize(
    ("urls", "expected"),
    [
        (
            {"Homepage": "https://a.org", "Bug Tracker": "https://github.com/a/b/issues"},
            "github https://github.com/a/b",
        ),
        (
            {"Funding": "https://github.com/sponsors/a", "Code": "http://www.github.com/a/b.git"},
            "github https://github.com/a/b",
        ),
        ({"Changelog": "https://github.com/a/b/blob/main/NEWS#top"}, "github https://github.com/a/b"),
        ({"Source": "https://gitlab.com/a/sub/b/-/tree/main"}, "gitlab https://gitlab.com/a/sub/b"),
        ({"Issues": "https://code.a.org/a/b/-/issues"}, "gitlab https://code.a.org/a/b"),
        (
            {"Source": "https://github.com/a/b", "Tracker": "https://bugs.a.org/?p=b"},
            "other https://bugs.a.org/?p=b",
        ),
        ({"Homepage": "https://a.org/"}, "other https://a.org/"),
    ],
)
def test_the_tracker_is_found_among_a_packages_urls(urls, expected):
    assert " ".join(find_tracker(urls)) == expected


@pytest.mark.parametrize(
    "url", ["UNKNOWN", "javascript:alert(1)", "https://a:b@github.com/a/b", "https://a.org/\x1b[0m"]
)
def test_only_plain_web_links_count(url):
    assert find_tracker({"Issues": url}) is None


@pytest.mark.parametrize(
    ("kind", "keys"), [("github", ["title", "body"]), ("gitlab", ["issue[title]", "issue[description]"])]
)
def test_text_stays_inside_its_field(kind, keys):
    title, body = "a&labels=x #1", "é + 100%\n"
    link = Tracker(kind, "https://forge.test/a/b").new_issue_link(title, body)
    assert parse_qs(urlsplit(link).query) == {keys[0]: [title], keys[1]: [body]}
