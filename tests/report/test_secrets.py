import json
import random
import shlex
import sys

import harness
import pytest
from sample_reports import crash

from crashguard.report.blank import blank_report, blank_thread, python_frame
from crashguard.report.fingerprint import identify
from crashguard.report.secret_names import looks_secret
from crashguard.report.secrets import scrub, scrub_report

GITHUB_TOKEN = "ghp_" + "a1B2" * 9


def scrub_command(argv):
    report = blank_report("crash") | {"process": {"command": argv}}
    scrub_report(report)
    return report["process"]["command"]


def scrubbed_source(line):
    report = blank_report("crash")
    report["threads"] = [blank_thread() | {"frames": [python_frame("f", "app.py", 1) | {"source": line}]}]
    scrub_report(report)
    return report["threads"][0]["frames"][0]["source"]


@pytest.mark.parametrize(
    "name",
    [
        *("password", "PGPASSWORD", "db_pass", "HF_TOKEN", "token", "apiKey", "X-Api-Key"),
        *("AWS_SECRET_ACCESS_KEY", "STRIPE_KEY", "client_secret", "--auth-token", "Authorization"),
        *("secret_key_base", "password2", "credentials"),
        *("api_keys", "access_tokens", "password_list", "cookie_jar", "SLACK_WEBHOOK_URL"),
    ],
)
def test_names_of_secrets(name):
    assert looks_secret(name)


@pytest.mark.parametrize(
    "name",
    [
        *("tokenizer", "max_tokens", "eos_token", "token_id", "key", "keys", "sort_key"),
        *("PRIMARY_KEY", "PWD", "author", "forward_pass", "password_file"),
        *("passes", "OMP_NUM_THREADS", "LD_PRELOAD", "monkey", "_"),
    ],
)
def test_innocent_names(name):
    assert not looks_secret(name)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("postgres://ann:hunter2@db/x", "postgres://[removed]@db/x"),
        ("redis://:p@ss@db:6379/0", "redis://[removed]@db:6379/0"),
        ("amqp://ann:a/b+c@mq/", "amqp://[removed]@mq/"),
        ("host=db password=hunter2 port=1", "host=db password=[removed] port=1"),
        ("Uid=ann;Pwd=a;b;Port=1", "Uid=ann;Pwd=[removed];Port=1"),
        ("GET /x?access_token=abc&page=2", "GET /x?access_token=[removed]&page=2"),
        ("https://b/x?sv=1&sig=abcDEF123%2B&sp=r", "https://b/x?sv=1&sig=[removed]&sp=r"),
        ('{"api_key": "a b", "n": 1}', '{"api_key": "[removed]", "n": 1}'),
        (r'"{\"password\": \"a b\"}"', r'"{\"password\": \"[removed]\"}"'),
        ("failed (password: hunter2)", "failed (password: [removed])"),
        ("Authorization: Basic YW5uOnB3", "Authorization: Basic [removed]"),
        ("sent Bearer abc123def456", "sent Bearer [removed]"),
        ("train --token abcd1234 --fast", "train --token [removed] --fast"),
        (f"using {GITHUB_TOKEN}.", "using [removed]."),
        ("id AKIA" + "A1" * 8, "id [removed]"),
        ("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln", "[removed]"),
        ("-----BEGIN RSA PRIVATE KEY-----\nMIIE\n-----END RSA PRIVATE KEY-----\nnext", "[removed]\nnext"),
    ],
)
def test_secrets_go_and_the_rest_stays(text, expected):
    assert scrub(text) == expected
    assert scrub(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "68220ae2c65d65c1b6aaa12fa6765a6ec2f5f434",
        "libgomp-a34b3233.so.1: undefined symbol: _ZN3c105Token8passwordEv",
        "tokenizer=bert max_tokens=5 eos_token=</s> key=value",
        "password = get_password()",
        "python: auth.c:12: check_password: Assertion `token != NULL' failed.",
        "Token::parse(Secret::Kind) at secret.cc:12",
        "Unexpected token: ')'",
        "/etc/passwd: No such file",
        "the password was wrong, and the bearer process ended",
        "https://example.org:8080/@ann and ssh://git@example.org/x",
        "/home/x/sk-learn-experiments-with-trees/run.py",
        "use_auth_token=True PWD=/srv",
        "tokens=['the', 'cat'] keys=('created_at', 'user_id') key=data/train2017/1.jpg session=12",
        "std::vector<Token>::push_back(std::shared_ptr<Secret> const&) usage: tool <password> <host>",
        "memcpy@GLIBC_2.14 ubuntu:22.04@sha256:ab actions/checkout@v4 mailto:ann@example.org",
        "docker run -u 1000:1000 -p 80:80 image; python -u train.py --sort-key created_at",
        "https://example.org/docs/webhooks/intro and http://localhost:8080",
        "the fault was identified by its address",
    ],
)
def test_innocent_text_is_untouched(text):
    assert scrub(text) == text


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('connect(user, password="a b", port=1)', 'connect(user, password="[removed]", port=1)'),
        ("os.environ['API_KEY'] = 'abc'", "os.environ['API_KEY'] = '[removed]'"),
        ('os.getenv("DB_PASSWORD", "abc")', 'os.getenv("DB_PASSWORD", "[removed]")'),
        ('get(url, auth=("ann", "abc"))', 'get(url, auth=("ann", "[removed]"))'),
        ('secret: str = b"abc"', 'secret: str = b"[removed]"'),
        (
            'lib.open(b"db=x password=abc")  # token=def',
            'lib.open(b"db=x password=[removed]")  # token=[removed]',
        ),
        ("login(token=token, password=self.password)", None),
        ('password = os.environ["PASSWORD"]', None),
        ('url = f"x?token={token}"', None),
        ('if token == "(": fields = ["password", "email"]', None),
    ],
)
def test_source_loses_only_literals(line, expected):
    assert scrubbed_source(line) == (expected or line)


