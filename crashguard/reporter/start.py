"""The script that the crashing process runs in a fresh Python. csrc/report/reporter.c starts it."""

import gc
import os
import sys

if __name__ == "__main__":
    gc.disable()
    # The standard library goes first, so that no installed module can stand in for one of its own.
    sys.path[:] = [*sys.path[1:], os.path.dirname(os.path.dirname(os.path.dirname(__file__)))]
    from crashguard.reporter.main import main

    main(*sys.argv[1:])
    os._exit(0)  # The program is waiting, and there is nothing to flush.
