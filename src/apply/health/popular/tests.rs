use serde_json::{Value, json};

use super::RULES;
use crate::apply::health::Health;
use crate::apply::health::rules::health_of;
use crate::k8s::{ObjectId, split_api_version};

/// Each case is a merge patch on `base`, and how its verdict starts. The object is at generation 2.
#[track_caller]
fn check(api_version: &str, kind: &str, base: Value, cases: &[(Value, &str)]) {
    for (patch, wanted) in cases {
        let mut object = json!({"apiVersion": api_version, "metadata": {"generation": 2, "namespace": "shop"}});
        json_patch::merge(&mut object, &base);
        json_patch::merge(&mut object, patch);
        let verdict = match health_of(&ObjectId::new(split_api_version(api_version).0, kind, "shop", "a"), &object) {
            Health::Healthy => "healthy".to_owned(),
            Health::Progressing(why) => format!("wait: {why}"),
            Health::Held(why) => format!("held: {why}"),
            Health::Failed(why) => format!("failed: {why}"),
        };
        assert!(verdict.starts_with(wanted), "{api_version} {kind} with {patch}: {verdict}, not {wanted}");
    }
}

/// Each is `Type Status [Reason]`, with `old ` in front if it is of an earlier generation.
fn conditions(all: &[&str]) -> Value {
    let one = |text: &&str| {
        let generation = if text.starts_with("old ") { 1 } else { 2 };
        let mut words = text.trim_start_matches("old ").splitn(3, ' ');
        json!({"type": words.next(), "status": words.next(), "reason": words.next(), "observedGeneration": generation})
    };
    all.iter().map(one).collect()
}

fn with(all: &[&str]) -> Value {
    json!({"status": {"conditions": conditions(all)}})
}

fn status(fields: Value) -> Value {
    json!({"status": fields})
}

#[test]
fn every_kind_waits_for_a_status_that_makes_sense() {
    let spec = json!({"spec": {"parentRefs": [{"name": "edge"}]}});
    let odd =
        status(json!({"conditions": [1, null], "parents": [[]], "listeners": "x", "phase": 3, "replicas": i64::MIN}));
    for (group, kind, _) in RULES {
        for version in ["v1beta1", "v1beta2"] {
            let cases = [(json!({}), "wait"), (status(json!("text")), "wait"), (odd.clone(), "wait")];
            check(&format!("{group}/{version}"), kind, spec.clone(), &cases);
        }
    }
}

#[test]
fn gateway_classes_and_gateways() {
    let cases = [
        (with(&["Accepted True"]), "healthy"),
        (with(&["Accepted Unknown Pending"]), "wait: Pending"),
        (with(&["Accepted False InvalidParameters"]), "wait: InvalidParameters"),
        (with(&["Accepted False Unsupported"]), "failed"),
        (with(&["old Accepted False Unsupported"]), "wait: its controller"),
    ];
    check("gateway.networking.k8s.io/v1", "GatewayClass", json!({}), &cases);

    let listener = |one| status(json!({"listeners": [{"name": "web", "conditions": conditions(&[one])}]}));
    let cases = [
        (listener("Conflicted False"), "healthy"),
        (listener("Conflicted True HostnameConflict"), "wait: listener web: HostnameConflict"),
        (listener("ResolvedRefs False InvalidCertificateRef"), "wait: listener web"),
        (listener("Accepted False UnsupportedProtocol"), "failed: listener web"),
        (listener("old Accepted False UnsupportedProtocol"), "healthy"),
        (with(&["Accepted True", "Programmed False AddressNotAssigned"]), "wait: AddressNotAssigned"),
        (with(&["Accepted True", "Programmed False Invalid"]), "wait"),
        (with(&["Accepted True", "old Programmed True"]), "wait"),
        (with(&["Accepted False UnsupportedAddress"]), "failed"),
    ];
    check("gateway.networking.k8s.io/v1", "Gateway", with(&["Accepted True", "Programmed True"]), &cases);
}

