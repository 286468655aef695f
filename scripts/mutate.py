"""Makes small faults in the code that decides a verdict or guards a write, and runs the tests.

    .venv/bin/python -m scripts.mutate [MODULE ...] [--sample N] [--seed N] > survivors.txt
    .venv/bin/python -m scripts.mutate --again survivors.txt --tests tests/compare

No file is changed. On import, each place that can be mutated is wrapped in a call of `Mutant`. A
first run of the tests notes in which of them a mutant would change a value. Then a forked child
switches one mutant on and runs only those tests, fastest first, until one fails.
"""

import argparse
import ast
import builtins
import gc
import operator
import os
import random
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any, ClassVar

import hypothesis
import numpy as np
import pytest
from _pytest.runner import runtestprotocol

ROOT = Path(__file__).resolve().parent.parent
# A name after a colon is the only function to mutate.
MODULES = [
    "bot.judge.likeness",
    "bot.judge.metrics.collapse",
    "bot.judge.check",
    "bot.judge.metrics.ends",
    "bot.judge.metrics.runs",
    "bot.judge.metrics.series",
    "bot.judge.metrics.signals",
    "bot.judge.metrics.table",
    "bot.judge.metrics.tolerance",
    "bot.model.report:verdict",
    "bot.pipelines.failures",
    "bot.pipelines.select",
    "bot.visits.choose",
    "bot.judge.broken",
    "bot.model.shown",
    "bot.publish.comment",
    "bot.refresh.branch",
    "bot.refresh.commit",
    "bot.refresh.guards",
    "bot.refresh.plan",
    "bot.refresh.rewrite",
]
TESTS = ["compare", "pipelines", "publish", "readers/test_rewriting.py", "refresh", "visits"]
HANG_SECONDS = 60
KILLED, SURVIVED, OUT_OF_TIME, UNREACHED = "killed", "survived", "out of time", "unreached"

# For each operator: its function, and the sign and function of its mutant.
COMPARISONS = {
    ast.Lt: (operator.lt, "<=", operator.le),
    ast.LtE: (operator.le, "<", operator.lt),
    ast.Gt: (operator.gt, ">=", operator.ge),
    ast.GtE: (operator.ge, ">", operator.gt),
    ast.Eq: (operator.eq, "!=", operator.ne),
    ast.NotEq: (operator.ne, "==", operator.eq),
}


@dataclass(eq=False)
class Mutant:
    """One small fault. The wrapped code calls it with the values that the fault is about."""

    name: str
    right: Callable[..., Any]
    wrong: Callable[..., Any]
    tests: set[pytest.Item] = field(default_factory=set)  # in which it would change a value

    switched_on: ClassVar["Mutant | None"] = None
    recording: ClassVar[pytest.Item | None] = None

    def __call__(self, *values: Any) -> Any:
        if self is Mutant.switched_on:
            return self.wrong(*values)
        right, test = self.right(*values), Mutant.recording
        if test is not None and test not in self.tests and differ(right, self.wrong(*values)):
            self.tests.add(test)
        return right


def differ(one: Any, other: Any) -> bool:
    if one is other:
        return False
    if isinstance(other, np.ndarray | np.bool_):
        return not np.array_equal(one, other)
    return True


def unchanged(value: Any) -> Any:
    return value


def always_true(value: Any) -> Any:
    return value or True


def always_false(value: Any) -> Any:
    return value and False


def swapped(value: Any) -> Any:
    return not value if isinstance(value, bool) else None


