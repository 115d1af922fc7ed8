"""Keeps what the threads of tokenizers' rayon pool have made."""

import os

os.environ.update(RAYON_NUM_THREADS="2", TOKENIZERS_PARALLELISM="true")

from tokenizers import Tokenizer, models, pre_tokenizers

tokenizer = Tokenizer(models.WordLevel({"?": 0, "word": 1}, unk_token="?"))
tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
texts, kept = ["word and other words " * 50] * 100, []
tokenizer.encode_batch(texts)
for epoch in range(1, 11):
    print(f"Epoch {epoch}/10", flush=True)
    tokenizer.encode_batch(texts)
    kept.append(tokenizer.encode_batch(texts))  # kept