#[test]
fn routes() {
    let report = |parent: Value, all: &[&str]| json!({"parentRef": parent, "conditions": conditions(all)});
    let edge = |all: &[&str]| status(json!({"parents": [report(json!({"name": "edge"}), all)]}));
    let accepted_by = |parent| status(json!({"parents": [report(parent, &["Accepted True"])]}));
    let gone = report(json!({"name": "gone"}), &["Accepted False UnsupportedValue"]);
    let cases = [
        (json!({}), "healthy"),
        (json!({"spec": {"parentRefs": null}, "status": null}), "healthy"),
        (json!({"spec": {"parentRefs": null, "useDefaultGateways": "All"}, "status": null}), "wait: a default"),
        (json!({"spec": {"parentRefs": null, "useDefaultGateways": "All"}}), "healthy"),
        (json!({"spec": {"parentRefs": [{"name": "edge"}, {"name": "inner"}]}}), "wait: Gateway inner has not"),
        (status(json!({"parents": [gone, report(json!({"name": "edge"}), &["Accepted True"])]})), "healthy"),
        (accepted_by(json!({"name": "edge", "namespace": "shop", "kind": "Gateway", "sectionName": "web"})), "healthy"),
        (accepted_by(json!({"name": "edge", "namespace": "other"})), "wait"),
        (accepted_by(json!({"name": "edge", "sectionName": "other"})), "wait"),
        (edge(&["old Accepted True"]), "wait"),
        (edge(&["Accepted Unknown Pending"]), "wait"),
        (edge(&["Accepted False NotAllowedByListeners"]), "wait: Gateway edge: NotAllowedByListeners"),
        (edge(&["Accepted True", "ResolvedRefs False BackendNotFound"]), "wait: Gateway edge: BackendNotFound"),
        (edge(&["Accepted True", "ResolvedRefs False InvalidKind"]), "failed"),
        (edge(&["Accepted True", "PartiallyInvalid True UnsupportedValue"]), "failed"),
        (edge(&["Accepted False IncompatibleFilters"]), "failed"),
    ];
    let mut base = edge(&["Accepted True", "ResolvedRefs True"]);
    base["spec"] = json!({"parentRefs": [{"name": "edge", "sectionName": "web"}]});
    for kind in ["HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute"] {
        check("gateway.networking.k8s.io/v1", kind, base.clone(), &cases);
    }
}

#[test]
fn rollouts() {
    let steps = json!([{"pause": {"duration": "1m"}}, {"pause": {}}]);
    let base = json!({
        "metadata": {"annotations": {"rollout.argoproj.io/workload-generation": "5"}},
        "spec": {"replicas": 2, "strategy": {"canary": {"steps": steps}}},
        "status": {"observedGeneration": "2", "phase": "Healthy", "availableReplicas": 2},
    });
    let paused = |reason, step| {
        status(json!({"phase": "Paused", "pauseConditions": [{"reason": reason}], "currentStepIndex": step}))
    };
    let blue_green = |is_automatic| {
        let mut patch = paused("BlueGreenPause", 0);
        patch["spec"] = json!({"strategy": {"canary": null, "blueGreen": {"autoPromotionEnabled": is_automatic}}});
        patch
    };
    let degraded = |message| status(json!({"phase": "Degraded", "message": message}));
    let cases = [
        (json!({}), "healthy"),
        (status(json!({"observedGeneration": "1", "phase": "Degraded"})), "wait: its controller"),
        (status(json!({"workloadObservedGeneration": "4"})), "wait: its controller"),
        (status(json!({"phase": "Progressing"})), "wait"),
        (degraded("RolloutAborted: the metric failed"), "failed: Degraded: RolloutAborted"),
        (degraded("InvalidSpec: service \"web\" not found"), "wait"),
        (paused("CanaryPauseStep", 0), "wait"),
        (paused("CanaryPauseStep", 1), "held"),
        (paused("CanaryPauseStep", 9), "wait"),
        (paused("InconclusiveAnalysisRun", 1), "wait"),
        (blue_green(false), "held"),
        (blue_green(true), "wait"),
        (json!({"spec": {"paused": true}, "status": {"phase": "Paused"}}), "held"),
        (json!({"spec": {"paused": true}, "status": {"phase": "Paused", "availableReplicas": 1}}), "wait: 1 of 2"),
    ];
    check("argoproj.io/v1alpha1", "Rollout", base, &cases);

    let cases = [
        ("Running", "wait"),
        ("Successful", "healthy"),
        ("Failed", "failed"),
        ("Error", "failed"),
        ("Inconclusive", "failed"),
    ];
    for kind in ["AnalysisRun", "Experiment"] {
        check(
            "argoproj.io/v1alpha1",
            kind,
            json!({}),
            &cases.map(|(phase, verdict)| (status(json!({"phase": phase})), verdict)),
        );
    }
}

