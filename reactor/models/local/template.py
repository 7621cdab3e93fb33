"""The default model's chat template: ChatML, with the model's own cues for answering without thinking.

The stock template inserts today's date, which would make the same request a different prompt each day.
"""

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
