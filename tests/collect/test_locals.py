import json

GRID = "def grid(*shape): return memoryview(bytearray(__import__('math').prod(shape))).cast('B', shape)\n"


def column(found, key):
    return {name: local[key] for name, local in found.items() if local.get(key) is not None}


def test_types_and_lengths_are_the_default(frames_after):
    found = frames_after("""
        import array, collections
        class Words(list):
            def __len__(self): raise SystemExit("the program's code was run")
        class Text(str): pass
        class Split:
            def __init__(self): self.a, self.b = 1, 2

        def work(text, *rest, **options):
            wide, widest, sub, raw, growing = "žluť", "🧵" * 300, Text("abcd"), b"\\0\\1", bytearray(7)
            table, unique, frozen = dict.fromkeys(range(70000)), {1, 2}, frozenset("abc")
            del table[3]
            queue, numbers = collections.deque("ab"), array.array("i", [1, 2, 3])
            words, ordered, shared = Words("abc"), collections.OrderedDict(a=1), vars(Split())
            nothing, number, impostor, empty = None, 7, type("list", (), {})(), {}
            gone = 1
            del gone
            os.abort()
            later = 1

        work("hello", 1, 2, key=3)
    """)["work"]

    assert column(found, "length") == {
        **{"text": 5, "rest": 2, "options": 1, "wide": 4, "widest": 300, "sub": 4, "raw": 2, "growing": 7},
        **{"table": 69999, "unique": 2, "frozen": 3, "queue": 2, "numbers": 3, "words": 3, "ordered": 1},
        **{"shared": 2, "empty": 0},
    }
    assert [found[name]["type"] for name in ("words", "nothing", "number")] == ["Words", "NoneType", "int"]
    assert not {"gone", "later", "os"} & found.keys()
    assert column(found, "value") == {}


def test_none_adds_nothing(frames_after):
    assert frames_after("data = [1]\nos.abort()", "none") == {"<module>": None}


def test_cells_generators_comprehensions_and_class_bodies(frames_after):
    found = frames_after("""
        def outer(captured):
            made = "ab"
            def produce():
                own = [captured, made]
                class Body:
                    field = "abcd"
                    [os.abort() for item in ["abcde"]]
                yield
            next(produce())
            unset = 1
            return lambda: unset

        outer("abc")
    """)

    assert column(found["outer"], "length") == {"captured": 3, "made": 2}
    assert "unset" not in found["outer"]
    assert column(found["produce"], "length") == {"captured": 3, "made": 2, "own": 2}
    assert column(found["Body"] | found.get("<listcomp>", {}), "length") == {"field": 4, "item": 5}


def test_arrays_one_level_inside(frames_after):
    script = """
class Plain:
    def __init__(self, data): self.count, self.data = 1, data
class Slotted:
    __slots__ = ("unset", "data")
class Mixed(Slotted): pass
class Rows(list): pass

def work():
    plain, opened, replaced, grown = [Plain(grid(size, 2)) for size in range(1, 5)]
    vars(opened)
    replaced.__dict__ = {"other": grid(3, 3)}
    for number in range(40):
        setattr(grown, f"extra{number}", number)
    slotted, mixed, rows = Slotted(), Mixed(), Rows([0, grid(8)])
    slotted.data, mixed.data, mixed.more, rows.header = grid(5), grid(6), grid(7), grid(9)
    batch = {"image": grid(10, 784), 3: grid(11), "ann@example.org": grid(12), "deeper": {1: grid(13)}}
    iterator = Plain([("data", grid(14, 2))])
    many = (grid(1),) * 1000
    os.abort()

work()
"""
    found = frames_after(GRID + script)["work"]

    assert column(found, "shape") == {
        **{"plain.data": [1, 2], "opened.data": [2, 2], "replaced.other": [3, 3], "grown.data": [4, 2]},
        **{"slotted.data": [5], "mixed.data": [6], "mixed.more": [7], "rows[1]": [8], "rows.header": [9]},
        **{"batch['image']": [10, 784], "batch[3]": [11], "batch[...]": [12]},
        "iterator.data[0][1]": [14, 2],
        **{f"many[{index}]": [1] for index in range(4)},
    }
    assert "plain.count" not in found