#[test]
fn clusters_and_machines() {
    let broken = status(json!({"failureReason": "CreateError", "failureMessage": "no quota"}));
    let cases = [
        (with(&["Ready True"]), "healthy"),
        (with(&["Ready False WaitingForControlPlane"]), "wait"),
        (with(&["Ready True", "TopologyReconciled False UpgradePending"]), "wait: UpgradePending"),
        (broken.clone(), "failed: CreateError: no quota"),
    ];
    check("cluster.x-k8s.io/v1beta1", "Cluster", json!({}), &cases);
    let cases = [
        (with(&["Available True", "RollingOut False"]), "healthy"),
        (with(&["Available True", "RollingOut True"]), "wait"),
        (with(&["old Available True"]), "wait"),
        (status(json!({"deprecated": {"v1beta1": {"failureReason": "CreateError"}}})), "wait"),
    ];
    check("cluster.x-k8s.io/v1beta2", "Cluster", json!({}), &cases);

    let running = status(json!({"phase": "Running", "conditions": conditions(&["Ready True"])}));
    let cases = [
        (json!({}), "healthy"),
        (status(json!({"phase": "Provisioned"})), "wait: its phase is Provisioned"),
        (with(&["Ready False"]), "wait"),
        (broken, "failed"),
    ];
    check("cluster.x-k8s.io/v1beta1", "Machine", running.clone(), &cases);
    check("cluster.x-k8s.io/v1beta1", "MachinePool", running, &cases);
    let cases = [(with(&["Ready True"]), "healthy"), (with(&["Ready False"]), "wait")];
    check("cluster.x-k8s.io/v1beta2", "Machine", json!({}), &cases);
    let cases = [
        (json!({}), "healthy"),
        (status(json!({"phase": "ScalingUp"})), "wait"),
        (status(json!({"upToDateReplicas": 0})), "wait: 0 of 1"),
    ];
    check("cluster.x-k8s.io/v1beta2", "MachinePool", status(json!({"phase": "Running"})), &cases);
}

#[test]
fn groups_of_machines() {
    for (api_version, kind, summary, updated) in [
        ("cluster.x-k8s.io/v1beta1", "MachineDeployment", "Available True", "updatedReplicas"),
        ("cluster.x-k8s.io/v1beta2", "MachineDeployment", "Available True", "upToDateReplicas"),
        ("controlplane.cluster.x-k8s.io/v1beta1", "KubeadmControlPlane", "Ready True", "updatedReplicas"),
        ("controlplane.cluster.x-k8s.io/v1beta2", "KubeadmControlPlane", "Available True", "upToDateReplicas"),
    ] {
        let counts = json!({"replicas": 3, updated: 3, "readyReplicas": 3, "conditions": conditions(&[summary])});
        let cases = [
            (json!({}), "healthy"),
            (status(json!({"observedGeneration": 1})), "wait: its controller"),
            (status(json!({updated: 1})), "wait: 1 of 3 machines are updated"),
            (status(json!({"replicas": 4})), "wait: 1 old machines"),
            (status(json!({"readyReplicas": 2})), "wait: 2 of 3 machines are ready"),
            (with(&[]), "wait"),
        ];
        check(api_version, kind, json!({"spec": {"replicas": 3}, "status": counts}), &cases);
    }
}

