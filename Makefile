CARGO ?= cargo
TARGET := $(or $(CARGO_TARGET_DIR),target)

.PHONY: demo test test-pods chaos bench crds config

## Shows trel at work on a throwaway control plane. KEEP=1 leaves it running to explore.
demo:
	$(CARGO) build --locked --bin trel --example demo
	$(TARGET)/debug/examples/demo $(TARGET)/debug/trel $(if $(KEEP),--keep)

## Runs the unit and cluster tests, after installing the programs that they need.
test:
	.ci/install
	$(CARGO) build --locked --example demo
	path="$$($(TARGET)/debug/examples/demo --print-path)" && PATH="$$path" $(CARGO) test --locked -- --test-threads=4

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
	$(CARGO) build --locked --example demo
	path="$$($(TARGET)/debug/examples/demo --print-path)" && PATH="$$path" \
		helm template trel charts/trel --namespace trel-system --set crds.install=false > config/operator/manifests.yaml
