import pytest
from sample_reports import crash, store

from crashguard.reporter.view import last_report, load_report


def test_a_report_as_a_dict_as_text_and_in_a_notebook(tmp_path):
    data = crash()
    path = store(tmp_path, data)
    report = load_report(str(path))
    report.to_dict()["threads"].clear()
    assert report.to_dict() == data
    assert str(path) in str(report)
    assert len(repr(report)) < 100
    shown = report._repr_mimebundle_()
    assert all("grid_sum" in view and "marisol" not in view for view in shown.values())
    assert "<script" not in shown["text/html"]


def test_the_last_report_is_the_newest_readable_one(tmp_path):
    assert last_report(tmp_path / "reports") is None
    store(tmp_path, crash(time="2020-01-01T00:00:00.000Z"))
    newer = crash(time="2021-01-01T00:00:00.000Z")
    store(tmp_path, newer)
    damaged = store(tmp_path, crash())
    damaged.write_text("{")
    assert last_report(tmp_path / "reports").to_dict() == newer
    with pytest.raises(ValueError, match="not a crashguard report"):
        load_report(damaged)
