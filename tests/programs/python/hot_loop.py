import sys

assert sys._jit.is_enabled()
kept = []


def step():
    for index in range(10000):
        kept.append(b"x" * (600 + index % 5))  # leak


for epoch in range(1, 9):
    print(f"Epoch {epoch}/8")
    step()
