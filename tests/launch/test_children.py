"""What `crashguard run` preloads never harms a program that cannot take it."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import harness
import pytest

RUN = [*harness.COMMAND, "run"]
ALL = ["--guard-heap", "--trace-loader"]
USERS = {"LD_PRELOAD": None, "LD_AUDIT": None, "GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=600"}
SHOW = r"""
#include <stdio.h>
#include <stdlib.h>
const char *__asan_default_options(void) { return "detect_leaks=0"; }
int main(void)
{
    const char *names[] = {"LD_PRELOAD", "LD_AUDIT", "GLIBC_TUNABLES"};
    for (int index = 0; index < 3; index++)
        printf("%s ", getenv(names[index]) ?: "-");
    return puts("") < 0;
}
"""
UNTOUCHED = f"- - {USERS['GLIBC_TUNABLES']} \n"
BUILDS = {
    "asan": ["cc", "-fsanitize=address", "-no-pie"],
    "tsan": ["cc", "-fsanitize=thread"],
    "lsan": ["cc", "-fsanitize=leak"],
    "static-asan": ["cc", "-fsanitize=address", "-no-pie", "-static-libasan", "-s"],
    "static-tsan": ["cc", "-fsanitize=thread", "-static-libtsan", "-s"],
    "linked-lsan": ["cc", "-Wl,--no-as-needed", "-llsan"],
    "musl": ["musl-gcc"],
}
FIXED_LAYOUT = ["setarch", "-R"]  # Old sanitizers fail at random where the kernel randomizes more bits.


def compile_program(source, output, compiler="cc", *flags):
    subprocess.run([compiler, "-xc", "-", "-o", output, *flags], input=source.encode(), check=True)
    return output


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")

    def built(name):
        path = folder / name
        return path if path.exists() else compile_program(SHOW, path, *BUILDS[name])

    return built


@pytest.fixture
def run(tmp_path):
    def run(*words, env=None):
        env = USERS | {"CRASHGUARD_OUTPUT": "none"} | (env or {})
        outcome = harness.run([*FIXED_LAYOUT, *RUN, *words], tmp_path, env)
        assert (outcome.returncode, outcome.stderr) == (0, ""), outcome.stderr
        return outcome.stdout

    return run


def runtime(name):
    return subprocess.check_output(["cc", f"-print-file-name=lib{name}.so"], text=True).strip()


@pytest.mark.parametrize("name", BUILDS)
def test_as_the_command_as_a_child_and_as_an_interpreter(built, run, tmp_path, name):
    script = tmp_path / "script"
    script.write_text(f"#! {built(name)} -x\n")
    script.chmod(0o755)

    assert run(*ALL, built(name)) == run(script) == UNTOUCHED
    assert run(*ALL, "sh", "-c", f"{built(name)}; ./script; env ./script") == UNTOUCHED * 3


@pytest.mark.not_for(os.uname().machine != "x86_64", reason="it runs x86 code")
def test_a_32_bit_program(run):
    program = "/usr/lib32/libc.so.6"  # It can be run, and prints its version.

    assert run(*ALL, program) == run(*ALL, "sh", "-c", program) == subprocess.getoutput(program) + "\n"


def test_under_a_parent_that_stays(built, run, cli):
    assert run("--watch", built("asan")) == UNTOUCHED
    assert cli("run", "--repeat", "1", built("musl"), env=USERS).stdout == UNTOUCHED


STARTER = r"""
#define _GNU_SOURCE
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#define IN_CHILD(call) if (vfork() == 0) { call; _exit(1); } wait(NULL)
int main(int count, char **words)
{
    char *path = words[1], *name = basename(path), *list[] = {name, "a", "b c", NULL}, line[999];
    char command[999];
    pid_t pid;
    sprintf(command, "%s a 'b c'", path);
    IN_CHILD(execve(path, list, environ));
    IN_CHILD(execv(path, list));
    IN_CHILD(execvp(name, list));
    IN_CHILD(execvpe(name, list, environ));
    IN_CHILD(execl(path, name, "a", "b c", NULL));
    IN_CHILD(execlp(name, name, "a", "b c", NULL));
    IN_CHILD(execle(path, name, "a", "b c", NULL, environ));
    IN_CHILD(fexecve(open(path, O_RDONLY), list, environ));
    IN_CHILD(execveat(open("/", O_PATH), path + 1, list, environ, 0));
    posix_spawn(&pid, path, NULL, NULL, list, environ), wait(NULL);
    posix_spawnp(&pid, name, NULL, NULL, list, environ), wait(NULL);
    system(command);
    fputs(fgets(line, sizeof line, popen(command, "r")), stdout);
    return posix_spawn(&pid, "/no/such/file", NULL, NULL, list, environ) != 2 || execvp("nil", list) != -1;
}
"""
WAYS_TO_START = 13


def test_every_way_to_start_a_program(built, run, tmp_path):
    starter, path = (
        compile_program(STARTER, tmp_path / "starter"),
        f"/none::{built('tsan').parent}:{tmp_path}",
    )
    source = SHOW.replace("main(void)", "main(int count, char **words)").replace('puts("")', "puts(words[2])")
    env = {"PATH": f"{path}:{os.environ['PATH']}"}

    assert run(*ALL, starter, built("tsan"), env=env) == UNTOUCHED * WAYS_TO_START
    lines = run(starter, compile_program(source, tmp_path / "plain"), env=env).splitlines()
    assert [("libcrashguard_shim" in line, line[-3:]) for line in lines] == [(True, "b c")] * WAYS_TO_START


def test_from_python_with_its_own_options(built, run):
    script = f"""if True:
        import os, subprocess
        os.environ["ASAN_OPTIONS"] = "verify_asan_link_order=1"
        subprocess.run([{str(built("asan"))!r}])
        os.system({str(built("asan"))!r})
        os.waitpid(os.posix_spawn({str(built("asan"))!r}, ["x"], os.environ), 0)
    """
    assert run("-c", script) == UNTOUCHED * 3


@pytest.mark.parametrize("name", ["asan", "tsan", "lsan"])
def test_a_sanitizer_in_the_childs_own_preloads(run, tmp_path, name):
    compile_program(SHOW, tmp_path / "plain")
    script = f"""if True:
        import os, subprocess
        os.environ["LD_PRELOAD"] += " {runtime(name)}"
        subprocess.run(["./plain"])
        {"os.system('exec ./plain')" if name == "asan" else "subprocess.run(['./plain'])"}
    """
    output = run(*ALL, "-c", script, env={"ASAN_OPTIONS": "detect_leaks=0:verify_asan_link_order=1"})

    assert output == UNTOUCHED.replace("-", runtime(name), 1) * 2


def test_address_sanitizer_behind_a_static_program(run, tmp_path):
    source = "#include <unistd.h>\nint main(int count, char **words) { return execv(words[1], words + 1); }"
    compile_program(source, tmp_path / "static", "cc", "-static")
    compile_program("int main(void) {}", tmp_path / "checked", *BUILDS["asan"])

    assert run("./static", "./checked", env={"ASAN_OPTIONS": "detect_leaks=0"}) == ""
    assert "libcrashguard_shim" in run("./static", "/usr/bin/printenv", "LD_PRELOAD")


@pytest.mark.parametrize("options", [[], ["--watch"], ["--trace-loader"]])
def test_an_extension_built_with_address_sanitizer(tmp_path, options):
    (tmp_path / "checked.c").write_text(
        "#include <stdlib.h>\nint at(int i) { return ((char *)calloc(8, 1))[i]; }"
    )
    harness.compile_library(tmp_path / "checked.c", tmp_path / "checked.so", "-fsanitize=address", "-O0")
    env = {"LD_PRELOAD": runtime("asan"), "ASAN_OPTIONS": "detect_leaks=0:exitcode=42"}
    script = "import ctypes; at = ctypes.CDLL('./checked.so').at; print(at(7), flush=True); at(8)"

    outcome = harness.run([*FIXED_LAYOUT, *RUN, *options, "-c", script], tmp_path, env)

    assert (outcome.returncode, outcome.stdout) == (42, "0\n")
    assert "heap-buffer-overflow" in outcome.stderr


def test_static_tls_that_the_auditor_would_take(run, tmp_path):
    source = (
        '__thread char big[8000] __attribute__((tls_model("initial-exec"))); int f(void) { return *big; }'
    )
    (tmp_path / "big.c").write_text(source)
    library = harness.compile_library(tmp_path / "big.c", tmp_path / "libbig.so")
    compile_program("int main(void) {}", tmp_path / "linked", "cc", "-xnone", "-Wl,--no-as-needed", library)
    python = f"LD_PRELOAD={library}:$LD_PRELOAD {sys.executable} -c 'print(1)'"

    assert run("--trace-loader", "./linked") == ""
    assert run("--trace-loader", "sh", "-ec", f"./linked; {python}") == "1\n"


def test_a_python_behind_other_programs_keeps_everything(cli, faults):
    crash = f"import ctypes; ctypes.CDLL({faults!r}).fault_on_deaf_thread()"
    inner = f"import os; os.system({shlex.join(['env', sys.executable, '-c', crash])!r})"

    report = cli("run", *ALL, "sh", "-c", shlex.join([sys.executable, "-c", inner])).report

    assert report["signal"]["name"] == signal.SIGSEGV.name
    assert Path(faults).name in str(report["loader_history"])
    assert report["environment"]["LD_PRELOAD"].count("libcrashguard_") == 2


def test_a_shim_that_is_out_of_reach_is_left_out(run):
    script = "LD_PRELOAD=libm.so.6:/gone/libcrashguard_shim.so:libdl.so.2 printenv LD_PRELOAD"

    assert run("sh", "-c", script) == "libm.so.6:libdl.so.2\n"


def test_damaged_programs_fail_as_they_do_without_us(built, tmp_path):
    script = f"""if True:
        import os, random, subprocess
        random.seed(1)
        whole = open({str(built("linked-lsan"))!r}, "rb").read()
        whole = whole.replace(b"/ld-linux", b"/no-linux")  # So none of them runs.
        kinds = [b"", b"#!", b"#!./damaged", b"#!" + b"/" * 300, *(whole[:cut] for cut in range(0, 99, 7))]
        for _ in range(100):
            place = random.randrange(16, 64)
            kinds.append(whole[:place] + random.randbytes(4) + whole[place + 4 :])
        for content in kinds:
            with open("damaged", "wb") as file:
                file.write(content)
            os.chmod("damaged", 0o755)
            try:
                print(os.waitpid(os.posix_spawn("./damaged", ["x"], os.environ), 0)[1] != 0)
            except OSError as error:
                print(error.errno)
    """
    bare, wrapped = (harness.run([*way, "-c", script], tmp_path) for way in ([sys.executable], [*RUN, *ALL]))

    assert (wrapped.returncode, wrapped.stdout) == (0, bare.stdout)
