"""Inputs of ever new sizes fill a native cache that is keyed by tensor shape. Needs torch.

On a CPU, PyTorch has oneDNN compile a convolution for each input shape, and keeps the result. No
Python object grows. With --fixed, every image is padded to one size, so one entry serves them all.
"""

import sys

import torch

EPOCHS, STEPS, SMALLEST = 10, 16, 8
LARGEST = SMALLEST + max(EPOCHS, STEPS)
FIXED = "--fixed" in sys.argv


def main() -> None:
    convolution = torch.nn.Conv2d(16, 16, kernel_size=5)
    for epoch in range(EPOCHS):
        print(f"Epoch {epoch + 1}/{EPOCHS}", flush=True)
        for step in range(STEPS):
            height, width = SMALLEST + epoch, SMALLEST + step
            images = torch.rand(2, 16, height, width)
            if FIXED:
                images = torch.nn.functional.pad(images, (0, LARGEST - width, 0, LARGEST - height))
            with torch.no_grad():
                features = convolution(images)  # grows
    print(f"mean feature {features.mean():.3f}")


if __name__ == "__main__":
    main()