class Wrapper(ast.NodeTransformer):
    """Wraps the places in one function, and adds their mutants to a list."""

    def __init__(self, path: Path, mutants: list[Mutant]) -> None:
        self.path, self.mutants = path.relative_to(ROOT), mutants
        self.source = path.read_text().splitlines()

    def call(self, node: Any, change: str, right: Any, wrong: Any, *values: ast.expr) -> ast.expr:
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        code = self.source[node.lineno - 1].encode()[node.col_offset : end].decode()
        name = f"{self.path}:{node.lineno}:{node.col_offset + 1} `{code}` {change}"
        self.mutants.append(Mutant(name, right, wrong))
        mutant = ast.Subscript(
            ast.Name("_mutants", ast.Load()), ast.Constant(len(self.mutants) - 1), ast.Load()
        )
        return ast.copy_location(ast.Call(mutant, list(values), []), node)

    def wrap(self, node: ast.expr, change: str, wrong: Callable[[Any], Any]) -> ast.expr:
        return self.call(node, change, unchanged, wrong, node)

    def condition(self, node: ast.expr) -> ast.expr:
        return self.wrap(self.wrap(node, "is never so", always_false), "is always so", always_true)

    def droppable(self, node: ast.stmt) -> ast.stmt:
        self.generic_visit(node)
        runs = self.call(node, "is dropped", unchanged, swapped, ast.Constant(True))
        return ast.copy_location(ast.If(runs, [node], []), node)

    visit_Raise = visit_Break = visit_Continue = droppable

    def leave(self, node: ast.AST) -> ast.AST:
        return node

    visit_JoinedStr = visit_Assert = visit_arguments = leave

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        if isinstance(node.value, ast.Call):
            return self.droppable(node)
        return self.generic_visit(node)

    def visit_If(self, node: ast.If | ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        node.test = self.condition(node.test)
        return node

    visit_IfExp = visit_If

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.ifs = [self.condition(test) for test in node.ifs]
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.And):
            node.values = [self.wrap(v, "is true in `and`", always_true) for v in node.values]
        else:
            node.values = [self.wrap(v, "is false in `or`", always_false) for v in node.values]
        return node

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not):
            return self.call(node, "loses its `not`", operator.not_, bool, node.operand)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        if len(node.ops) > 1 or type(node.ops[0]) not in COMPARISONS:
            return node
        right, sign, wrong = COMPARISONS[type(node.ops[0])]
        return self.call(node, f"has `{sign}`", right, wrong, node.left, node.comparators[0])

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if isinstance(node.value, bool):
            return self.wrap(node, "is swapped", swapped)
        if isinstance(node.value, int | float):
            other = node.value * 2 if 0 < node.value < 1 else node.value + 1
            return self.wrap(node, f"is {other}", lambda _: other)
        return node

    def visit_Return(self, node: ast.Return) -> ast.AST:
        is_constant = isinstance(node.value, ast.Constant)
        self.generic_visit(node)
        if node.value and not is_constant:
            node.value = self.wrap(node.value, "is returned as None, or swapped", swapped)
        return node


def functions_in(node: ast.Module | ast.ClassDef) -> Iterator[ast.FunctionDef]:
    for child in node.body:
        if isinstance(child, ast.ClassDef):
            yield from functions_in(child)
        elif isinstance(child, ast.FunctionDef):
            yield child


class Importer:
    """Gives Python the wrapped form of the modules, and keeps it out of `__pycache__`."""

    def __init__(self, modules: list[str]) -> None:
        self.mutants: list[Mutant] = []
        self.code = {}
        for entry in modules:
            module, _, only = entry.partition(":")
            path = ROOT / f"{module.replace('.', '/')}.py"
            tree, wrapper = ast.parse(path.read_text()), Wrapper(path, self.mutants)
            for function in functions_in(tree):
                if only in ("", function.name):
                    function.body = [wrapper.visit(statement) for statement in function.body]
            self.code[module] = compile(ast.fix_missing_locations(tree), path, "exec")

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in self.code:
            return None
        spec = PathFinder.find_spec(name, path)
        spec.loader = SourceFileLoader(name, spec.origin)
        spec.loader.get_code = self.code.get
        return spec


def passes(test: pytest.Item) -> bool:
    return not any(report.failed for report in runtestprotocol(test, log=False))


