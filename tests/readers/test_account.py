"""What a reader passes over is named, and a file that says its run went wrong is believed."""

import json

import pytest

from bot import readers
from bot.demo.event_files import of_series


def read(text, name="metrics"):
    return readers.read([readers.Source.of(name, text.encode())], readers.ReadOptions())


@pytest.mark.parametrize(
    "text",
    [
        "step,loss,mem\n1,,5\n2,,5\n",
        "metric,value\nloss,\nmem,5\n",
        '{"step": 1, "loss": null, "mem": 5}\n{"step": 2, "loss": "nan", "mem": 5}\n',
        '{"loss": null, "mem": 5}',
        '{"loss": [], "mem": 5}',
        '{"loss": [null, null], "mem": 5}',
        '{"loss": "tensor(2.1)", "mem": 5}',
        '{"loss": [[1, 2, 3], [4, 5, 6]], "mem": 5}',
        '{"loss": {"values": {"1": "nan"}}, "mem": {"values": {"1": 5}}}',
        json.dumps({"step": 1, "loss": list(range(20)), "mem": 5}),
    ],
)
def test_a_metric_with_no_number_to_read_is_unchecked(text):
    assert [(entry.kind, entry.name) for entry in read(text).unchecked] == [("metric", "loss")]


@pytest.mark.parametrize(
    "text",
    [
        "step,note,loss\n1,,5\n",
        '{"step": 1, "loss": null, "mem": 5}\n{"step": 2, "loss": 3}\n',
        '{"loss_fn": "ce", "gpu_memory": "80GB", "stage_map": {}, "loss": 5}',
        '{"a": {"loss": null}, "b": {"loss": 5}}',
    ],
)
def test_text_and_sparse_metrics_are_not_unchecked(text):
    assert read(text).unchecked == []


def events(name, steps):
    data = of_series({"loss": dict.fromkeys(steps, 1.0)})
    return readers.Source.of(f"events.out.tfevents.{name}", data)


@pytest.mark.parametrize(
    ("second", "steps", "unchecked"),
    [
        ("1800000002.b", [1, 2], ["events.out.tfevents.1800000000.a"]),
        ("1800000002.b", [2, 3], []),
        ("1800009000.b", [1, 2], []),
        ("1800000002.a", [1, 2], []),
    ],
    ids=["at once", "resumed elsewhere", "run again elsewhere", "run again"],
)
def test_hosts_that_log_at_once_are_no_restart(second, steps, unchecked):
    sources = [events("1800000000.a", [1, 2]), events(second, steps)]
    run = readers.read(sources, readers.ReadOptions())
    assert [entry.name for entry in run.unchecked] == unchecked


def log(steps, last=50, bad=(), scale=1.0, skips=0):
    return "".join(
        f" iteration {step}/ {last} | lm loss: 2.0 | loss scale: {scale} |"
        f" grad norm: {'nan' if step in bad else 1.5} |"
        f" number of skipped iterations: {skips if step in bad else 0} |\n"
        for step in steps
    )


STOPPED = ["The log stopped at step 22 of 50. Run it again."]
EXIT = "[exiting program at iteration 22] datetime: noon\n"


@pytest.mark.parametrize(
    ("text", "broken"),
    [
        (log(range(1, 23)), STOPPED),
        (log(range(1, 23)) + EXIT, []),
        (log(range(1, 11)) + EXIT + log(range(11, 23)), STOPPED),
        (log([20, 40]), []),
        (log(range(1, 51), bad=[7]), ["The gradients went NaN or infinite at step 7."]),
        (log(range(1, 51), bad=[1, 2, 3, 50], scale=4096, skips=1), []),
        (
            log(range(1, 51), bad=range(40, 51), scale=4096, skips=1),
            ["The gradients went NaN or infinite at step 40."],
        ),
    ],
    ids=["crash", "exit", "crash after a resume", "interval", "nan", "skips", "only skips"],
)
def test_a_log_says_whether_its_run_is_broken(text, broken):
    assert read(text).broken == broken


def state(steps, summary=True, **more):
    history = [{"step": step, "loss": 3 - step / 20} for step in range(10, steps + 1, 10)]
    if summary:
        history.append({"step": steps, "train_runtime": 10.0 * steps})
    return json.dumps({"global_step": steps, "log_history": history} | more)


@pytest.mark.parametrize(
    ("text", "path", "broken"),
    [
        (state(20, False, max_steps=50), "s.json", True),
        (state(20, True, max_steps=50), "s.json", False),
        (state(20, False, max_steps=50), "checkpoint-20/s.json", False),
        (state(40, False, max_steps=50, save_steps=20), "s.json", False),
    ],
    ids=["crash", "early stop", "checkpoint", "copy of the last checkpoint"],
)
def test_a_trainer_state_is_broken_only_if_that_is_certain(text, path, broken):
    assert bool(read(text, path).broken) == broken
