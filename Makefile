CARGO ?= cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)
# The oldest minor version that the chart allows.
OLDEST_KUBERNETES := 1.30.3

.PHONY: demo test test-oldest test-pods compare advisories check-macos chaos bench crds config

## Shows trel at work on a throwaway control plane. KEEP=1 leaves it running to explore.
demo:
	$(CARGO) build --locked --bin trel --example demo
	$(TARGET)/debug/examples/demo $(TARGET)/debug/trel $(if $(KEEP),--keep)

## Runs the unit and cluster tests, after installing the programs that they need.
test:
	.ci/install
	.ci/with -- $(CARGO) test --locked -- --test-threads=4

## Runs the cluster tests on the oldest Kubernetes, but for the one that compares the table of fields with the newest.
## ONLY picks some by name.
test-oldest:
	.ci/install
	TREL_E2E_KUBERNETES=$(OLDEST_KUBERNETES) .ci/with -- \
		$(CARGO) test --locked --test cluster -- --test-threads=4 --skip the_table_of_fields $(ONLY)

## Runs the project's cases through the real kustomize and ytt. ytt must be on PATH, unless WITHOUT=ytt.
compare:
	.ci/with -- $(CARGO) test --locked --test cli -- --ignored --nocapture $(if $(WITHOUT),--skip $(WITHOUT))

## Looks the dependencies up in the RustSec database, which it fetches from GitHub.
advisories:
	.ci/with cargo-deny -- $(CARGO) deny --locked check advisories

## Type-checks the command line for macOS, on Linux. The toolchain comes from conda-forge.
check-macos:
	.ci/with rust rust-std-aarch64-apple-darwin zig -- .ci/macos

## Runs the chart and the image on a real kubelet, in namespaces of its own. It needs root or sudo.
test-pods:
	$(CARGO) build --locked --bin trel --example pods
	$(TARGET)/debug/examples/pods $(TARGET)/debug/trel

## Runs the chaos test at full length. TREL_CHAOS_SEED picks other steps, and TREL_CHAOS_STEPS how many.
chaos:
	TREL_CHAOS_STEPS=$(or $(TREL_CHAOS_STEPS),400) TREL_CHAOS_SEED=$(or $(TREL_CHAOS_SEED),1) \
		$(CARGO) test --locked --test cluster chaos -- --nocapture

## Times trel beside its peers. CF_FOR_K8S, ARGO_CD and HOME_OPS name checkouts of those projects, to time them too.
## ONLY picks some of render, tree, large, many, clusters, scale, crowd, rollout, ui and soak. ONLY=huge runs 10,000 releases.
bench:
	$(CARGO) bench --locked --bench cluster -- $(ONLY)

## Regenerates crds/, the chart's copy, schemas/ and docs/reference.md from src/api.
crds:
	$(CARGO) build --locked --bin trel
	$(TARGET)/debug/trel crds templatereleases > crds/templatereleases.yaml
	$(TARGET)/debug/trel crds templatereleasesets > crds/templatereleasesets.yaml
	cp crds/*.yaml charts/trel/files/
	$(TARGET)/debug/trel schema release > schemas/templaterelease.json
	$(TARGET)/debug/trel schema set > schemas/templatereleaseset.json
	TREL_BLESS=1 $(CARGO) test --locked --test reference

## Regenerates config/ from the chart.
config:
	.ci/with -- helm template trel charts/trel --namespace trel-system --set crds.install=false \
		> config/operator/manifests.yaml
