"""Another process sends SIGSEGV. Nothing faults again if the handler just returns."""

# /// case
# status = "SIGSEGV"
# stack = ["library:libc.so", "python:main"]
# finding = "sent-by-process"
# not_findings = ["null-dereference", "invalid-address"]
# ///
import subprocess


def main():
    subprocess.run(["sh", "-c", "sleep 0.3; kill -SEGV $PPID; sleep 3"])  # <- here


main()
