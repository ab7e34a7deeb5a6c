"""Give each library's own pool of workers one thread."""

from crashguard.experiments.change import BLIND, CONFIRMS, LIKELY, Change, Verdict
from crashguard.experiments.changes._settings import cure_by_setting, finding, setting
from crashguard.experiments.hiding import cures
from crashguard.experiments.lab import Lab
from crashguard.experiments.narrowing import Group
from crashguard.report.findings import AFTER_FORK, CONCURRENT_USE

_VARIABLES = (
    *("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS", "NUMBA_NUM_THREADS"),
    *("NUMEXPR_NUM_THREADS", "RAYON_NUM_THREADS", "POLARS_MAX_THREADS", "OPENCV_FOR_THREADS_NUM"),
    *("TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"),
)
_POOLS = r"(?i)omp_|\blib[gi]?omp|blas|mkl|tbb|rayon|thread_?pool"


def rank(lab: Lab) -> int | None:
    clues = lab.clues
    if clues.suggests(AFTER_FORK, CONCURRENT_USE):
        return CONFIRMS + 1
    has_pool = len(clues.report["threads"]) > max(len(clues.python_threads), 1)
    if clues.cause or not (has_pool or clues.is_inside(_POOLS)):
        return None
    is_worker = clues.kind == "crash" and clues.thread not in clues.python_threads and not clues.is_ending
    return LIKELY + 3 if is_worker or clues.is_inside(_POOLS) else BLIND


def run(lab: Lab) -> Verdict | None:
    if not (names := lab.smallest(_VARIABLES, _one_each)) or not cures(lab, change := _one_each(names)):
        return None
    cure, clues = cure_by_setting(change, lab), lab.clues
    found = finding(
        f"The program fails only when a library runs threads of its own, which {change.label} stops.",
        change,
        "Keep that setting. The bug is probably in the library's threads: tell its maintainers.",
        lab,
    )
    for kind in (AFTER_FORK, CONCURRENT_USE):
        if clues.finding(kind):
            return Verdict(lab.confirmed(kind, change, found), cure)
    return Verdict(found, cure)


def _one_each(names: Group) -> Change:
    variables = dict.fromkeys(names, "1")
    return Change("native pools of one thread", variables) if names == _VARIABLES else setting(variables)
