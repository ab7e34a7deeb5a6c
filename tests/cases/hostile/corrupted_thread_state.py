"""Python's record of the thread is overwritten. The native stack must survive."""

# /// case
# status = "SIGSEGV"
# stack = ["native:null_read@faults.c", "native:scribble_and_crash@faults.c", "native:ffi_call"]
# ///
import ctypes


def main():
    ctypes.pythonapi.PyThreadState_Get.restype = ctypes.c_void_p
    state = ctypes.c_void_p(ctypes.pythonapi.PyThreadState_Get())
    ctypes.CDLL("./libfaults.so").scribble_and_crash(state, ctypes.c_size_t(200))


main()
