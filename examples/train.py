"""Learns which side of a line a point is on. The seed is fixed, so every run is the same."""

import json
import math
import random
from pathlib import Path

LEARNING_RATE = 0.5
random.seed(0)
points = [[random.gauss(0, 1), random.gauss(0, 1), 1] for _ in range(1000)]
data = [(x, 2 * x[0] - x[1] + 0.5 + random.gauss(0, 1) > 0) for x in points]
weights = [0.0, 0.0, 0.0]


def predict(x):
    return 1 / (1 + math.exp(-sum(w * value for w, value in zip(weights, x, strict=True))))


log = []
for step in range(1, 51):
    errors = [(x, predict(x) - label) for x, label in random.sample(data, 32)]
    for i in range(3):
        weights[i] -= LEARNING_RATE * sum(error * x[i] for x, error in errors) / len(errors)
    losses = [-math.log(predict(x) if label else 1 - predict(x)) for x, label in data]
    log.append({"step": step, "loss": round(sum(losses) / len(losses), 6)})

Path("results").mkdir(exist_ok=True)
Path("results/metrics.json").write_text(json.dumps(log, indent=1))
