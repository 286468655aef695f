"""Tell a credential by its name or its shape, and put one fixed word in its place.

The word is the same for every credential, so one that differs in each job is no change.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

HIDDEN = "REDACTED"

# Names are matched as their words, in lower case and joined by `_`. The last words decide.
_ENDING = r"(_(\d+|value|str|string|b64|base64|header|json|id|read|write|prod|dev))?"
_SECRET_NAME = re.compile(
    r"(pass(word|wd|phrase)s?|(?<![^_])(pwd|secrets|creds?)|secret|credentials?|authorization"
    r"|cookies?|(api|access|secret|private|account|signing|encryption|license|ssh)_?keys?"
    rf"|(api|access|auth|hf|hub|job|refresh|session|bearer|private)_?tokens?){_ENDING}$"
)
# These also name harmless things, so a short value or a plain word is let through.
_LIKELY_NAME = re.compile(
    r"(token|(?<![^_])(auth|pat|jwt|dsn|webhook(_url)?"
    rf"|(db|database|pg|mysql|redis|smtp|mail|proxy|user|admin|login)_(pass|pw))){_ENDING}$"
)
_DOUBTFUL_NAME = re.compile(r"_(key|pass|pw)$|(^|_)(token|secret|password|api_key)_")
_MODELS_TOKEN = re.compile(
    r"(^|_)(eos|bos|eod|eot|pad|padding|unk|sep|cls|mask|start|end|stop|special|image|video|audio"
    r"|per|first|last|next|inter|input|output)_token"
)
_NO_SECRET = re.compile(r"(?i)|none|null|nan|n/a|true|false|<.*>|[-+]?(inf|[\d.,]+(e[-+]?\d+)?).?")
_PLAIN_WORD = re.compile(r"[A-Za-z][a-z]{0,14}[.!?]?")
# Unlike a model's name, it has a long run of letters and digits.
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?=.*(?=[A-Za-z]*\d)[A-Za-z\d]{10})[\w+=-]{20,200}")

_SHAPES = re.compile(
    r"(?<![A-Za-z0-9])(?:"
    r"gl(?:pat|ptt|dt|rt|cbt|oas|soat|agent|ft)-[\w-]{8,}(?:\.\w+)*"
    r"|hf_[A-Za-z0-9]{20,}(?!\w)|gh[pousr]_[A-Za-z0-9]{16,}|github_pat_\w{20,}"
    r"|sk-(?:(?:proj|ant|or|svcacct|admin)-[\w-]{20,}|[A-Za-z0-9]{20,})|[sr]k_live_\w{16,}"
    r"|(?:nvapi|xox[abeprs])-[\w-]{20,}|pypi-AgE[\w-]{20,}|wandb_v1_[\w-]{20,}|AIza[\w-]{35}"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}|(?<![_-])eyJ[\w-]{8,}+\.[\w-]{2,}+\.[\w-]*"
    r")"
    r"|(?<=[Bb]earer )(?=[A-Za-z._~+/-]{0,64}\d)[\w.~+/=-]{12,}"
    r"|-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?s:.*)"
    r"|(?<=login )[0-9a-f]{40}"
    r"|(?<=://hooks\.slack\.com/)[\w/]+"
    # A URL's user and password. An `@` before a digest or a model's revision is none.
    r"|(?<=://)(?:[^\s/:\"']{0,256}:(?!\d+/)[^\s\"']{0,256}?)(?=@(?!sha256:)[^\s/@,]*+(?!@))"
    r"|(?:(?<=https://)|(?<=http://))[^\s/:@\"']+(?=@)"
)
_QUERY = re.compile(r"(://[^\s?\"']*+\??)([^\s\"']*+)")
_SIGNED = re.compile(r"(?i)(^|[&_-])(sig|signature|key|token)=")
_NAME = re.compile(r"(?<![\w.-])([\w.-]++)(?:[\"']? ?[=:] ?|( +)(?!-))")
_VALUE = re.compile(
    r"\"+([^\"]+)|'([^']+)|(?i:(?:bearer|basic|token) )?([^\s\"',;&(){}\[\]][^\s\"',;&)}]*)"
)
_HINTS = (
    *("://", "pass", "pw", "secret", "cred", "auth", "cookie", "key", "pat", "jwt", "dsn"),
    *(
        "webhook",
        "bearer",
        "hf_",
        "sk-",
        "_live_",
        "nvapi",
        "xox",
        "pypi-",
        "wandb_v",
        "aiza",
    ),
    *("akia", "asia", "eyj", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "glptt-", "gldt-", "glrt-"),
    *("glcbt-", "gloas-", "glsoat-", "glagent-", "glft-", "login"),
)
_TOKEN_HINT = re.compile(r"token(?!iz|s_per|s/)")
_PADDING = b"0123456789. \\"  # without these, the lines of a long file are all alike
_CHUNK = 2**18
_VERSION = re.compile(r"v?\d{1,4}(\.\d{1,8})+([a-z]{1,4}\d{0,8})?([.+=_-][a-z\d]{1,12}){0,4}")
# Unlike a password, it is made of short pieces and plain words, and it is no path.
_PIECE = r"[A-Za-z\d]{1,5}|[a-z]+|[A-Z]+|(?:[A-Z][a-z]+){1,2}|b?float\d+"
_TAME = re.compile(rf"-?(?:(?:{_PIECE})(?:(?:[ .,:;/()+_-]|(?<= )@)++|$))++")
_OF_A_MACHINE = re.compile(
    r"(^|_)([cgt]pus?|device|accelerator|hardware|processor|driver|image|os|platform|kernel|arch"
    r"|version|python|cuda|nccl|pytorch)(_|$)"
)
# Anywhere in a name, as in `secrets.db`. That is too little to call the value a credential.
_NEAR_A_SECRET = re.compile(
    r"(^|_)(pass(word|wd|phrase)s?|secrets?|creds?|credentials?|api_keys|login)(_|$)"
    r"|^(pass|pw|key)$"
)
_SHORT, _DESCRIPTION = 12, 80  # characters


def chunks(text: str) -> Iterator[str]:
    """Cut a long text at the ends of lines."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _CHUNK) + 1 or len(text)
        yield text[start:end]
        start = end


