"""What sort of number a metric is, and all that follows from that."""

from typing import Literal, NamedTuple

Kind = Literal["loss", "zeros", "memory", "time", "throughput", "score", "tokens", "other"]


class Traits(NamedTuple):
    has_distance: bool = True  # token ids have none: they are equal or not, and make no curve
    slower_when: Literal[1, -1] | None = None  # the sign of a slowdown, for a measure of speed
    is_memory: bool = False  # it repeats itself closely, and can leak
    stays_positive: bool = False  # a fall to zero is a broken run, and no improvement
    is_chaotic: bool = False  # single steps say nothing; only its level does
    repeats_on_resume: bool = False  # a resumed run must match the first, and may not beat it
    tells_of_training: bool = False  # where its curve starts to differ points to the cause
    starts_late: bool = False  # it is first logged a step after the others

    @property
    def is_speed(self) -> bool:
        return self.slower_when is not None


TRAITS: dict[Kind, Traits] = {
    "loss": Traits(stays_positive=True, repeats_on_resume=True, tells_of_training=True),
    "zeros": Traits(is_chaotic=True),
    "memory": Traits(is_memory=True, stays_positive=True),
    "time": Traits(slower_when=1, starts_late=True),
    "throughput": Traits(slower_when=-1),
    "score": Traits(),
    "tokens": Traits(has_distance=False),
    "other": Traits(),
}
