"""Trains for 5 epochs, with validation, under the Lightning package that the argument names."""

import importlib
import sys

import torch
from torch.utils.data import DataLoader

lightning = importlib.import_module(sys.argv[1])


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch, index):
        return self.layer(batch).sum()

    def validation_step(self, batch, index):
        self.layer(batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


trainer = lightning.Trainer(max_epochs=5, logger=False, enable_checkpointing=False, accelerator="cpu")
trainer.fit(Model(), DataLoader(torch.ones(8, 4), batch_size=4), DataLoader(torch.ones(4, 4), batch_size=4))
