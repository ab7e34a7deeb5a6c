"""The cffi module. csrc/crashguard.h declares what `lib` holds."""

from typing import Any

ffi: Any
lib: Any
