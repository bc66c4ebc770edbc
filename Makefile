# Labs and image builds need root. Cargo itself always runs as you.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
KEPT := MORPHO_TEST_HYPERVISOR,ROUNDS,SEEDS,CARGO_HOME,RUSTUP_HOME
AS_ROOT := $(if $(SUDO),--config "target.'cfg(unix)'.runner='sudo --preserve-env=$(KEPT)'")
TARGET := $(or $(CARGO_TARGET_DIR),target)
# What the labs' guests are: lxc, qemu or kvm.
HYPERVISOR ?= lxc

.PHONY: demo deb test test-slow test-hosts chaos check fuzz bench lint release packages test-packages

# WordCount in morpho and emr mode on a lab, side by side.
demo: release
	$(SUDO) scripts/demo.sh $(TARGET)/release/morpho-orch $(HYPERVISOR) $(TARGET)/demo

deb: release
	scripts/build-deb.sh $(TARGET)/release/morpho-orch $(TARGET)/deb

# The tests that CI runs. `make test ONLY=jobs::` runs the lab tests whose names contain that.
test: check
	$(SUDO) $(TARGET)/debug/morpho-orch image build
	MORPHO_TEST_HYPERVISOR=$(HYPERVISOR) cargo test --locked --workspace --test lab $(AS_ROOT) -- $(ONLY)

# The lab tests that take too long for CI.
test-slow: check
	MORPHO_TEST_HYPERVISOR=$(HYPERVISOR) cargo test --locked --workspace --test lab $(AS_ROOT) -- --ignored --skip chaos:: $(ONLY)

# 200 seeded kills and faults, and 50 cycles of `up` and `down`. `make chaos SEEDS=40..60` runs only those seeds.
chaos: packages
	cargo build --locked
	MORPHO_TEST_HYPERVISOR=$(HYPERVISOR) cargo test --locked --workspace --test lab $(AS_ROOT) -- --ignored chaos::$(if $(SEEDS),seeds)

# Both packages and the Ansible roles, on bare Debian containers and a VM. It takes ONLY= too.
test-hosts: release check
	@scripts/install-packages.sh systemd-container dpkg-dev
	cargo test --locked --workspace --test hosts $(AS_ROOT) -- $(ONLY)

# The tests that need no lab.
check: test-packages
	cargo test --locked --workspace --lib --bins --test offline --test files

# The readers' properties, on far more cases than `check` tries.
fuzz: packages
	PROPTEST_CASES=$(or $(CASES),5000) cargo test --locked --bins readers::

# The speed figures of docs/performance.md. `make bench ONLY=planning` runs only that one.
bench: release
	@scripts/install-packages.sh chromium time virtinst xorriso
	cargo bench --locked --package morpho-tests --bench '$(or $(ONLY),*)' $(AS_ROOT)

lint: test-packages
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --test hosts -- -D warnings
	shellcheck .ci/run $$(git ls-files '*.sh' '*.bash') images/guest/hadoop images/guest/java images/guest/init images/guest/initrd-init
	checkstyle -c checkstyle.xml $$(git ls-files '*.java')
	yamllint --strict --config-data "{extends: default, rules: {line-length: {max: 120}}}" .github
	cd ansible && ansible-lint --offline --strict </dev/null 2>&1

release: packages
	cargo build --locked --release

packages:
	@scripts/install-packages.sh

test-packages:
	@scripts/install-packages.sh ansible-lint checkstyle chromium default-jdk-headless libxml2-utils shellcheck yamllint
