import re

from harness import ROOT

from crashguard.target.layout import Layout


def test_it_has_the_values_that_the_c_half_records_for_any_python():
    sources = "".join(
        (ROOT / "csrc/python" / name).read_text()
        for name in ("objects.c", "object_layout.h", "object_rows.h")
    )
    recorded = set(re.findall(r"\bX\((\w+),", sources)) - {"finalizing"}
    assert {name for name in vars(Layout) if not name.startswith("_")} == recorded | {"sys_modules"}
