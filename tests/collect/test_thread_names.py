from harness import crashed_thread


def test_threads_have_their_python_names(python):
    outcome = python("""
        import crashguard, ctypes, threading
        crashguard.install()

        class Slotted(threading.Thread):
            __slots__ = ("extra",)

        def wait():
            ready.wait()
            threading.Event().wait()

        ready = threading.Barrier(5)
        threads = [
            threading.Thread(target=wait, name="longer than the kernel's fifteen bytes"),
            threading.Thread(target=wait, name="загрузка"),
            Slotted(target=wait, name="slotted 🧵"),
            threading.Thread(target=wait),
        ]
        vars(threads[1])  # Its attributes move to a real dict.
        for thread in threads:
            thread.start()
        threads[3].name = "renamed"
        ready.wait()
        threading.Thread(target=ctypes.string_at, args=(0,), name="crasher").start()
    """)

    assert crashed_thread(outcome.report)["name"] == "crasher"
    assert {thread["name"] for thread in outcome.report["threads"]} == {
        *(
            "MainThread",
            "longer than the kernel's fifteen bytes",
            "загрузка",
            "slotted 🧵",
            "renamed",
            "crasher",
        )
    }
    assert "(crasher)" in outcome.stderr


def test_the_main_thread_is_named_without_threading(python):
    outcome = python("""
        import crashguard, os, sys
        crashguard.install()
        sys.modules.pop("threading", None)
        os.abort()
    """)

    assert crashed_thread(outcome.report)["name"] == "MainThread"


def test_a_renamed_main_thread(python):
    outcome = python("""
        import crashguard, os, threading
        crashguard.install()
        threading.current_thread().name = "conductor"
        os.abort()
    """)

    assert crashed_thread(outcome.report)["name"] == "conductor"


def test_a_thread_that_threading_did_not_start_keeps_the_kernels_name(python):
    outcome = python("""
        import _thread, crashguard, ctypes, os, threading
        crashguard.install()

        def work():
            threading.current_thread()
            ctypes.CDLL(None).prctl(15, b"decoder")
            os.abort()

        _thread.start_new_thread(work, ())
        threading.Event().wait()
    """)

    assert crashed_thread(outcome.report)["name"] == "decoder"
