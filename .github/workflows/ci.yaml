name: CI

on:
  pull_request:
  push:
    branches: [main]
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
    - uses: Swatinem/rust-cache@v2
      with: {shared-key: linux, cache-on-failure: true}
    - uses: actions/cache@v4
      with:
        path: ~/.cache/trel-e2e
        key: programs-${{ hashFiles('e2e/control_plane/binaries/*', 'e2e/pods/main.rs', '.ci/with', 'Makefile') }}
    - name: Install ytt
      run: |
        mkdir "$RUNNER_TEMP/ytt"
        curl --fail --silent --show-error --location --output "$RUNNER_TEMP/ytt/ytt" \
          https://github.com/carvel-dev/ytt/releases/download/v0.48.0/ytt-linux-amd64
        chmod +x "$RUNNER_TEMP/ytt/ytt"
        echo "$RUNNER_TEMP/ytt" >> "$GITHUB_PATH"
    - run: .ci/run
      env: {REQUIRE_YTT: "1"}

  oldest-kubernetes:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
    - uses: Swatinem/rust-cache@v2
    - run: make test-oldest

  advisories:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
    - uses: Swatinem/rust-cache@v2
    - run: make advisories

  macos:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy
    - uses: Swatinem/rust-cache@v2
    - run: cargo clippy --locked --no-default-features --features cli -- -D warnings
    - run: cargo build --locked --no-default-features --features cli
    - run: .ci/smoke target/debug/trel

  image:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
    - uses: actions/checkout@v4
      with: {persist-credentials: false}
    - run: docker build --tag trel .
    - run: docker run --rm --read-only --network none trel crds | grep templatereleases.trel.dev
