# A memory gate for GitHub Actions. Copy it to .github/workflows/memory.yml, put your own short
# training run in the "Record" step, and set the variable LEAKSCAN_GIT to leakscan's git URL.
name: memory
on: [push, pull_request]

permissions:
  contents: read

jobs:
  growth:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install
        run: pip install "git+$LEAKSCAN_GIT"
        env:
          LEAKSCAN_GIT: ${{ vars.LEAKSCAN_GIT }}
      - name: Record
        run: leakscan run -o trace.bin -- python examples/loss_history.py --fixed
      # Exit code 1 (over the limit) and 3 (cannot tell) both fail the job.
      - name: Check
        run: leakscan check trace.bin --max-growth 256KiB --junit memory.xml --summary "$GITHUB_STEP_SUMMARY"
      - name: Explain
        if: failure()
        run: leakscan report trace.bin --format html -o report.html
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: memory
          path: |
            memory.xml
            report.html
