"""What a name says of its value, and whether a value reads as ordinary words."""

from __future__ import annotations

import re
from enum import IntEnum
from functools import lru_cache


class Suspicion(IntEnum):
    NONE = 0
    DOUBTFUL = 1  # As `key` or `tokens`: the value decides.
    SURE = 2


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_FILLERS = _words("value values val str string text bytes hex b base hash header headers raw plain")
_CONTAINERS = _words("list map dict set pool ring jar store table pair pairs")
_ADDRESSES = _words("url urls uri")
_SECRET_ENDINGS = tuple(
    _words(
        """password passwd passphrase passcode secret credential apikey accesskey secretkey privatekey authkey
        privkey appkey sessionid sessid storepass keypass sshpass dbpass requirepass masterauth userpwd
        webhook mnemonic"""
    )
)
_SECRET_WORDS = _words("auth authorization bearer cookie cred jwt otp totp psk pw pwd pword passin passout")
_DOUBTFUL_WORDS = _words("pat sas sid session salt dsn conn connstr license licence login oauth hmac csrf")
_SECRET_KINDS = _words(
    """access account admin api app auth bearer client consumer deploy encryption fernet hmac license licence
    master private refresh secret service session shared signing ssh storage subscription"""
)
# What stands before `token`, `pass`, `key` or `pin` in the names of parsers, models and tables.
_INNOCENT_KINDS = _words(
    """backward bos cache cancel cancellation cls column core cpu cur current dict end eos first foreign
    forward gpio group hot id index input join label last lookup mask max merge metric min multi n next num
    object one order output pad partition per prev primary pub public render routing row second sep shard
    single sort special split start stop target text time two unique unk"""
)
# These end the name of a fact about a secret.
_PROPERTIES = _words(
    """id ids name names file path dir type kind len length size count index env var stdin prompt field url
    uri endpoint error mode method backend provider class format policy timeout ttl version"""
)
_MENTIONS = ("key", "pass", "token", "pin", *_SECRET_ENDINGS, *_SECRET_WORDS, *_DOUBTFUL_WORDS)


def looks_secret(name: str) -> bool:
    """Whether the name of a variable, option, key or local is enough to say that it holds a secret."""
    return suspicion(name) is Suspicion.SURE


def mentions_secret(text: str) -> bool:
    """If not, no name in the text is under suspicion."""
    return any(map(text.lower().__contains__, _MENTIONS))


@lru_cache(4096)
def suspicion(name: str) -> Suspicion:
    if name in ("PWD", "OLDPWD") or not mentions_secret(name[-100:]):
        return Suspicion.NONE
    words = [word.lower() for word in re.findall(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+", name[-100:])]
    is_plural = False
    while words and (words[-1] in _FILLERS or words[-1] in _CONTAINERS):
        is_plural |= words.pop() in _CONTAINERS
    if words[-2:-1] == ["webhook"] and words[-1] in _ADDRESSES:
        words.pop()
    if not words or words[-1] in _PROPERTIES:
        return Suspicion.NONE
    levels = [
        _of_word(word, kind, is_plural, name.isupper())
        for kind, word in zip(["", *words], words, strict=False)
    ]
    return max(levels[-1], min(max(levels), Suspicion.DOUBTFUL))  # As in `password_prod`.


def _of_word(word: str, kind: str, is_plural: bool, is_constant: bool) -> Suspicion:
    if word.endswith("s") and not word.endswith(("ss", "sas")):
        word, is_plural = word[:-1], True
    if word in _SECRET_WORDS or word.endswith(_SECRET_ENDINGS):
        return Suspicion.SURE
    if word in ("key", "pass", "pin") or word.endswith("token"):
        if kind in _INNOCENT_KINDS:
            return Suspicion.NONE
        is_sure = not is_plural and (word != "key" or (is_constant and bool(kind)))
        return Suspicion.SURE if is_sure or kind in _SECRET_KINDS else Suspicion.DOUBTFUL
    return Suspicion.DOUBTFUL if word in _DOUBTFUL_WORDS or word.endswith(("key", "pass")) else Suspicion.NONE


def reads_as_words(value: str) -> bool:
    """Whether it is a file's path, or made of words, numbers and such short terms as `fp16`."""
    if re.fullmatch(r"(?:[/~]|\.\.?/)[\w./~-]*|[\w./-]+\.[a-z][a-z\d]{0,7}", value):
        return True
    if re.search(r"\w[!#$%&*@^~]|[!#&@^]\w", value):
        return False
    term = r"[A-Z]?[a-z]{2,14}(?:[A-Z][a-z]{2,14}){0,4}|[A-Z]{1,12}|\d{1,14}|0x[\da-f]{1,16}|\w{1,4}"
    return all(
        re.fullmatch(rf"{term}|[a-z]{{1,6}}(?:8|16|32|64)", run)
        for run in re.findall(r"[^\W_]+", value, re.ASCII)
    )


def may_be_secret(value: str) -> bool:
    """For a value whose name leaves it open."""
    if len(value) < 8 or "://" in value or " " in value:
        return False  # The secrets inside a URL or a sentence have rules of their own.
    is_passphrase = value.count("-") > 1 and len(value) > 15 and "/" not in value
    return is_passphrase or not reads_as_words(value)
