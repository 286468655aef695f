"""Make up long runs in each text format. `loss` is a factor on every loss."""

import json
import random
import subprocess
from collections.abc import Iterator
from pathlib import Path

_NAMES = ("loss", "step_time", "peak_memory")


def _records(loss: float, steps: int) -> Iterator[dict[str, float]]:
    noise = random.Random(str(loss))
    for step in range(1, steps + 1):
        yield {
            "step": step,
            "loss": round(loss * (2 + 8 / step**0.5), 5),
            "step_time": round(noise.uniform(0.5, 0.52), 4),
            "peak_memory": 2_000_000_000,
        }


def csv(loss: float, steps: int = 200_000) -> str:
    rows = (",".join(map(str, record.values())) + "\n" for record in _records(loss, steps))
    return f"step,{','.join(_NAMES)}\n" + "".join(rows)


def titled_csv(loss: float) -> str:
    return f"Training log of run 7\n{csv(loss)}"


def step_series(loss: float, steps: int = 200_000, indent: int = 4) -> str:
    records = list(_records(loss, steps))
    grid = {"start_step": 1, "end_step": steps, "step_interval": 1}
    series = {name: grid | {"values": {r["step"]: r[name] for r in records}} for name in _NAMES}
    return json.dumps(series, indent=indent)


def json_lines(loss: float, steps: int = 100_000) -> str:
    return "".join(json.dumps(record) + "\n" for record in _records(loss, steps))


def trainer_state(loss: float, steps: int = 100_000) -> str:
    history = [
        {
            "epoch": record["step"] / steps,
            "grad_norm": 1 + 1 / record["step"],
            "learning_rate": 3e-4 * (1 - record["step"] / steps),
            "loss": record["loss"],
            "step": record["step"],
        }
        for record in _records(loss, steps)
    ]
    history.append({"epoch": 1.0, "step": steps, "train_loss": 2.1, "train_runtime": 51_000.0})
    return json.dumps({"global_step": steps, "log_history": history, "max_steps": steps}, indent=2)


def megatron_log(loss: float, steps: int = 100_000) -> str:
    return "".join(
        f" [2025-01-01 00:00:00] iteration {r['step']:8}/{steps:8} |"
        f" consumed samples: {32 * r['step']:12} |"
        f" elapsed time per iteration (ms): {1000 * r['step_time']:.1f} |"
        f" learning rate: 3.000000E-04 | global batch size:    32 | lm loss: {r['loss']:.6E} |"
        " loss scale: 1.0 | grad norm: 1.234 | number of skipped iterations:   0 |"
        " number of nan iterations:   0 |\n"
        for r in _records(loss, steps)
    )


def wide_csv(loss: float, metrics: int = 10_000) -> str:
    lines = [["step", *(f"layer_{index}/loss" for index in range(metrics))]]
    for step in range(1, 21):
        lines.append([str(step), *(f"{loss * (2 + i / 7 / step):.5f}" for i in range(metrics))])
    return "".join(",".join(line) + "\n" for line in lines)


def tiny_pair(folder: Path) -> tuple[Path, Path]:
    golden, run = folder / "tiny-golden.csv", folder / "tiny-run.csv"
    golden.write_text(csv(1.0, 10))
    run.write_text(csv(1.0005, 10))
    return golden, run


def repository(root: Path, files: int, versions: int) -> Path:
    """One commit adds the goldens, and each later one refreshes ten of them."""
    chance, stream = random.Random(0), []
    commits = [list(range(files))]
    commits += [chance.sample(range(files), 10) for _ in range((versions - files) // 10)]
    for number, changed in enumerate(commits):
        when = 1_700_000_000 + 86_400 * number
        stream.append(f"commit refs/heads/main\ncommitter A <a@example.invalid> {when} +0000\n")
        stream.append("data 7\nRefresh\n")
        for index in changed:
            text = step_series(chance.uniform(1, 1.05), 50)
            stream.append(f"M 644 inline test_{index}/golden.json\ndata {len(text)}\n{text}\n")
    subprocess.run(["git", "init", "-q", "-b", "main", str(root)], check=True)
    script = "".join(stream).encode()
    subprocess.run(["git", "fast-import", "--quiet"], cwd=root, input=script, check=True)
    subprocess.run(["git", "reset", "-q", "--hard"], cwd=root, check=True)
    return root
