"""Read what `vllm bench serve --save-result` writes."""

from bot.readers.document import Document
from bot.readers.tools.serving import Serving


class _Vllm(Serving):
    name = "vllm"
    asked = (
        "max_concurrency",
        "request_rate",
        "label",
        "model_id",
        "num_prompts",
        "burstiness",
        "backend",
    )

    def detect(self, document: Document) -> bool:
        return self.first_load(document) is not None


FORMAT = _Vllm().as_format()
