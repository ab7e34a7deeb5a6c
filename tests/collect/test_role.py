import re
import sys

import harness
import pytest

START = "import crashguard, multiprocessing, os\ncrashguard.install()\n"


def role(outcome):
    return outcome.reports[0]["process"]["role"]


def test_importing_packages_gives_no_role(python):
    outcome = python(f"""{START}
import concurrent.futures, multiprocessing.pool
multiprocessing.current_process().name = "parent"
multiprocessing.pool.ThreadPool(1).apply(os.abort)
""")

    assert role(outcome) is None


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_multiprocessing_child_has_its_name(python, method):
    script = f"""{START}
if __name__ == "__main__":
    child = multiprocessing.get_context({method!r}).Process(target=os.abort, name="décodeur")
    child.start()
    child.join()
"""
    assert role(python(script, env={"RANK": "3"})) == "multiprocessing worker décodeur of rank 3"


def test_a_spawned_child_that_dies_importing_the_main_module(python):
    outcome = python(f"""{START}
if __name__ != "__main__":
    os.abort()
child = multiprocessing.get_context("spawn").Process()
child.start()
child.join()
""")

    assert role(outcome) == "multiprocessing worker SpawnProcess-1"


def test_a_process_pool(python):
    outcome = python(f"""{START}
import concurrent.futures
if __name__ == "__main__":
    concurrent.futures.ProcessPoolExecutor(1).submit(os.abort).exception()
""")

    assert re.fullmatch(r"process pool worker \w+Process-1", role(outcome))
    assert role(outcome) in outcome.stderr


def test_joblib(python, needs):
    needs("joblib")
    outcome = python(
        "import joblib, os\njoblib.Parallel(2)([joblib.delayed(os.abort)()])", env={"CRASHGUARD": 1}
    )

    assert re.fullmatch(r"joblib worker LokyProcess-\d", role(outcome))


def test_a_data_loader(python, needs):
    needs("torch")
    outcome = python(f"""{START}
import torch
def collate(batch):
    return os.abort() if batch == [1] else batch
list(torch.utils.data.DataLoader([0, 1], num_workers=2, collate_fn=collate, multiprocessing_context="fork"))
""")

    assert role(outcome) == "DataLoader worker 1"


def test_gunicorn(tmp_path, needs):
    needs("gunicorn")
    (tmp_path / "service.py").write_text(f"{START}os.kill(os.getppid(), 15)\nos.abort()")
    outcome = harness.run([sys.executable, "-m", "gunicorn", "-b", "127.0.0.1:0", "service:app"], tmp_path)

    assert role(outcome) == "gunicorn worker"


def test_dask(python, needs):
    needs("distributed")
    script = """
        import dask, distributed, os
        if __name__ == "__main__":
            dask.config.set({"distributed.scheduler.allowed-failures": 0})
            client = distributed.Client(n_workers=1, host="127.0.0.1", dashboard_address=None)
            client.submit(os.abort).exception()
            os._exit(0)
    """

    assert role(python(script, env={"CRASHGUARD": 1})) == "Dask worker"


def test_a_jupyter_kernel_and_its_cell(python, needs, tmp_path):
    needs("ipykernel")
    script = """
        from jupyter_client.manager import start_new_kernel
        manager, client = start_new_kernel()
        client.execute("import crashguard, os; crashguard.install()\\nrows = [1, 2]\\nrows and os.abort()")
        manager.provisioner.process.wait()
    """
    outcome = python(script, env={"IPYTHONDIR": tmp_path, "JUPYTER_DATA_DIR": tmp_path})

    cell = next(f for f in harness.crashed_thread(outcome.report)["frames"] if f["kind"] == "python")
    assert role(outcome) == "Jupyter kernel"
    assert cell["source"] == "rows and os.abort()"
    assert [each["length"] for each in cell["locals"] if each["name"] == "rows"] == [2]
