"""Programs that crash with made-up secrets in them. `§` stands for a secret, a new one each time."""

import ctypes.util
import random
import string

# A name or a form gives these away, so they must not be stored.
OPTIONS = [
    *(["--wandb-key", "§"], ["--pat", "§"], ["--gh-pat=§"], ["--openai_key", "§"], ["--comet-key=§"]),
    *(["-u", "me:§"], ["-ume:§"], ["--user", "me:§"], ["--user=me:§"], ["--proxy-user", "me:§"]),
    *(["--api-keys", "§", "§"], ["--tokens=§,§"], ["--db-pw", "§"], ["--pin", "§"], ["--otp", "§"]),
    *(["-H", "X-Auth-Key: §"], ["--header", "Cookie: theme=dark; sid=§"], ["-storepass", "§"]),
    *(["--set", "db.password=§"], ["+logger.wandb.key=§"], ["-Djavax.net.ssl.keyStorePassword=§"]),
    *(["--dsn", "me/§@db.example.com:1521/orcl"], ["--db", "me:§@tcp(db:3306)/shop"], ["--passin", "pass:§"]),
    *(["--webhook", "https://example.com/in/§"], ["--conf", '{"auth": {"user": "me", "key": "§"}}']),
    *(["--before", "mysql -uroot -p§ shop"], ["--after", "sshpass -p § ssh box"], ["--password", "--§"]),
    ["--then", "redis-cli -h cache -a § ping"],
]
TEXTS = [
    *("[('accept', 'text/csv'), ('cookie', '§')]", "('authorization', 'Basic §')", '["password", "§"]'),
    *("[(b'x-api-key', b'§')]", "{'name': 'DB_PASSWORD', 'value': '§'}", "{'api_keys': ['§', '§']}"),
    *("{'credentials': {'alice': '§', 'bob': '§'}}", "tokens=['§', '§']", "auth=('me', '§')"),
    *("<password>§</password>", '<wsse:Password Type="text">§</wsse:Password>'),
    *("<apiKey><![CDATA[§]]></apiKey>", '<add key="ClientSecret" value="§"/>'),
    "<property><name>fs.s3a.secret.key</name><value>§</value></property>",
    *("ALTER ROLE a WITH PASSWORD '§'", "CREATE USER a IDENTIFIED BY '§'", "create user a identified by §;"),
    *("CREATE USER a IDENTIFIED WITH caching_sha2_password BY '§'", "SET PASSWORD FOR 'a'@'h' = '§'"),
    *("CREATE SECRET (TYPE s3, SECRET '§')", "PRAGMA key = '§'", "SELECT PASSWORD('§')"),
    *("https://discord.com/api/webhooks/4711/§", "https://hooks.slack.com/workflows/T01/A02/3/§"),
    *("https://x.webhook.office.com/webhookb2/a@b/IncomingWebhook/§/c", "https://example.com/hooks/§"),
    *("https://api.telegram.org/bot123456789:§/sendMessage", "https://f.example.net/api/run?code=§"),
    *("Server=db;User Id=sa;Password={a b;§};", "Server=db;Password=two words §;Port=1"),
    *(
        "AccountName=a;AccountKey=§==;",
        "jdbc:oracle:thin:me/§@db:1521:x",
        "mongodb+srv://me:§@c0.example.net",
    ),
    *("Set-Cookie: a=1; session=§; Path=/", 'Authorization: Digest username="me", response="§"'),
    *("curl -u me:§ https://example.com", "machine example.com login me password §", "the password is §"),
    *("url=https%3A%2F%2Fme%3A§%40db%2F", "next=%2Fx%3Ftoken%3D§", "password:\n  §", "passphrase: red fox §"),
    *("HTTPBasicAuth('me', '§')", "Config(user='me', secrets=SecretStr('§'))", "export SLACK_WEBHOOK=§"),
]
# In these, the limit falls inside the secret.
CUT_TEXTS = ["postgres://me:§@db/x", "<token>§</token>", "ghp_§", "('cookie', '§')"]
LOCALS = {
    "api_keys": "['§', '§']",
    "tokens_by_user": "{'ann': '§'}",
    "header": "('authorization', '§')",
    "body": "'<password>§</password>'",
    "statement": "\"alter user a password '§'\"",
    "wandb_key": "'§'",
    "webhook": "'https://example.com/in/§'",
    "entry": "{'name': 'PASSWORD', 'value': '§'}",
    "conn_str": "'me/§@db'",
}
# Only their look gives these away, so they must not be shared.
BARE_OPTIONS = [["§"], ["-k", "§"], ["--id=§"]]
BARE_TEXTS = ["signed in with §", "GET /v1/§/items", "retry 3 (§)", "{'x': '§'}", "§", "tenant=§ ok"]
BARE_LOCALS = {"blob": "'§'", "rest": "[1, '§']"}

