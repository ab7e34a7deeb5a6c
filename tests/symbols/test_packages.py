import json
import os
import shutil
import subprocess
from importlib import metadata

import pytest

from crashguard.symbols.packages import packages_of


def package_of(path):
    return packages_of([str(path)]).get(str(path))


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return str(path)


def install(site, name, *files):
    """Lay out a distribution as pip does, with RECORD's CRLF line ends."""
    info = site / f"{name.replace('-', '_')}-1.2.dist-info"
    write(info / "RECORD", "".join(f"{file},sha256=x,1\r\n" for file in files))
    write(info / "INSTALLER", "uv\n")
    headers = f"Name: {name}\nVersion: 1.2\nProject-URL: Bug Tracker, https://example.org/issues\n"
    write(info / "METADATA", f"{headers}\nVersion: 9 is out\n")
    return [write(site / file) for file in files]


def test_an_installed_wheel_agrees_with_importlib_metadata():
    import _cffi_backend

    package = package_of(_cffi_backend.__file__)
    assert (package["name"], package["version"]) == ("cffi", metadata.version("cffi"))


def test_every_place_where_a_wheel_puts_a_file(tmp_path):
    site = tmp_path / "lib/python3.12/site-packages"
    install(site, "cv", "cv/other.so")
    files = install(
        site, "opencv-python", "cv2/cv2.abi3.so", "cv.libs/libpng-1a2b.so.16", "../../libiomp5.so", "cv2/a.py"
    )
    files.append(f"{site}/cv2/../cv.libs/libpng-1a2b.so.16")
    (tmp_path / "lib64").symlink_to("lib")
    files.append(f"{tmp_path}/lib64/python3.12/site-packages/cv2/cv2.abi3.so")
    expected = {
        "name": "opencv-python",
        "version": "1.2",
        "installer": "uv",
        "urls": {"Bug Tracker": "https://example.org/issues"},
    }
    assert packages_of(files) == dict.fromkeys(files, expected)


def test_a_folder_from_pip_target(tmp_path):
    [file] = install(tmp_path / "task", "fast", "fast/_core.so")
    assert package_of(file)["name"] == "fast"


def test_a_file_that_no_list_names_has_no_package(tmp_path):
    site = tmp_path / "site-packages"
    install(site, "fast", "fast/lib_core.so.1", "other/fast/_core.so")
    (site / "piped-1.dist-info").mkdir()
    os.mkfifo(site / "piped-1.dist-info/RECORD")
    strays = [write(site / "fast/_core.so"), write(site / "fast/lib_core.so"), write(tmp_path / "src/_x.so")]
    assert packages_of([*strays, "linux-vdso.so.1", "", "/nul\0.so", "/\ud800.so"]) == {}


def test_conda_names_the_target_of_a_link(tmp_path):
    write(tmp_path / "conda-meta/libblas-3.9.0-h1_0.json", json.dumps({"files": ["lib/libblas.so.3"]}))
    write(tmp_path / "conda-meta/lib-openblas-0.3.28-h2_1.json", json.dumps({"files": ["lib/libob.so.0"]}))
    write(tmp_path / "lib/libob.so.0")
    (tmp_path / "lib/libblas.so.3").symlink_to("libob.so.0")
    expected = {"name": "lib-openblas", "version": "0.3.28", "installer": "conda"}
    assert package_of(tmp_path / "lib/libblas.so.3") == expected


@pytest.mark.skipif(not shutil.which("dpkg-query"), reason="needs dpkg")
def test_the_c_library_agrees_with_dpkg():
    with open("/proc/self/maps") as maps:
        libc = next(line.split()[-1] for line in maps if "/libc.so" in line or "/libc-2" in line)
    versions = subprocess.check_output(["dpkg-query", "-Wf", "${Version} ", "libc6"], text=True).split()
    assert package_of(libc) == {"name": "libc6", "version": versions[0], "installer": "dpkg"}


def test_dpkg_under_a_sysroot_with_merged_usr(tmp_path):
    write(tmp_path / "var/lib/dpkg/info/zlib1g:armhf.list", "/.\n/lib/libz.so.1.2\n/usr/bin/zpipe\n")
    write(
        tmp_path / "var/lib/dpkg/status",
        "Package: zlib1g-dev\nVersion: 0\n\nPackage: zlib1g\nVersion: 1:1.2\n",
    )
    files = [write(tmp_path / "usr/lib/libz.so.1.2"), write(tmp_path / "usr/bin/zpipe")]
    expected = {"name": "zlib1g", "version": "1:1.2", "installer": "dpkg"}
    assert packages_of(files, str(tmp_path)) == dict.fromkeys(files, expected)


def test_a_dpkg_package_named_after_a_soname_must_list_the_file(tmp_path):
    lists = {
        "libffi8": "/usr/lib/libffi.so.8.1.2",
        "libfoo1": "/usr/lib/libfoo.so.1",
        "vendor": "/opt/libfoo.so.1",
    }
    for name, file in lists.items():
        write(tmp_path / f"var/lib/dpkg/info/{name}:armhf.list", f"/.\n{file}\n")
    stanzas = (f"Package: {name}\nArchitecture: armhf\nVersion: {name}.0\n" for name in ("dpkg", *lists))
    write(tmp_path / "var/lib/dpkg/status", "\n".join(stanzas))
    files = {name: write(tmp_path / lists[name][1:]) for name in ("libffi8", "vendor")}
    assert packages_of(files.values(), str(tmp_path)) == {
        file: {"name": name, "version": f"{name}.0", "installer": "dpkg"} for name, file in files.items()
    }


def test_apk(tmp_path):
    database = (
        "P:other\nV:1\nF:opt\nR:libffi.so.8\n\nC:x\nP:libffi\nV:3.4-r0\nF:usr\nF:usr/lib\nR:libffi.so.8\n"
    )
    write(tmp_path / "lib/apk/db/installed", database)
    file = write(tmp_path / "usr/lib/libffi.so.8")
    assert packages_of([file], str(tmp_path)) == {
        file: {"name": "libffi", "version": "3.4-r0", "installer": "apk"}
    }
