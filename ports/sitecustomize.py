"""A port's crashguard is on PYTHONPATH, where Python reads no .pth file by itself."""

import os
import site

site.addsitedir(os.path.dirname(__file__))
site.execsitecustomize()  # crashguard.pth starts from this step, which is already under way.
