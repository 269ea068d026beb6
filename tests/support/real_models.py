"""Published models, and the prompts that fixtures/make_fixtures.py gives transformers."""

PROMPTS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "The 3 largest moons of Jupiter, discovered in 1610, are",
    "openai-community/gpt2": "It's 1969, and the crew of Apollo 11 has just",
}
GREEDY_TOKENS = 32
# Whole rows of logits would make large fixtures.
KEPT_COLUMNS = slice(None, None, 97)
CONVERSATION = [
    {"role": "user", "content": "Héllo!\n"},
    {"role": "assistant", "content": " Hi."},
    {"role": "user", "content": "\nWhat is 12 + 30?"},
]
