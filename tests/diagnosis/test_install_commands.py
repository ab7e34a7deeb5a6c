import shlex

import pytest

from crashguard.diagnosis import install_commands as commands
from crashguard.facts.builds import Install


def install(version, name="mesh", **more):
    return Install({"name": name, "version": version, "installer": "pip"}, name, **more)


@pytest.mark.parametrize(
    ("specifier", "version", "is_met"),
    [
        ("<1.28.0,>=1.21.6", "2.0.2", False),
        ("<1.28.0,>=1.21.6", "1.26.4", True),
        ("==2.3", "2.3.0+cpu", True),
        ("==2.3.0+cu121", "2.4.0", False),
        ("==2.*", "2.9.1", True),
        ("!=2.0.*", "2.0.2", False),
        ("~=1.22", "1.26.4", True),
        ("~=1.22.0", "1.26.4", False),
        (">=1.9", "1:1.24.2-1", True),
        ("===odd", "1.0", True),
    ],
)
def test_specifier(specifier, version, is_met):
    assert commands.is_met(specifier, install(version)) == is_met


@pytest.mark.parametrize("name", ["--index-url=x", "a; b", "a b", "$(a)", ""])
def test_metadata_cannot_add_to_a_command(name):
    assert commands.upgrade(install("1.0", name)) is None


def test_paths_and_versions_stay_text():
    command = commands.upgrade(install("1.0+a;b", place="/my env/$python", target="/a'b"))

    assert shlex.split(command.strip("`")) == [
        *("/my env/$python", "-m", "pip", "install", "--upgrade", "--target", "/a'b", "mesh>1.0")
    ]
