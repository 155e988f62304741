name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]
  # An advisory can appear while nothing changes here.
  schedule:
    - cron: "17 5 * * 1"

permissions:
  contents: read

jobs:
  # `.ci/run` needs Debian with cgroup v1, which no hosted runner has. So it runs in a virtual machine.
  test:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: mamba-org/setup-micromamba@v2
      - uses: lima-vm/lima-actions/setup@v1
      - name: Make room for the machine's disk
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /usr/local/.ghcup /opt/hostedtoolcache/CodeQL
      - name: Start Debian with cgroup v1
        run: |
          limactl start --plain --name=default --cpus="$(nproc)" --memory=12 template:debian-12
          lima sudo bash -e <<'SCRIPT'
          echo 'GRUB_CMDLINE_LINUX="$GRUB_CMDLINE_LINUX systemd.unified_cgroup_hierarchy=0"' >/etc/default/grub.d/cgroup.cfg
          update-grub
          apt-get update -qq
          apt-get install -qq --yes build-essential curl git python3-venv
          SCRIPT
          limactl stop default
          limactl start default
          lima sudo install /dev/stdin /usr/local/bin/micromamba <"$(type -P micromamba)"
          tar --create . | lima sudo tar --extract --no-same-owner --one-top-level=/srv/davit
      - run: lima sudo /srv/davit/.ci/run

  macos:
    if: github.event_name != 'schedule'
    runs-on: macos-15
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - run: rustup toolchain install stable --target wasm32-unknown-unknown && rustup default stable
      - run: cargo install --locked --debug --path host/davit
      - run: tests/authoring-smoke

  advisories:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: mamba-org/setup-micromamba@v2
      - run: make lint-advisories

  release:
    if: github.ref_type == 'tag'
    needs: [test, macos, advisories]
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: write
      packages: write
      # The signatures are made with this workflow's identity.
      id-token: write
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: mamba-org/setup-micromamba@v2
      - name: Publish to the repository's packages
        env:
          TOKEN: ${{ github.token }}
        run: |
          registry=ghcr.io/${GITHUB_REPOSITORY,,}
          docker login "${registry%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          make release REGISTRY="$registry" SIGNING_KEY=keyless TAG="$GITHUB_REF_NAME"
      - name: Attach the files to a release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes dist/release/*