class Trial:
    """A pytest plug-in that takes over the running of the tests."""

    def __init__(self, mutants: list[Mutant], budget: float) -> None:
        self.mutants, self.budget = mutants, budget
        self.seconds: dict[pytest.Item, float] = {}  # of each test that passes with no mutant
        self.repeatable: set[pytest.Item] = set()

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if session.testsfailed:
            raise session.Interrupted("Some tests could not be collected.")
        self.record(session.items)
        gc.freeze()  # or each child would copy the whole heap
        outcomes: Counter[str] = Counter()
        for number, mutant in enumerate(self.mutants, 1):
            outcome = self.outcome_of(mutant)
            outcomes[outcome] += 1
            if outcome != KILLED:
                print(f"{mutant.name}\t{outcome}", flush=True)
            if number % 50 == 0 or number == len(self.mutants):
                print(f"{number} of {len(self.mutants)}: {dict(outcomes)}", file=sys.stderr)
        return True

    def record(self, tests: list[pytest.Item]) -> None:
        for test in tests:
            Mutant.recording, start = test, time.process_time()
            if passes(test):
                self.seconds[test] = time.process_time() - start
            else:
                print(f"Left out, since it fails with no mutant: {test.nodeid}", file=sys.stderr)
        Mutant.recording = None
        print(f"{len(self.seconds)} tests take {sum(self.seconds.values()):.0f} s", file=sys.stderr)

    def outcome_of(self, mutant: Mutant) -> str:
        tests = sorted(mutant.tests & self.seconds.keys(), key=self.seconds.get)
        if not tests:
            return UNREACHED
        affordable = int(np.searchsorted(np.cumsum([self.seconds[t] for t in tests]), self.budget))
        killer = first_failure(tests[: affordable + 1], mutant)
        if killer is None:
            return SURVIVED if affordable + 1 >= len(tests) else OUT_OF_TIME
        # A test that cannot run twice would seem to kill every mutant.
        if killer not in self.repeatable and first_failure([killer], None):
            print(f"Left out, since it fails on a second run: {killer.nodeid}", file=sys.stderr)
            del self.seconds[killer]
            return self.outcome_of(mutant)
        self.repeatable.add(killer)
        return KILLED


def first_failure(tests: list[pytest.Item], mutant: Mutant | None) -> pytest.Item | None:
    """Run the tests in a child, which writes a byte for each that passes. A hang is a failure."""
    reading, writing = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            Mutant.switched_on = mutant
            for test in tests:
                signal.alarm(HANG_SECONDS)
                if not passes(test):
                    break
                os.write(writing, b".")
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        passed = len(pipe.read())
    os.waitpid(child, 0)
    return tests[passed] if passed < len(tests) else None


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="The modules:\n  " + "\n  ".join(MODULES),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("modules", nargs="*", default=MODULES, metavar="MODULE")
    parser.add_argument("--sample", type=int, help="try only this many mutants")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--again", type=Path, help="try only the survivors in this earlier output")
    parser.add_argument("--tests", nargs="+", default=[f"{ROOT}/tests/{name}" for name in TESTS])
    parser.add_argument("--budget", type=float, default=3, help="CPU seconds of tests per mutant")
    options = parser.parse_args()

    importer = Importer(options.modules)
    builtins._mutants = importer.mutants
    sys.meta_path.insert(0, importer)
    mutants = random.Random(options.seed).sample(importer.mutants, len(importer.mutants))
    print(f"{len(mutants)} mutants in all", file=sys.stderr)
    if options.again:
        names = {line.partition("\t")[0] for line in options.again.read_text().splitlines()}
        mutants = [mutant for mutant in mutants if mutant.name in names]

    # That a property fails is enough; its smallest example is of no use here.
    hypothesis.settings.register_profile("unshrunk", phases=["explicit", "generate"])
    hypothesis.settings.load_profile("unshrunk")
    quiet = ["-qq", "--tb=line", "--assert=plain", "-p", "no:cacheprovider"]
    trial = Trial(mutants[: options.sample], options.budget)
    return pytest.main([*quiet, *options.tests], plugins=[trial])


if __name__ == "__main__":
    sys.exit(main())
