"""The code that only carries an exit out, for another that asked for it."""

import re
from os.path import basename

from crashguard.report.types import NativeFrame

_RUNTIMES = ("libgfortran", "libifcore", "libflang", "libFortranRuntime", "libf2c")
# The same where they are linked in; LAPACK's error routine; Rust's and Tcl's wrappers.
_FUNCTIONS = (
    r"_gfortrani?_|for_(?:stop|exit|_issue_diagnostic)|_FortranAStop|s_stop$|(?:\w+_)?xerbla_"
    r"|std::(?:process::exit|sys::.*exit)|Tclp?_?Exit$"
)


def only_carries_exit_out(frame: NativeFrame) -> bool:
    is_in_runtime = basename(frame["library"] or "").startswith(_RUNTIMES)
    return is_in_runtime or bool(re.match(_FUNCTIONS, frame["function"] or ""))
