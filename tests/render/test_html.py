"""The page in headless Chromium."""

import shutil

import pytest
from sample_reports import HOSTILE, crash, hostile, store


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, cli, tmp_path):
    """Open a report's page offline. It may ask for no other file, and raise no error or dialog."""
    context, events = browser.new_context(offline=True), []

    def open_page(report, *options):
        file = tmp_path / "report.html"
        file.write_text(cli("show", store(tmp_path, report), "--format", "html", *options).stdout)
        page = context.new_page()
        for name in ("request", "pageerror", "dialog", "console"):
            page.on(name, lambda event: events.append(event))
        page.goto(file.as_uri())
        return page

    yield open_page
    context.close()
    assert len(events) == 1, events


def test_the_cause_and_the_users_frame_show_and_the_rest_unfolds(show):
    page = show(crash())
    text = page.inner_text("body")
    assert all(words in text for words in ("A null pointer was read.", "return grid.sum(rows)", "length 3"))
    assert "0x8 is in no mapping" in page.inner_text("figure")
    assert "marisol" not in page.content()
    for name in ("cfunction_call", "poll"):
        frame = page.get_by_text(name, exact=True)
        assert not frame.is_visible()
        for fold in frame.locator("xpath=ancestor::details/summary").all():
            fold.click()
        assert frame.is_visible()


def test_the_libraries_can_be_searched(show):
    page = show(crash())
    page.fill("input", "FASTGRID 2.4")
    assert page.locator("tbody tr:visible").count() == 1
    assert page.get_by_role("status").inner_text() == "1 of 3"


def test_light_and_dark(show):
    page = show(crash())
    for scheme, is_light in (("light", True), ("dark", False)):
        page.emulate_media(color_scheme=scheme)
        style = page.evaluate("({...getComputedStyle(document.querySelector('article'))})")
        paper, ink = (int(style[name][4:].split(",")[0]) for name in ("backgroundColor", "color"))
        assert (paper > 200, ink < 60) == (is_light, is_light)


def test_the_programs_text_stays_text_and_fits_a_phone(show):
    page = show(hostile(), "--all")
    page.set_viewport_size({"width": 390, "height": 800})
    assert HOSTILE.partition("\x1b")[0] in page.inner_text("h1")
    assert (page.locator("script").count(), page.locator("a").count()) == (1, 0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
