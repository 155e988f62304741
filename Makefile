# `make help` lists the targets. docs/reference/repository.md has the variables.

XDG_CACHE_HOME ?= $(HOME)/.cache
export DAVIT_DEV_CACHE ?= $(XDG_CACHE_HOME)/davit-dev
# What scripts/setup installs; `host` exists only where the machine's own Rust is missing or too old.
export PATH := $(DAVIT_DEV_CACHE)/host/bin:$(DAVIT_DEV_CACHE)/tools/bin:$(PATH)

TARGET_DIR := $(abspath $(or $(CARGO_TARGET_DIR),target))
# The program that builds the guests. Name one, and make does not build the host first.
DAVIT ?= $(TARGET_DIR)/debug/davit
BUILT_DAVIT := $(if $(filter file,$(origin DAVIT)),build)
GUEST_RUST := PATH="$(DAVIT_DEV_CACHE)/rust/bin:$$PATH" CARGO_TARGET_DIR="$(or $(GUEST_TARGET_DIR),$(TARGET_DIR)/guests)"
GUEST_DIRS := $(patsubst %/plugin.yaml,%,$(wildcard guests/*/plugin.yaml guests/examples/*/plugin.yaml))
GUESTS ?= $(notdir $(GUEST_DIRS))
GUESTS_OUT := dist/guests

SHELL := bash
.NOTPARALLEL:
.PHONY: lint-chart help setup setup-build build guests demo test test-guests test-long lint lint-host lint-guests lint-shell

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | expand -t 14

setup: ## Install the tools of the tests into the cache folder
	@scripts/setup build cluster test

setup-build:
	@scripts/setup build

# Always the whole workspace: with -p, cargo picks other features and builds the dependencies again.
build: setup-build ## Build the program for development
	cargo build --locked --workspace

guests: $(BUILT_DAVIT) $(addprefix guest-,$(GUESTS)) ## Build the guests into dist/guests

guest-%: setup-build
	@mkdir -p $(GUESTS_OUT)
	@$(GUEST_RUST) $(DAVIT) build $(or $(filter %/$*,$(GUEST_DIRS)),$(error no guest is named $*)) --out $(GUESTS_OUT)/$*.wasm

# The guests of the host's own tests, which are never shipped.
.PHONY: puppet
puppet: $(BUILT_DAVIT) setup-build
	@$(GUEST_RUST) $(DAVIT) build guests/testing/puppet --out dist/testing/puppet.wasm
	@$(GUEST_RUST) $(DAVIT) build guests/testing/gadgets --out dist/testing/gadgets.wasm

# Kubewarden policies of our own, in both execution modes. They have no metadata, which the tests add.
.PHONY: policies
policies: setup-build setup-languages
	@mkdir -p dist/testing
	cd guests && $(GUEST_RUST) cargo build --locked --release --target wasm32-unknown-unknown --package wapc-policy
	cp $(or $(GUEST_TARGET_DIR),$(TARGET_DIR)/guests)/wasm32-unknown-unknown/release/wapc_policy.wasm dist/testing/wapc-policy.wasm
	GOOS=wasip1 GOARCH=wasm go -C guests/testing/wasi-policy build -o $(CURDIR)/dist/testing/wasi-policy.wasm .

.PHONY: dist docs lint-dependencies
RELEASE_DAVIT := $(if $(BUILT_DAVIT),$(TARGET_DIR)/release/davit,$(DAVIT))
dist: setup-build ## Build dist/davit, dist/guests and the release archive
	$(if $(BUILT_DAVIT),cargo build --locked --release)
	@$(MAKE) --no-print-directory guests DAVIT=$(RELEASE_DAVIT)
	install -D $(RELEASE_DAVIT) dist/davit
	@scripts/package dist/davit dist/guests dist

# REGISTRY, SIGNING_KEY, PLAIN_HTTP and TAG reach the scripts as variables of the environment.
.PHONY: release
BUILT := $(TARGET_DIR)/releases/built
release: ## Build, sign and publish this tag; needs REGISTRY and SIGNING_KEY
	@scripts/release/check
	@scripts/setup build release publish
	rm -rf $(BUILT)
	scripts/release/compile $(BUILT)
	@$(MAKE) --no-print-directory guests DAVIT=$(BUILT)/x86_64/davit GUESTS_OUT=$(BUILT)/guests
	scripts/release/publish $(BUILT) dist/release

.PHONY: image manifests
IMAGE ?= localhost/davit:$(shell sed -n 's/^appVersion: //p' deploy/chart/Chart.yaml)
image: dist ## Build the container image, named IMAGE
	deploy/image/build $(IMAGE) dist/davit dist/guests

manifests: setup guests ## Generate the chart's CRD and plugin rules, and the flat manifests
	scripts/generate-deploy $(DAVIT)

docs: $(BUILT_DAVIT) ## Generate docs/reference/commands.md
	$(DAVIT) reference >docs/reference/commands.md

.PHONY: book setup-docs lint-docs
setup-docs:
	@scripts/setup docs

book: setup-docs ## Build the manual as a site, in dist/book
	mdbook build

demo: ## Show the bundled features on a local control plane
	@scripts/setup build cluster
	cargo build --locked --profile quick --bin local-cluster $(if $(BUILT_DAVIT),--workspace --bin davit,--package davit-tests)
	@DAVIT=$(if $(BUILT_DAVIT),$(TARGET_DIR)/quick/davit,$(DAVIT)) $(TARGET_DIR)/quick/local-cluster demo/run $(SCENES)

