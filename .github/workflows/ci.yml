name: ci
on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-latest, ubuntu-24.04-arm]
        command: [.ci/run, scripts/test-packages]
        # The ARM runner has 4 KiB pages, so larger ones are emulated.
        include:
          - runner: ubuntu-latest
            command: scripts/test-aarch64
    runs-on: ${{ matrix.runner }}
    # Debian, since Ubuntu has Chromium only as a snap.
    container:
      image: rust:1.95-bookworm
      # The tests of faults create PID, mount and network namespaces.
      options: --init --cap-add SYS_ADMIN --cap-add SYS_PTRACE --cap-add NET_ADMIN --security-opt apparmor=unconfined
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: |
          git config --global --add safe.directory '*'
          apt-get update -qq && apt-get install -y -qq python3-dev python3-venv
          rustup component add clippy rustfmt
      # The tests get other Pythons, and Go, from conda-forge.
      - uses: mamba-org/setup-micromamba@v2
      # Debian's Node.js is too old for ESLint.
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - run: ${{ matrix.command }}
