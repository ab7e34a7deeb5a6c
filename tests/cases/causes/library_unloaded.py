"""A listener points into a library that dlclose has removed."""

# /// case
# status = "SIGSEGV"
# ways = ["run"]
# flags = ["--trace-loader"]
# stack = ["native:notify_listener@handles.c", "python:main"]
# finding = "library-unloaded"
# evidence = ["libplugin.so"]
# ///
import _ctypes
import ctypes


def main():
    handles = ctypes.CDLL("./libhandles.so")
    plugin = ctypes.CDLL("./libplugin.so")
    handles.set_listener(plugin.plugin_run)
    notify = handles.notify_listener
    _ctypes.dlclose(plugin._handle)
    notify()  # <- here


main()