test: setup guests puppet policies test-guests test-go-sdk setup-oldest ## Run the tests
	cargo test --locked --workspace --no-fail-fast
	$(ON_OLDEST) cargo test --locked --workspace --test operating -- uninstall::

test-guests: guests
	$(GUEST_RUST) cargo test --locked --workspace --manifest-path guests/Cargo.toml
	@set -e; for guest in $(patsubst %/tests,%,$(wildcard $(addsuffix /tests,$(GUEST_DIRS)))); do \
	  $(DAVIT) test dist/guests/$${guest##*/}.wasm $$guest/tests; \
	done

.PHONY: setup-oldest test-oldest
ON_OLDEST := DAVIT_TEST_KUBERNETES=$(DAVIT_DEV_CACHE)/oldest/bin
setup-oldest:
	@scripts/setup oldest

test-oldest: setup setup-oldest setup-languages guests puppet policies ## Run the tests against the oldest Kubernetes that is supported
	$(ON_OLDEST) cargo test --locked --workspace --no-fail-fast

test-long: setup setup-languages guests puppet policies ## Run the tests that take too long for CI
	@scripts/setup long previous
	cargo test --locked --workspace --no-fail-fast -- --ignored

# ROWS names the benchmarks to run; without it, all. Only what they need is built.
needs = $(if $(ROWS),$(filter $(1),$(ROWS)),all)
BENCH_GUESTS := rust $(if $(call needs,languages isolation),go python js)
.PHONY: bench
bench: setup $(if $(call needs,languages isolation websites plugins memory large),setup-languages) dist ## Measure beside the peers; ROWS=NAME picks rows
	@scripts/setup bench
	$(if $(call needs,scale isolation),@$(MAKE) --no-print-directory puppet DAVIT=dist/davit)
	@mkdir -p dist/bench
	@set -e; for guest in $(BENCH_GUESTS); do \
	  PATH="$(DAVIT_DEV_CACHE)/python/bin:$(CURDIR)/guests/node_modules/.bin:$$PATH"; \
	  $(GUEST_RUST) dist/davit build tests/bench/guests/$$guest --out dist/bench/$$guest.wasm; \
	done
	$(if $(call needs,websites plugins memory large),go -C tests/bench/peer build -o $(CURDIR)/dist/bench/peer .)
	cargo build --locked --workspace
	BENCH_DAVIT=$(CURDIR)/dist/davit cargo test --locked --workspace --bench bench -- $(ROWS)

lint: lint-shell lint-workflow lint-docs lint-dependencies lint-chart lint-guests lint-host lint-libraries lint-languages ## Check formatting and run the linters

lint-host: setup-build
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings

# The library crates as others get them, without the features that the program turns on.
.PHONY: lint-libraries
lint-libraries: setup-build
	cargo clippy --locked --package davit-library-user --features alone -- -D warnings

lint-guests: setup-build
	cd guests && $(GUEST_RUST) cargo fmt --all --check
	cd guests && $(GUEST_RUST) cargo clippy --locked --workspace --all-targets -- -D warnings
	cd guests && $(GUEST_RUST) cargo clippy --locked -p davit-sdk --target wasm32-unknown-unknown -- -D warnings

.PHONY: setup-languages lint-languages test-go-sdk
setup-languages:
	@scripts/setup languages

lint-languages: setup-languages
	scripts/lint-languages

test-go-sdk: setup-languages
	go -C guests/sdk/go test ./...

lint-dependencies: setup
	cargo deny --locked --workspace check licenses bans sources
	cargo deny --locked --workspace --manifest-path guests/Cargo.toml check --config deny.toml licenses bans sources

# These two are not part of `lint`: the first needs the network, and the second compiles every dependency again.
.PHONY: lint-advisories lint-macos lint-workflow
lint-advisories: setup-build ## Check the dependencies for security advisories
	@scripts/setup deny
	cargo deny --locked --workspace check advisories
	cargo deny --locked --workspace --manifest-path guests/Cargo.toml check --config deny.toml advisories

# From macOS 10.15 on, mimalloc includes a header that only Apple's SDK has.
lint-macos: ## Check that the program compiles for macOS
	@scripts/setup macos
	PATH="$(DAVIT_DEV_CACHE)/macos/bin:$$PATH" CARGO_TARGET_DIR=$(TARGET_DIR)/macos AR_aarch64_apple_darwin="zig ar" \
	  CC_aarch64_apple_darwin="zig cc -target aarch64-macos" CRATE_CC_NO_DEFAULTS=1 \
	  CFLAGS_aarch64_apple_darwin=-DMAC_OS_X_VERSION_MIN_REQUIRED=101400 \
	  cargo clippy --locked --target aarch64-apple-darwin -- -D warnings

lint-workflow: setup
	actionlint .github/workflows/*.yaml

lint-shell: setup
	git grep -lE '^(#!.*\b(ba)?sh$$|# shellcheck shell=)' -- ':!*.md' ':!*.rs' | xargs shellcheck --external-sources

# The site is checked too: it lacks pages that SUMMARY.md leaves out, and every file outside docs.
lint-docs: book
	git ls-files '*.md' | xargs lychee --offline --include-fragments --no-progress
	lychee --offline --include-fragments --no-progress --exclude-path 404.html --exclude-path print.html 'dist/book/**/*.html'

lint-chart: setup
	helm lint --strict deploy/chart --values deploy/chart/ci/everything-values.yaml
