"""Which model is the default, and where its converted copy is kept."""

import os
from pathlib import Path

from platformdirs import user_cache_dir

MODEL_NAME = "SmolLM3-3B"
REPOSITORY = f"HuggingFaceTB/{MODEL_NAME}"
# Raise this when the converter's output or the chat template changes, so that old copies stop counting.
_CONVERSION = 1
# The default model's chat template: ChatML, with the model's own cues for answering without thinking.
# The stock template inserts today's date, which would make the same request a different prompt each day.
CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "<|im_start|>{{ message.role + '\\n' }}"
    "{% if loop.first and message.role == 'system' %}"
    "{{ '## Metadata\\n\\nReasoning Mode: /no_think\\n\\n## Custom Instructions\\n\\n' }}"
    "{% endif %}"
    # Messages quote evidence, which must not be able to end its turn and speak as the system.
    "{{ (message.content or '') | replace('<|im_', '< |im_') }}"
    "{{ '<|im_end|>\\n' }}"
    "{% endfor %}"
    # The model was trained to answer after an empty think block, and otherwise writes one into its answer.
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n<think>\\n\\n</think>\\n' }}{% endif %}"
)


def cached_model() -> Path:
    """The default model's path. The file is complete if it exists."""
    folder = Path(os.environ.get("REACTOR_CACHE_DIR") or user_cache_dir("reactor"))
    return folder.expanduser().absolute() / "models" / f"{MODEL_NAME}-Q4_0-v{_CONVERSION}.gguf"
