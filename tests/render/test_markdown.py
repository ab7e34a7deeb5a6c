import random
import re
from html.parser import HTMLParser

import pytest
from sample_reports import FAST, HOSTILE, crash, finding, hostile, library, native, thread

from crashguard.render.markdown import render_markdown

cmarkgfm = pytest.importorskip("cmarkgfm")
OWN_TAGS = {"h3", "p", "strong", "ul", "li", "pre", "code", "details", "summary", "sub"}


class Rendered(HTMLParser):
    """The page as GitHub would make it, with raw HTML let through so that any would show."""

    def __init__(self, markdown):
        super().__init__()
        self.tags, self.open, self.prose, self.code = set(), [], "", ""
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, cmarkgfm.Options.CMARK_OPT_UNSAFE))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        if "code" in self.open:
            self.code += data
        else:
            self.prose += data


def test_the_cause_and_the_stack_lead_and_the_rest_is_folded():
    lead, _, folded = render_markdown(crash()).partition("<details>")
    assert re.search(r"A null pointer was read.*grid_sum.*~/train.py:14.*fastgrid 2.4.1", lead, re.S)
    assert all(words in folded and words not in lead for words in ("pool", "68220ae2", "LD_PRELOAD"))
    assert not re.search("marisol|gpu-box", lead + folded)


@pytest.mark.parametrize("full", [False, True])
def test_the_programs_text_stays_text(full):
    markdown = render_markdown(hostile(), full=full)
    page = Rendered(markdown)
    assert all(line.isprintable() for line in markdown.split("\n"))
    assert page.tags <= OWN_TAGS
    assert not re.search("[@#<`]|http", page.prose)
    assert HOSTILE.partition("\x1b")[0] in page.code


def test_no_mix_of_markup_gets_out_of_a_finding():
    pieces = [*"`*_~[]()<>!#@\\|&$:- \n", "```", "www.a.io", "a@b.io", "GH-1", "<b>", "1.", "word", "    "]
    chance, report = random.Random(3), crash()
    for _ in range(300):
        text = "".join(chance.choices(pieces, k=chance.randrange(1, 12)))
        report["findings"] = [finding("x", summary=text, evidence=[text], advice=text)]
        page = Rendered(render_markdown(report | {"signature": text, "message": text}))
        assert page.tags <= OWN_TAGS | {"ol"}, text
        assert not re.search(r"[@#<`*$]|www|GH-1", page.prose), text


def test_what_a_finding_quotes_is_code_without_its_backticks():
    advice = "If `row` is NULL, use `crashguard run --guard-heap` (`-v`), not `a' or `b'."
    page = Rendered(render_markdown(crash(findings=[finding("x", advice=advice)])))
    assert "rowcrashguard run --guard-heap-v`a'`b'" in page.code
    assert "If  is NULL, use  (), not  or ." in page.prose


def test_a_huge_report_fits_an_issue_and_keeps_the_cause_and_the_stack():
    report = crash()
    report["threads"] += [thread([native(f"f{n}_{m}", FAST) for m in range(60)], n) for n in range(100, 400)]
    report["libraries"] += [library(f"/usr/lib/{'x' * 100}{n}.so") for n in range(900)]
    markdown = render_markdown(report)
    assert len(markdown.encode()) <= 65_536
    assert all(words in markdown for words in ("A null pointer", "grid.sum(rows)", "LD_PRELOAD", "Shortened"))
    assert Rendered(markdown).open == []
