"""The Transformers Trainer on a very small BERT with random weights. No leak."""

import sys
import tempfile
import time

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments


def main(epochs: int) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=1000, hidden_size=64, num_hidden_layers=2, num_attention_heads=2, intermediate_size=128
    )
    data = [{"input_ids": torch.randint(1000, (32,)), "labels": index % 2} for index in range(256)]
    with tempfile.TemporaryDirectory() as folder:
        arguments = TrainingArguments(
            output_dir=folder,
            num_train_epochs=epochs,
            per_device_train_batch_size=8,
            save_strategy="no",
            report_to=[],
            disable_tqdm=True,
            use_cpu=True,
        )
        trainer = Trainer(BertForSequenceClassification(config), arguments, train_dataset=data)
        started = time.perf_counter()
        trainer.train()
        print(f"loop_seconds={time.perf_counter() - started:.3f}", file=sys.stderr)


main(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