def test_command_lines():
    argv = [
        "app",
        "--password",
        "a b",
        "--api-key=c d",
        "--max-tokens",
        "5",
        "--no-auth",
        "in.txt",
        "--token",
    ]
    assert scrub_command(argv) == [*argv[:2], "[removed]", "--api-key=[removed]", *argv[4:]]


def test_every_part_of_a_report_is_scrubbed_and_echoes_go_too():
    leak = f"with {GITHUB_TOKEN}"
    frame = python_frame("f", "app.py", 1) | {"source": "login('ann', 'hunter2')"}
    frame["locals"] = [
        {"name": name, "type": "str", "shape": None, "value": value}
        for name, value in [("password", "'hunter2'"), ("note", leak), ("count", "3")]
    ]
    report = blank_report("crash") | {
        "message": "hunter2 was refused",
        "process": {"command": ["app", leak], "parent": {"pid": 1, "command": ["sh", "-c", leak]}},
        "environment": {"CUDA_TOKEN": "swordfish", "LD_PRELOAD": None},
        "annotations": {"secret": "swordfish", "job": leak},
        "breadcrumbs": [{"time": None, "text": leak}],
        "problems": [{"step": "x", "reason": leak}],
        "findings": [{"id": "x", "confidence": "low", "summary": leak, "evidence": [leak], "advice": leak}],
        "threads": [blank_thread() | {"name": leak, "annotations": {"job": leak}, "frames": [frame]}],
    }
    scrub_report(report)
    text = json.dumps(harness.validated(report))
    assert not [secret for secret in ("hunter2", "swordfish", GITHUB_TOKEN) if secret in text]
    assert frame["locals"][2]["value"] == "3"


def test_a_secret_goes_whatever_surrounds_it():
    chance = random.Random(1)
    noise = ["a", "=", ":", " ", "\n", "(", "@", "://", "\\", "é", "\udcff", "-", "token", "'", '"']
    for _ in range(2000):
        before, after = ("".join(chance.choices(noise, k=chance.randrange(12))) for _ in range(2))
        assert GITHUB_TOKEN not in scrub(f"{before} {GITHUB_TOKEN} {after}")
        assert "hunter2" not in scrub(f"{before}\n. password=hunter2 {after}")


