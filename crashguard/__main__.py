import sys

from crashguard.cli import main

sys.exit(main())
