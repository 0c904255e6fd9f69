name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    # .ci/run installs Debian's Chromium. Ubuntu has it only as a snap.
    container:
      image: python:3.11-bookworm
      options: --init
    steps:
      - uses: actions/checkout@v6
      - run: .ci/run

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v6
      - run: docker build --tag context-mode .
      - name: Check that the image starts and is ready
        run: |
          docker run --detach --name proxy --publish 127.0.0.1:8787:8787 context-mode
          curl --fail --silent --retry 30 --retry-delay 1 --retry-all-errors http://127.0.0.1:8787/readyz \
            | grep '"status":"ok"' || { docker logs proxy; exit 1; }
