import pytest

from crashguard.collect.fault.uses import Use


@pytest.mark.parametrize(
    ("call", "is_receiver", "releases"),
    [
        ("close", True, True),
        ("Destroy", True, True),
        ("delete", True, False),  # As in db.delete(key).
        ("close_tab", True, False),
        ("FPDF_CloseDocument", False, True),
        ("sqlite3_close_v2", False, True),
        ("TessBaseAPIDelete", False, True),
        ("free", False, True),
        ("resize", False, False),  # As in cv2.resize(image).
        ("delete", False, False),
        ("isclose", False, False),
        ("get_free_space", False, False),
    ],
)
def test_which_calls_release_an_object(call, is_receiver, releases):
    assert Use("handle", 8, "app.py:1", call, 0, is_receiver).releases == releases
