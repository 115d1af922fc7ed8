"""Keeps 320 blocks an epoch, among 400,000 of the same size that die at once."""

kept, size = [], 1000
for epoch in range(12):
    print(f"Epoch {epoch + 1}/12", flush=True)
    for _ in range(320):
        for _ in range(1250):
            bytes(size)
        kept.append(bytes(size))  # leak
