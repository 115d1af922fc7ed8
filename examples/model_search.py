"""A search that builds a model for each trial and never lets one go. Needs keras and torch.

It keeps each trial's `History` to pick the best, and a `History` refers to its model. With --fixed
it keeps the score alone, and calls `clear_session`, which also collects the model's reference cycles.
"""

import os
import sys
from typing import Any, Dict

os.environ["KERAS_BACKEND"] = "torch"

import keras  # noqa: E402
import numpy as np  # noqa: E402

TRIALS, FEATURES, UNITS = 10, 1024, 320
FIXED = "--fixed" in sys.argv


def trial(rate: float, inputs: Any, targets: Any) -> Any:
    layers = [keras.Input((FEATURES,)), keras.layers.Dense(UNITS, activation="relu"), keras.layers.Dense(1)]
    model = keras.Sequential(layers)  # grows
    model.compile(optimizer=keras.optimizers.SGD(rate), loss="mse")
    return model.fit(inputs, targets, batch_size=64, verbose=0)  # grows too


def main() -> None:
    inputs = np.random.rand(128, FEATURES).astype("float32")
    targets = inputs.mean(axis=1)
    scores: Dict[float, float] = {}
    histories = []
    for rate in np.geomspace(1e-5, 1e-3, TRIALS):
        histories.append(trial(float(rate), inputs, targets))
        scores[rate] = histories[-1].history["loss"][-1]
        if FIXED:
            histories.clear()
            keras.backend.clear_session()
    print(f"best learning rate {min(scores, key=scores.__getitem__):.1e}")


if __name__ == "__main__":
    main()