@pytest.mark.parametrize(
    "unit",
    [
        *("a", " ", "token=a(", "://a:", "sk-", "eyJ-", "token:'", "\\", "pw=;", "'\\"),
        *("key=[", "key=", "key(", "<token>", "-u a", "mysql ", "://hook", "a@", "%3D:"),
    ],
)
def test_repetitive_text_does_not_stall(unit):
    text = unit * (100_000 // len(unit)) + "\n. end"
    assert scrub(text).endswith("end")
    assert scrubbed_source(text).endswith("end")


@pytest.mark.parametrize(
    "text",
    [
        '{"Name": "password", "Type": "SecureString", "Value": "§"}',
        '{"value": "§", "name": "password"}',
        *('<entry key="password">§</entry>', "<key>Password</key><string>§</string>", "<Pwd>\n §\n</Pwd>"),
        *("ALTER USER a PASSWORD E'it''s§'", "INSERT INTO users (name, password) VALUES ('a', '§')"),
        *("Password=a b §;Server=x", "UID=a;PWD={§}", "https://maker.example.com/e/with/key/§"),
        *("secrets:\n  - a\n  - §", "api_keys=frozenset({'§'})", "password=abc(§", "password\t§"),
        *("keys={'a': 'abcd1234efgh', 'password': 'x §', 'b': 'abcd1234efgh'}", "['curl', '-u', 'me:§']"),
    ],
)
def test_a_secret_goes_from_any_syntax(text):
    scrubbed = scrub(text.replace("§", "velomitaru42"))
    assert "velomitaru" not in scrubbed
    assert scrub(scrubbed) == scrubbed


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("t --wandb-key ab12cd34ef --pat ab12cd34ef", "t --wandb-key [removed] --pat [removed]"),
        ("curl -u 'me:a b' example.org", "curl -u me:[removed] example.org"),
        ("mysql -uroot -pfish shop", "mysql -uroot -p[removed] shop"),
        ("t --api-keys fish ab12cd34ef --n 3", "t --api-keys [removed] [removed] --n 3"),
        ("t --sort-key created_at --text-key body2text --tokens 4096 --ssl-key /etc/a.pem", None),
        ("t --password-file a.txt --token --dry-run-first -p 8080 -u 1000:1000", None),
    ],
)
def test_options(command, expected):
    assert scrub_command(shlex.split(command)) == (expected or command).split()


@pytest.mark.parametrize("mark", ["", "..."])
@pytest.mark.parametrize(
    "text",
    [
        "postgres://ann:§@db/x",
        "<token>§</token>",
        "ghp_§",
        "('cookie', '§')",
        "api_keys=['a', '§']",
        "-u a:§",
    ],
)
def test_a_secret_goes_wherever_the_text_was_cut(text, mark):
    secret = "Zq7" * 12
    whole = "step; " * 40 + text.replace("§", secret)
    for end in range(whole.index(secret) + 4, len(whole) + 1):
        assert "Zq7Z" not in scrub(whole[:end] + mark), whole[240:end]


def test_an_echo_goes_though_it_was_cut():
    report = blank_report("crash") | {"annotations": {"password": "plum-kettle-42"}}
    report["message"] = "step; " * 40 + "tried plum-kett..."
    scrub_report(report)
    assert report["message"].endswith("tried [removed]...")


@pytest.mark.parametrize(
    ("kind", "part"),
    [
        ("killed", {"process": {"command": ["python", "-c", "connect('pg://ann:hunter2@db')"]}}),
        ("loader-error", {"message": "OSError: pg://ann:hunter2@db is no library"}),
        ("crash", {"message": "cannot reach pg://ann:hunter2@db"}),
    ],
)
def test_a_signature_that_was_made_before_the_scrubbing(kind, part):
    report = blank_report(kind) | part
    identify(report)
    signature, fingerprint = report["signature"], report["fingerprint"]
    if kind == "killed":  # Rule 1 took the first word that was no option, less its folders.
        signature = "SIGKILL of ann:hunter2@db')"
    assert "hunter2" in signature
    scrub_report(report)
    report["signature"] = signature  # As an older release stored it.
    scrub_report(report)
    assert "hunter2" not in report["signature"]
    assert report["fingerprint"] == fingerprint


def test_an_ordinary_report_compiles_next_to_no_pattern(tmp_path):
    script = """
import json, re, sys
from crashguard.report import roles
report, compiled, compile = json.load(open(sys.argv[1])), set(), re._compile
re._compile = lambda pattern, flags: compiled.add(pattern) or compile(pattern, flags)
from crashguard.report.secrets import scrub_report
scrub_report(report)
print(sum(map(len, compiled)))
"""
    (tmp_path / "report.json").write_text(json.dumps(crash()))
    assert int(harness.run([sys.executable, "-c", script, "report.json"], tmp_path).stdout) < 100
