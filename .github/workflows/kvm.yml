---
# The whole suite with KVM guests. Where the runner cannot boot one, the tests that need KVM are
# reported as skipped, with the reason, and the qemu test still runs.
name: kvm

"on":
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.100 --profile minimal && rustup default 1.100
      # Labs keep their disks there, and the runner's root disk is small.
      - run: sudo install -d -m 1777 /mnt/tmp && sudo mount --bind /mnt/tmp /var/tmp
      - run: make test HYPERVISOR=kvm
