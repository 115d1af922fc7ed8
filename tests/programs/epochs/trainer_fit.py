"""Trains for 5 epochs, with evaluation, under the Transformers Trainer."""

import torch
from transformers import Trainer, TrainingArguments


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def forward(self, inputs, labels):
        return {"loss": (self.layer(inputs) - labels).square().mean()}


data = [{"inputs": torch.ones(4), "labels": torch.ones(1)}] * 16
arguments = TrainingArguments(
    "output", num_train_epochs=5, eval_strategy="epoch", save_strategy="no", report_to=[], use_cpu=True
)
Trainer(Model(), arguments, train_dataset=data, eval_dataset=data[:8]).train()