def test_what_the_line_names_is_included(frames_after):
    found = frames_after(
        """
        TABLE, UNUSED = [1, 2, 3], [4]
        class Reader:
            def read(self, options):
                self.offset, self.other = 12, 13
                os.abort(*[self.offset, options["size"], TABLE][:0])
        Reader().read({"size": 5, "mode": "r"})
        """,
        "values",
    )["read"]

    assert list(found) == ["self", "self.offset", "options", "options['size']", "TABLE"]
    assert (found["self.offset"]["value"], found["TABLE"]["value"]) == ("12", "[1, 2, 3]")


def test_a_module_shows_a_bounded_choice_of_its_data(frames_after):
    script = """
early, used = grid(2, 3), "abc"
globals().update({f"name{number}": number for number in range(300)})
class Kind: pass
_private = 1
used and os.abort()
"""
    found = frames_after(GRID + script)["<module>"]

    assert list(found) == ["early", "used", *(f"name{number}" for number in range(286, 300))]
    assert "early = memoryview B (2, 3)" in frames_after.outcome.stderr


def test_which_frames_have_locals(python):
    outcome = python("""
        import crashguard, json, os, threading
        crashguard.install()
        def idle(mine):
            ready.set()
            threading.Event().wait()
        def recurse(depth):
            return recurse(depth - 1) if depth else os.abort()
        ready = threading.Event()
        threading.Thread(target=idle, args=[1]).start()
        ready.wait()
        json.dumps(..., default=lambda item: recurse(5))
    """)

    crashed, other = (
        [frame["function"] for frame in thread["frames"] if frame.get("locals") is not None]
        for thread in outcome.report["threads"]
    )
    assert crashed == ["recurse", "recurse", "<lambda>", "<module>"]
    assert other == ["idle"]


def test_short_values(frames_after):
    shown = [0, -1, 2**30, -(10**30), True, False, None, 2.5, float("inf"), "", "it's", "žluť🧵", "\ud800"]
    shown += [b"GET /", (), (1,), [1, "a", None], {"a": 1, 2: 3.0}, {"data": (10, 784)}]
    hidden = ["x" * 81, b"\x00\xff", 10**700, list(range(9)), [[[1]]], {1}, ["y" * 70] * 2]
    names = ", ".join(f"v{index}" for index in range(len(shown + hidden)))
    script = f"inf = float('inf')\ndef work({names}): os.abort()\nwork(*{shown + hidden!a})"

    values = [local["value"] for local in frames_after(script, "values")["work"].values()]
    assert values == [*map(repr, shown), *[None] * len(hidden)]


def test_no_secret_is_shown(frames_after):
    found = frames_after(
        """
        import collections
        def hidden(number): return "-".join(["plum", "kettle", str(number)])
        class Client:
            def __init__(self): self.api_key, self.host = hidden(1), "db"

        def send(text, header): os.abort()

        def work(client, password, secret_data, passwordHint):
            options = {"user": "ann", "token": hidden(4)}
            credentials = {"user": hidden(5), hidden(6): memoryview(b"a")}
            argv = ["tool", "--password", hidden(7)]
            login = collections.namedtuple("Login", "user password")("ann", hidden(8))
            url = "https://ann:" + hidden(9) + "@example.org"
            from_environment, copied = os.environ["DEPLOY_SECRET"], client.api_key
            send(password, "Basic " + secret_data) or client.api_key or options["token"] or login[1]

        work(Client(), hidden(2), hidden(3), hidden(10).encode())
        """,
        "values",
        env={"DEPLOY_SECRET": "plum-kettle-0"},
    )

    assert "kettle" not in json.dumps(frames_after.outcome.report["threads"]) + frames_after.outcome.stderr
    assert found["work"]["password"].keys() == {"name", "type", "shape", "value", "id"}
    assert found["work"]["password"]["value"] is None
    assert found["work"]["options"]["value"] == "{'user': 'ann', 'token': [removed]}"
    assert found["work"]["client.api_key"]["type"] == "str"