_SCRIPT = """\
import ctypes, json, sys, threading
import crashguard
crashguard.install(locals="values")
plan = json.load(open("plan.json"))
def crash(*_):
    ctypes.CDLL({libc!r}).__assert_fail(plan["message"].encode(), b"db.c", 1, b"connect")
def connect():
{variables}
    crash({in_source!r}, "{padding}", "amqp://me:{cut_in_source}@mq/")
for number, text in enumerate(plan["texts"]):
    crashguard.annotate(f"note{{number}}", text) if number % 2 else crashguard.breadcrumb(text)
threading.current_thread().name = plan["thread"]
connect()
"""


class Planted:
    """The parts of one crashing program. `named` and `bare` map its secrets to their places."""

    def __init__(self, seed):
        self._chance = random.Random(seed)
        self.named, self.bare = {}, {}
        name, bare = self._named, self._bare
        self.arguments = [name(word, " ".join(words)) for words in OPTIONS for word in words]
        self.arguments += ["--fast", "1", *(bare(word) for words in BARE_OPTIONS for word in words)]
        self.env = {
            "NCCL_LICENSE": name("§", "NCCL_LICENSE=§"),
            "TORCH_STORE": self._cut("redis://me:§@db", 8191 - len("TORCH_STORE=")),
            "XLA_FLAGS": bare("--dump=§"),
        }
        texts = [*map(name, TEXTS), *map(bare, BARE_TEXTS), *(self._cut(text, 997) for text in CUT_TEXTS)]
        thread = self._cut("ftp://me:§@host", 200)
        self.plan = {"texts": texts, "thread": thread, "message": self._cut("mysql://me:§@db", 4095 - 39)}
        variables = {key: name(value) for key, value in LOCALS.items()}
        variables |= {key: bare(value) for key, value in BARE_LOCALS.items()}
        in_source = bare("§", "a literal in a source line")
        self.script = _SCRIPT.format(
            libc=ctypes.util.find_library("c"),
            variables="\n".join(f"    {key} = {value}" for key, value in variables.items()),
            in_source=in_source,
            padding=" " * (300 - 37 - len(in_source)),
            cut_in_source=self._plant("§", self._random, self.named, "a cut source line"),
        )

    def _password(self):
        """As a person would choose it: it does not look random."""
        syllables = (self._chance.choice("bdfgklmnprstvz") + self._chance.choice("aeiou") for _ in range(5))
        return "".join(syllables) + str(self._chance.randrange(10, 99))

    def _random(self):
        mixed = string.ascii_letters + string.digits
        alphabets = ["0123456789abcdef", mixed, mixed + "-_", string.ascii_lowercase + string.digits]
        return "".join(self._chance.choices(self._chance.choice(alphabets), k=self._chance.choice([32, 40])))

    def _plant(self, text, make, known, place):
        while "§" in text:
            known[secret := make()] = place
            text = text.replace("§", secret, 1)
        return text

    def _named(self, text, place=None):
        return self._plant(text, self._password, self.named, place or text)

    def _bare(self, text, place=None):
        return self._plant(text, self._random, self.bare, place or text)

    def _cut(self, text, limit):
        padding = ("step; " * limit)[: limit - text.index("§") - 13] + " "
        return padding + self._plant(text, self._random, self.named, f"cut at {limit}: {text}")


def leaks(secrets, text):
    """The places of the secrets of which the text holds eight characters in a row."""
    return [
        place
        for secret, place in secrets.items()
        if any(secret[start : start + 8] in text for start in range(len(secret) - 7))
    ]
