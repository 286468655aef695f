"""This plug-in was written against the release ac1620b. It reads lines such as `loss 1 2.5`."""

from bot.model import Metric, Run
from bot.readers import Format


def detect(document):
    return document.text.startswith("tally\n")


def read(document, options):
    run = Run()
    for number, line in enumerate(document.text.splitlines()[1:], 2):
        if len(line.split()) != 3:
            raise document.error("a line needs three words", number)
        name, step, value = line.split()
        if options.wanted is None or options.wanted(name):
            metric = run.add(Metric(name, rule={"rtol": 0.5, "direction": "higher"}))
            metric.values[int(step)] = float(value)
    return run


def write(document, edit, options):
    metrics = read(document, options).metrics | edit.metrics
    lines = [
        f"{metric.name} {step} {value}"
        for metric in metrics.values()
        for step, value in metric.values.items()
    ]
    return "\n".join(["tally", *lines, ""])


FORMAT = Format("tally", detect, read, write)