def test_memoryviews(frames_after):
    found = frames_after("""
        def work():
            matrix, every_other = memoryview(bytes(48)).cast("d", (2, 3)), memoryview(b"abcde")[::2]
            released = memoryview(b"ab")
            released.release()
            os.abort()
        work()
    """)["work"]

    assert column(found, "shape") == {"matrix": [2, 3], "every_other": [3]}
    assert column(found, "dtype") == {"matrix": "d", "every_other": "B"}


def arrays_agree(frames_after, imports, expressions):
    """Compare with what the package itself says. Gives the dtypes."""
    names = [f"a{index}" for index in range(len(expressions))]
    found = frames_after(
        f"{imports}\ndef work({', '.join(names)}): os.abort()\narrays = [{', '.join(expressions)}]\n"
        "print([list(array.shape) for array in arrays], flush=True)\nwork(*arrays)"
    )["work"]
    assert [found[name]["shape"] for name in names] == json.loads(frames_after.outcome.stdout)
    return [found[name].get("dtype") for name in names]


def test_numpy_arrays(frames_after, needs):
    needs("numpy")
    expected = {
        "np.zeros((10, 784), 'f4')": "float32",
        "np.array(1.5)": "float64",
        "np.zeros((0, 3), bool)": "bool",
        "np.zeros((2, 3, 4), 'q').T": "int64",
        "np.zeros((6, 6), 'u1')[::-2, 1:2]": "uint8",
        "np.zeros((4, 5), 'i4')[:, None]": "int32",
        "np.broadcast_to(1j, (7, 9))": "complex128",
        "np.zeros(3, '>f8')": "float64 big-endian",
        "np.array(['ab'])": "str",
        "np.array([None])": "object",
        "np.zeros(2, 'M8[s]')": "datetime64",
        "np.zeros(2, 'i4,f4')": "void",
        "np.memmap('scores', 'f2', 'w+', shape=(5, 2))": "float16",
        "np.ma.array([1.0, 2.0])": "float64",
    }

    assert arrays_agree(frames_after, "import numpy as np", list(expected)) == list(expected.values())


def test_pytorch_tensors(frames_after, needs):
    needs("torch")
    types = "uint8 int8 int16 int32 int64 float16 float32 float64 complex64 complex128 bool bfloat16".split()  # noqa: SIM905
    expected = {f"torch.zeros(2, 3, dtype=torch.{name})": name for name in types} | dict.fromkeys(
        [
            *("torch.tensor(1.0)", "torch.zeros(0, 4)", "torch.zeros(1, 2, 3, 4, 5, 6, 7)"),
            *("torch.zeros(4, 5, 6)[1:, ::2].permute(2, 0, 1)", "torch.nn.Linear(3, 8).weight"),
            *("torch.empty(9, 9, device='meta')", "torch.eye(3).to_sparse()", "torch.ones(1).expand(5, 5)"),
        ],
        "float32",
    )

    assert arrays_agree(frames_after, "import torch", list(expected)) == list(expected.values())


def test_a_tensor_with_sizes_of_its_own_has_no_shape(frames_after, needs):
    needs("torch")
    found = frames_after("""
        import torch
        nested = torch.nested.nested_tensor([torch.zeros(2), torch.zeros(3)])
        options = {"layout": torch.jagged} if hasattr(torch, "jagged") else {}  # A Python subclass.
        jagged = torch.nested.nested_tensor([torch.zeros(2), torch.zeros(3)], **options)
        os.abort()
    """)["<module>"]

    assert [found[name]["shape"] for name in ("nested", "jagged")] == [None, None]
    assert found["nested"]["type"] == "Tensor"


def test_a_live_report_has_the_callers_locals(python):
    outcome = python("""
        import crashguard
        crashguard.install()
        def work(rows):
            crashguard.snapshot()
        work([1, 2])
    """)

    [frame] = [frame for frame in outcome.report["threads"][0]["frames"] if frame.get("function") == "work"]
    assert [(local["name"], local["length"]) for local in frame["locals"]] == [("rows", 2)]
