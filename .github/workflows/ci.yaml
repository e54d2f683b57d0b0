name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  checks:
    runs-on: ubuntu-latest
    # Ubuntu's Chromium is a snap, and .ci/run is written for Debian.
    container:
      image: python:3.11-bookworm
      options: --shm-size=4g # for Ray's object store
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - name: Install micromamba, which fetches the tests' S3 server
        run: |
          curl -fsSL -o /usr/local/bin/micromamba \
            https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-linux-64
          chmod +x /usr/local/bin/micromamba
      - run: .ci/run
