"""Each module knows one tool: which of its numbers are metrics, and which of those gate."""

from bot.readers.tools import (
    aiperf,
    google_benchmark,
    llamafactory,
    lm_eval,
    nccl_tests,
    pytest_benchmark,
    serving,
    ultralytics,
    verl,
)

FORMATS = (
    lm_eval.FORMAT,
    serving.SGLANG,
    serving.VLLM,
    aiperf.FORMAT,
    pytest_benchmark.FORMAT,
    google_benchmark.FORMAT,
    nccl_tests.FORMAT,
    llamafactory.FORMAT,
    verl.FORMAT,
    verl.CONSOLE,
    ultralytics.FORMAT,
)
NAMES = frozenset(known.name for known in FORMATS)
