"""An ordinary exception is Python's to report, even an OSError that names a library."""
# /// case
# status = 1
# reports = 0
# ///


def main():
    open("libnothing.so")  # noqa: SIM115


main()
