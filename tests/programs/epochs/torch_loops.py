"""Hand-written PyTorch loops of 5 epochs each. The argument names the one to run."""

import sys
import weakref

import torch
from torch.utils.data import DataLoader, Dataset, TensorDataset
from torchdata.stateful_dataloader import StatefulDataLoader

EPOCHS = range(5)
torch.set_num_threads(1)
model = torch.nn.Linear(4, 1)


def loader(size, kind=DataLoader, **options):
    return kind(TensorDataset(torch.ones(size, 4)), batch_size=4, **options)


def train(batches):
    for (inputs,) in batches:
        model(inputs).sum().backward()


@torch.no_grad()
def validate(batches):
    for (inputs,) in batches:
        model(inputs)


def read(batches):
    for _ in batches:
        pass


def two_loaders():
    training, validation = loader(16, shuffle=True), loader(8)
    for _ in EPOCHS:
        train(training)
        validate(validation)


def validation_first():
    training, validation = loader(16), loader(8)
    validate(validation)
    for _ in EPOCHS:
        train(training)
        validate(validation)


def nothing_to_tell_them_apart():
    training, validation = loader(8), loader(8)
    read(validation)
    for _ in EPOCHS:
        for batches in (training, validation):
            read(batches)


def loaders_made_anew():
    for epoch in EPOCHS:
        validate(loader(8))
        train(loader(16 + epoch))


def old_loaders_kept():
    kept = []
    for _ in EPOCHS:
        kept.append(loader(16, shuffle=True))
        train(kept[-1])


def phases_that_both_shuffle():
    loaders = {"train": loader(16, shuffle=True), "validate": loader(8, shuffle=True)}
    for _ in EPOCHS:
        for phase, batches in loaders.items():
            for (inputs,) in batches:
                with torch.set_grad_enabled(phase == "train"):
                    model(inputs)


def peek_and_score_the_training_set():
    training = loader(16, shuffle=True)
    peek = iter(training)
    next(peek)
    for _ in EPOCHS:
        train(training)
        validate(training)


def validation_inside_the_epoch():
    training, validation = loader(16), loader(8)
    for _ in EPOCHS:
        for batch in training:
            train([batch])
            validate(validation)


def counting_steps(kind=DataLoader):
    training = loader(8, kind)
    batches = iter(training)
    for _ in range(2 * len(EPOCHS)):
        try:
            batch = next(batches)
        except StopIteration:
            batches = iter(training)
            batch = next(batches)
        train([batch])


def counting_stateful_steps():
    counting_steps(StatefulDataLoader)


def stateful_beside_plain():
    training, validation = loader(16, StatefulDataLoader), loader(8)
    for _ in EPOCHS:
        train(training)
        read(training)
        training.state_dict()
        validate(validation)


class Nested(Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return (next(iter(loader(4, shuffle=True)))[0][0],)


def workers_with_loaders_of_their_own():
    training = DataLoader(Nested(), batch_size=4, num_workers=1, persistent_workers=True)
    for _ in EPOCHS:
        train(training)
        validate(loader(8, num_workers=1))


def nothing_is_kept_alive():
    for _ in EPOCHS:
        training = loader(8)
        batches = iter(training)
        references = [weakref.ref(kept) for kept in (training, training.dataset, batches)]
        train(batches)
        del training, batches
        assert not any(reference() for reference in references)


LOOPS = [
    two_loaders,
    validation_first,
    nothing_to_tell_them_apart,
    loaders_made_anew,
    old_loaders_kept,
    phases_that_both_shuffle,
    peek_and_score_the_training_set,
    validation_inside_the_epoch,
    counting_steps,
    counting_stateful_steps,
    stateful_beside_plain,
    workers_with_loaders_of_their_own,
    nothing_is_kept_alive,
]

if __name__ == "__main__":
    globals()[sys.argv[1]]()