#[test]
fn crossplane() {
    let cases = [
        (with(&["Installed True", "Healthy True"]), "healthy"),
        (with(&["Installed True", "Healthy False Unhealthy"]), "wait: Unhealthy"),
        (with(&["Installed False Unpacking", "Healthy True"]), "wait: Unpacking"),
        (with(&["old Installed True", "old Healthy True"]), "wait"),
    ];
    for kind in ["Provider", "Configuration", "Function"] {
        check("pkg.crossplane.io/v1", kind, json!({}), &cases);
    }

    let cases = [
        (json!({}), "wait: it is not Offered"),
        (json!({"spec": {"claimNames": null}}), "healthy"),
        (with(&["Established True", "Offered True"]), "healthy"),
    ];
    let base =
        json!({"spec": {"claimNames": {"kind": "A"}}, "status": {"conditions": conditions(&["Established True"])}});
    check("apiextensions.crossplane.io/v1", "CompositeResourceDefinition", base, &cases);

    let cases = [
        (json!({}), "wait"),
        (with(&["Synced True", "Ready True"]), "healthy"),
        (with(&["Synced True"]), "wait"),
        (with(&["Synced False ReconcileError", "Ready True"]), "wait: ReconcileError"),
        (with(&["old Synced True", "Ready True"]), "wait: its controller"),
        (with(&["Synced False ReconcilePaused", "Ready True"]), "healthy"),
    ];
    check("s3.aws.upbound.io/v1beta1", "Bucket", json!({"spec": {"forProvider": {}}}), &cases);
    check("example.com/v1", "Database", json!({"spec": {"crossplane": {}}}), &cases);
    let cases = [
        (json!({}), "healthy"),
        (with(&["Synced False ReconcileError"]), "wait: ReconcileError"),
        (with(&["Synced False Other"]), "healthy"),
    ];
    check("example.com/v1", "Unmarked", json!({}), &cases);
}

#[test]
fn postgres_clusters() {
    let base = json!({
        "spec": {"instances": 3},
        "status": {"phase": "Cluster in healthy state", "readyInstances": 3, "conditions": conditions(&["Ready True"])},
    });
    let hibernation = |switch, all: &[&str]| {
        let status = json!({"readyInstances": null, "conditions": conditions(all)});
        json!({"metadata": {"annotations": {"cnpg.io/hibernation": switch}}, "status": status})
    };
    let cases = [
        (json!({}), "healthy"),
        (status(json!({"readyInstances": 2})), "wait: 2 of 3"),
        (status(json!({"phase": "Failing over"})), "wait: its phase is Failing over"),
        (status(json!({"phase": "Cluster is unrecoverable and needs manual intervention"})), "failed"),
        (hibernation("on", &["Ready True"]), "wait: it is not hibernated"),
        (hibernation("on", &["cnpg.io/hibernation False DeletingPods"]), "wait: DeletingPods"),
        (hibernation("on", &["Ready False", "cnpg.io/hibernation True"]), "healthy"),
        (hibernation("off", &["Ready True", "cnpg.io/hibernation True"]), "wait: 0 of 3"),
    ];
    check("postgresql.cnpg.io/v1", "Cluster", base, &cases);
}

#[test]
fn secrets() {
    let wrong_key = json!([{"type": "Synced", "status": "False", "message": "no key could decrypt secret (a)"}]);
    let cases = [
        (with(&["Synced True"]), "healthy"),
        (with(&["Synced False Timeout"]), "wait"),
        (status(json!({"conditions": wrong_key})), "failed: no key"),
        (status(json!({"conditions": wrong_key, "observedGeneration": 1})), "wait"),
    ];
    check("bitnami.com/v1alpha1", "SealedSecret", json!({}), &cases);

    let earlier = |spec| json!({"spec": spec, "status": {"syncedResourceVersion": "1-abc"}});
    let cases = [
        (status(json!({"syncedResourceVersion": "2-abc"})), "healthy"),
        (with(&["Ready False SecretSyncedError"]), "wait: SecretSyncedError"),
        (earlier(json!({"refreshInterval": "1h0m0s"})), "wait: its controller"),
        (earlier(json!({"refreshInterval": "0s", "refreshPolicy": "OnChange"})), "wait: its controller"),
        (earlier(json!({"refreshInterval": "0s"})), "healthy"),
        (earlier(json!({"refreshPolicy": "CreatedOnce"})), "healthy"),
    ];
    check("external-secrets.io/v1", "ExternalSecret", with(&["Ready True"]), &cases);
    let cases = [(with(&["Ready True"]), "healthy"), (with(&["Ready False InvalidProviderConfig"]), "wait")];
    for kind in ["SecretStore", "ClusterSecretStore"] {
        check("external-secrets.io/v1", kind, json!({}), &cases);
    }
}
