import host

kept = []
for epoch in range(1, 9):
    print(f"Epoch {epoch}/8", flush=True)
    kept.append(b"x" * (3_000_000 + epoch))  # bytes
    host.keep()  # call
