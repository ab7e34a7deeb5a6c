"""What well-known libraries say of threads. A row only moves the confidence that the evidence gives."""

from __future__ import annotations

import re
from os.path import basename
from typing import Literal, NamedTuple


class Promise(NamedTuple):
    name: str
    files: str  # A pattern for the start of a library's name.
    # "never": not even on different objects. "apart": on different objects. "reading": and to read one.
    at_once: Literal["never", "apart", "reading"]
    source: str


class Toolkit(NamedTuple):
    """Its objects belong to one thread."""

    name: str
    files: str
    bound_files: str  # Those of its libraries that only that thread may enter.
    bound_types: tuple[str, ...]
    loop: str  # A pattern for a function that only that thread runs.
    refusal: str  # And for one that aborts only on another thread.
    advice: str
    source: str


PROMISES = (
    Promise("netCDF", r"libnetcdf", "never", "https://github.com/Unidata/netcdf-c/issues/382"),
    Promise("PDFium", r"(lib)?pdfium", "never", "https://pypdfium2-team.github.io/pypdfium2/python_api.html"),
    Promise("PyMuPDF", r"libmupdf|_fitz\b", "never", "https://github.com/pymupdf/PyMuPDF/discussions/1151"),
    Promise("ZeroMQ", r"libzmq", "apart", "zmq_socket(3), under Thread safety"),
    Promise("GDAL", r"libgdal", "apart", "https://gdal.org/user/multithreading.html"),
    Promise("libcurl", r"libcurl", "apart", "https://curl.se/mail/lib-2011-09/0361.html"),
    Promise("NumPy", r"_multiarray_umath|_umath_linalg", "reading", "NumPy's reference, under Thread Safety"),
    Promise("PyTorch", r"libtorch|libc10", "reading", "PyTorch's note on CPU threading"),
    Promise("OpenCV", r"cv2\b|libopencv", "reading", "OpenCV's introduction, under Re-enterability"),
)

TOOLKITS = (
    Toolkit(
        "Qt",
        r"libQt\d|Qt(Core|Gui|Widgets)\.|libshiboken|libpyside",
        r"libQt\dWidgets|QtWidgets\.",
        ("QWidget", "QLayout", "QGraphicsScene", "QGraphicsItem", "QTableWidgetItem", "QTextDocument"),
        r"Q(Core|Gui)?Application::(exec|processEvents)",
        r"(?!)",
        "Let the thread emit a signal, and touch widgets only in a slot on the main thread.",
        "https://doc.qt.io/qt-6.7/threads-qobject.html",
    ),
    Toolkit(
        "Tk",
        r"libt(cl|k)\d|_tkinter\.",
        r"libtk\d",
        (),  # tkinter passes a call to the interpreter's own thread.
        r"tkapp_mainloop|Tkapp_MainLoop",
        r"Tcl_AsyncDelete",
        'Use Tk on the main thread alone, as through `after`. With Matplotlib, call `matplotlib.use("agg")`.',
        "https://github.com/matplotlib/matplotlib/issues/27713",
    ),
)


def is_named(path: str | None, files: str) -> bool:
    return bool(re.match(files, basename(path or "")))


def promise_of(paths: list[str]) -> Promise | None:
    return next((row for row in PROMISES if any(is_named(path, row.files) for path in paths)), None)
