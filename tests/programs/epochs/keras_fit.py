"""Trains for 5 epochs with the Keras package and in the way that the arguments name."""

import importlib
import sys

import numpy as np

keras = importlib.import_module(sys.argv[1])
inputs, targets = np.ones((16, 4), "float32"), np.ones((16, 1), "float32")
model = keras.Sequential([keras.layers.Dense(1, input_shape=(4,))])
model.compile("sgd", "mse")
model.fit(inputs, targets, batch_size=4, epochs=3, validation_data=(inputs, targets))
for _ in range(2):
    model.fit(
        inputs, targets, batch_size=4, epochs=1, verbose=0, callbacks=[keras.callbacks.CallbackList([])]
    )
model.evaluate(inputs, targets)
