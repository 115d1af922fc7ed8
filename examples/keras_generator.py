"""A Keras generator that copies its data set on each pass. Needs keras and tensorflow.

It shuffles by making a reordered copy, and keeps that pass's first image to plot later. The image
is a view, so it keeps the whole copy. With --fixed it shuffles the indexes and copies no data.
"""

import sys
from typing import Any, List, Tuple

import keras
import numpy as np

EPOCHS, IMAGES, BATCH = 10, 1024, 128
FIXED = "--fixed" in sys.argv


class Shuffled(keras.utils.PyDataset):
    def __init__(self, images: Any, labels: Any) -> None:
        super().__init__()
        self.images, self.labels = images, labels
        self.order = np.arange(len(images))
        self.previews: List[Any] = []

    def __len__(self) -> int:
        return len(self.images) // BATCH

    def __getitem__(self, index: int) -> Tuple[Any, Any]:
        chosen = self.order[index * BATCH : (index + 1) * BATCH]
        return self.images[chosen], self.labels[chosen]

    def on_epoch_end(self) -> None:
        order = np.random.permutation(len(self.images))
        if FIXED:
            self.order = order
        else:
            self.images = self.images[order]  # grows
            self.labels = self.labels[order]
        self.previews.append(self.images[self.order[0]])


def main() -> None:
    images = np.random.rand(IMAGES, 32, 32, 3).astype("float32")
    labels = images.mean(axis=(1, 2, 3))
    model = keras.Sequential([keras.Input((32, 32, 3)), keras.layers.Flatten(), keras.layers.Dense(1)])
    model.compile(optimizer="adam", loss="mse")
    model.fit(Shuffled(images, labels), epochs=EPOCHS, verbose=2)


if __name__ == "__main__":
    main()
