import ast
import pkgutil

from harness import ROOT


def test_no_submodule_shares_a_name_with_a_function_of_its_package():
    """Importing the submodule would replace the function."""
    for path in (ROOT / "crashguard/collect").rglob("__init__.py"):
        functions = {
            node.name for node in ast.parse(path.read_text()).body if isinstance(node, ast.FunctionDef)
        }
        assert functions.isdisjoint(module.name for module in pkgutil.iter_modules([str(path.parent)]))
