"""Know what a file keeps beside its measurements: ids, logged media, tolerances and versions."""

import re
from functools import lru_cache
from typing import Any

from bot.model import default_rule
from bot.readers.values import plain_name

_ID = re.compile(
    r"(.*_)?((job|run|pipeline|build|process|proc|thread|experiment|exp|trial|session|trace|slurm)"
    r"_?(id|number)|p?pid|[gu]uid)|(master_)?port|wandb"
)
_TOLERANCE = re.compile(
    r"(.*_)?(tolerances?|[ra]?tol)(_(pct|percent|abs|rel|ratio))?|tolerances?_.*"
)
_LIMIT = re.compile(r"(.*_)?(thresholds?|margins?)(_.*)?")
# These were measured against a limit, or are a margin that training is about.
_MEASURED = re.compile(
    r"(^|_)((at|within|out_of|outside|above|below|over|under|exceeds)_(tol|threshold|margin)"
    r"|rewards?_margin|margin_loss$)"
)
_RANDOM = re.compile(
    r"(?i)(.*[^0-9a-z])?([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=\d*[a-f])[0-9a-f]{16,64})"
)
_MEDIA = re.compile(r"[\w-]*-file|images/separated|histogram|videos|audio|html")
_LIBRARY = re.compile(
    r"(py)?torch(vision|audio)?|python|cuda|cudnn|nccl|rocm|(nvidia_|gpu_|cuda_)?driver|jax(lib)?"
    r"|tensorflow|keras|numpy|scipy|pandas|sklearn|scikit_learn|transformers|datasets|accelerate"
    r"|deepspeed|triton|vllm|sglang|tensorrt|onnx(runtime)?|openvino|xgboost|lightgbm|lightning"
    r"|flash_attn|transformer_engine|timm|peft|trl|gcc|clang|ubuntu"
)
_VERSIONS = re.compile(r"(.*_)?(versions?|packages|libraries|dependencies)")
VERSION = re.compile(r"\d{1,4}\.\d{1,3}")  # any longer one is no number anyway


@lru_cache(maxsize=2**16)
def is_bookkeeping(name: str) -> bool:
    """Nothing under such a name is a metric or a setting."""
    parts = (p for p in map(plain_name, {name, *name.split("/")}) if not _MEASURED.search(p))
    return any(_ID.fullmatch(part) or _TOLERANCE.fullmatch(part) for part in parts)


def is_limit(path: str) -> bool:
    """A run may measure a threshold. One that only the golden has was written by hand."""
    is_named_so = any(_LIMIT.fullmatch(plain_name(part)) for part in path.split("/"))
    return is_named_so and not _MEASURED.search(plain_name(path))


def is_random_id(value: Any) -> bool:
    return isinstance(value, str) and 16 <= len(value) <= 200 and bool(_RANDOM.fullmatch(value))


def is_media(kind: Any) -> bool:
    """Weights & Biases says in `_type` that an object stands for a picture, a table or the like."""
    return isinstance(kind, str) and bool(_MEDIA.fullmatch(kind))


def is_library(name: str) -> bool:
    return bool(_LIBRARY.fullmatch(plain_name(name.rpartition("/")[2])))


def is_version(name: str, value: Any, above: str = "") -> bool:
    """A bare number under a library's name may be its time, so only text is a version."""
    if isinstance(value, str) and VERSION.fullmatch(value) and is_library(name):
        return default_rule(above).kind == "other" or plain_name(above) == "runtime"
    is_listed = bool(above) and bool(_VERSIONS.fullmatch(plain_name(above)))
    return is_listed and (isinstance(value, str) or default_rule(name).kind == "other")
