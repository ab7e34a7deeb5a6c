import importlib.util
import json

import pytest

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("distributed"), reason="needs distributed")

CLIENT = """
    import json, time
    import dask
    from distributed import Client, KilledWorker, LocalCluster
    from crashguard.integrations.dask import CrashguardPlugin, reports
    from scoring import score

    if __name__ == "__main__":
        dask.config.set({"distributed.scheduler.allowed-failures": 1})
        options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": "scratch"}
        with LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
            client.register_plugin(CrashguardPlugin("workers", output="none"))
            assert client.submit(abs, -1, key="harmless").result() == 1
            assert isinstance(client.submit(score, 8, key="score-8").exception(), KilledWorker)
            while len(reports(client)) < 2:
                time.sleep(0.05)
            assert client.submit(abs, -2).result() == 2
            print(json.dumps([report.to_dict() for report in reports(client)]))
"""


def test_each_dead_workers_report_reaches_the_client_once(python, write):
    write("scoring.py", "import ctypes\ndef score(address):\n    return ctypes.string_at(address)")

    outcome = python(CLIENT, timeout=90)

    assert outcome.returncode == 0, outcome.stderr
    first, second = json.loads(outcome.stdout)
    assert first["id"] != second["id"]
    assert first["annotations"]["Dask tasks"] == "score-8"
    assert outcome.stderr.count("crashguard: SIGSEGV at address 0x8") == 2  # The workers print nothing.
    assert "return ctypes.string_at(address)" in outcome.stderr