def may_hold(text: str) -> bool:
    """Rule out a long text of numbers quickly. Nothing is hidden in a text that this rejects."""
    for chunk in chunks(text):
        letters = chunk.encode("ascii", "ignore").translate(None, _PADDING)
        words = b" ".join(set(letters.splitlines())).decode().lower()
        if any(hint in words for hint in _HINTS) or _TOKEN_HINT.search(words):
            return True
    return False


@lru_cache(maxsize=4096)
def words_in(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[-200:])
    return "_".join(re.findall(r"[a-z]+|\d+", spaced.lower()))


@lru_cache(maxsize=4096)
def may_name_one(name: str) -> bool:
    words = words_in(name)
    known = (_SECRET_NAME, _LIKELY_NAME, _DOUBTFUL_NAME)
    return any(each.search(words) for each in known) and not _MODELS_TOKEN.search(words)


def is_credential(name: str, value: str) -> bool:
    """Tell by the name. A number is a measurement, unless it is long enough for a password."""
    if not may_name_one(name):
        return False
    words, value = words_in(name), value.strip()
    if _SECRET_NAME.search(words):
        is_code = value.isdecimal() and len(value) >= 6 and not words.endswith("s")
        return is_code or not _NO_SECRET.fullmatch(value)
    if _NO_SECRET.fullmatch(value):
        return False
    if _LIKELY_NAME.search(words):
        return len(value) >= 8 and not _PLAIN_WORD.fullmatch(value)
    return bool(_RANDOM.fullmatch(value))


def is_credential_under(parent: str, name: str, value: str) -> bool:
    """Tell by the name above it too, as in `wandb: {key: ...}` and `api_keys: {wandb: ...}`."""
    if is_credential(f"{parent}_{name}", value):
        return True
    holds_secrets = may_name_one(parent) and _SECRET_NAME.search(words_in(parent))
    return bool(holds_secrets) and not _PLAIN_WORD.fullmatch(value) and is_credential(parent, value)


def hide_value(name: str, value: str) -> str:
    """Return the value of a setting or a variable as it may be shown."""
    return HIDDEN if is_credential(name, value) else hide(value)


def is_harmless(name: str, value: str) -> bool:
    """A dump of variables has secrets under any name, so only what cannot well be one passes."""
    if len(value) > _DESCRIPTION or hide_value(name, value) != value:
        return False
    if _VERSION.fullmatch(value):
        return True
    if may_name_one(name) or _NEAR_A_SECRET.search(words_in(name)):
        return False
    most = _DESCRIPTION if _OF_A_MACHINE.search(words_in(name)) else _SHORT
    return len(value) <= most and bool(_TAME.fullmatch(value))


def looks_like_one(text: str) -> bool:
    return hide(text) != text or any(map(_RANDOM.fullmatch, text.split(".")))


def hide_values(settings: Mapping[str, str]) -> dict[str, str]:
    return {hide(name): hide_value(name, value) for name, value in settings.items()}


def hide(text: str) -> str:
    """Hide the credentials in a name, a URL, a command line or a sentence."""
    if not may_hold(text):
        return text
    text = _QUERY.sub(_without_signature, _SHAPES.sub(HIDDEN, text))
    pieces, at = [], 0
    for named in _NAME.finditer(text):
        name, only_space = named.groups()
        if named.start() < at or (only_space and not name.startswith("-")):
            continue
        if may_name_one(name) and (value := _VALUE.match(text, named.end())):
            start, end = value.span(value.lastindex or 0)
            is_prose = named[0] == f"{name}: " and _PLAIN_WORD.fullmatch(value[0])
            if is_credential(name, text[start:end]) and not is_prose:
                pieces += [text[at:start], HIDDEN]
                at = end
    return "".join(pieces) + text[at:]


def _without_signature(url: re.Match[str]) -> str:
    """The whole query goes, since a signature's date and expiry differ in each job too."""
    return url[1] + HIDDEN if _SIGNED.search(url[2]) else url[0]
