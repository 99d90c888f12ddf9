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
    # Debian's own Python is 3.11, and the image adds 3.13. .ci/run uses both, and apt as root.
    container: python:3.13-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: PATH="/usr/bin:$PATH" .ci/run
        env:
          REQUIRE_TPU_COMPILER: "1"
