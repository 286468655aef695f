"""Read what `python -m sglang.bench_serving` writes: a line for each load."""

from bot.readers.document import Document
from bot.readers.tools.serving import Serving


class _Sglang(Serving):
    name = "sglang"
    # `concurrency` is not here, since it is measured.
    asked = (
        "max_concurrency",
        "request_rate",
        "random_input_len",
        "random_output_len",
        "dataset_name",
        "sharegpt_output_len",
        "random_range_ratio",
        "tag",
        "backend",
    )

    def detect(self, document: Document) -> bool:
        load = self.first_load(document)
        return load is not None and "dataset_name" in load and "model_id" not in load


FORMAT = _Sglang().as_format()
