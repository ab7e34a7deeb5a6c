import pytest

SHAPES = """\
#include <string>
#include <vector>
struct Shape {
    long id;
    int sides;
    virtual int area() { return 1; }
    int corners() { return sides; }
};
extern "C" int measure(int way) {
    Shape spare, *shape = nullptr;
    std::vector<short> sizes(5);
    std::string label = "north";
    if (way)
        return shape->area();
    return shape->corners();
}
"""


@pytest.fixture(scope="module")
def shapes(tmp_path_factory, compile_in):
    folder = tmp_path_factory.mktemp("shapes")
    (folder / "shapes.cc").write_text(SHAPES)
    compile_in(folder, "shapes.cc", "libshapes.so", "-g")
    return folder / "libshapes.so"


@pytest.mark.parametrize(("way", "faulted"), [(0, "this"), (1, "shape")])
def test_a_method_of_a_null_object(crash, shapes, way, faulted):
    crashed = crash(f"import ctypes; ctypes.CDLL('{shapes}').measure({way})", locals="values")
    assert crashed.faulted == [faulted]
    found = crashed.locals("measure")
    assert (found["sizes"]["length"], found["label"]["value"]) == (5, "'north'")
