//! Which workloads a live diff restarts, and why.

use serde_json::{Value, json};

use super::configs::{ConfigChange, Configs};
use super::pair::{Effect, Pair, Pairs};
use super::{checksum, restarts};
use crate::engine::CHECKSUM;
use crate::engine::spec::Checksums;
use crate::k8s::ObjectId;

/// Its container reads whole ConfigMaps, or one key as in `a.key`. A `?` makes that optional.
fn workload(reads: &str, checksum: Option<&str>) -> Value {
    let mut env = Vec::new();
    let mut env_from = Vec::new();
    for read in reads.split_whitespace() {
        let optional = read.ends_with('?');
        let read = read.trim_end_matches('?');
        match read.split_once('.') {
            Some((name, key)) => env.push(json!({"name": key, "valueFrom": {"configMapKeyRef": {"name": name, "key": key, "optional": optional}}})),
            None => env_from.push(json!({"configMapRef": {"name": read, "optional": optional}})),
        }
    }
    let mut metadata = json!({"labels": {"app": "web"}});
    if let Some(checksum) = checksum {
        metadata["annotations"] = json!({CHECKSUM: checksum});
    }
    let pod = json!({"containers": [{"name": "web", "env": env, "envFrom": env_from}]});
    json!({"metadata": {"name": "web"}, "spec": {"template": {"metadata": metadata, "spec": pod}}})
}

/// `a=1` has the key `key`, `a={}` has none, `a=-` is missing, `a=?` is unknown and `a=skip` opts out.
fn configs(text: &str) -> Configs {
    let mut configs = Configs::default();
    for (name, value) in text.split_whitespace().filter_map(|one| one.split_once('=')) {
        let id = ObjectId::new("", "ConfigMap", "shop", name);
        match value {
            "-" => configs.add(&id, None),
            "?" => configs.add_unknown(&id),
            "{}" => configs.add(&id, Some(&json!({}))),
            "skip" => configs.add(&id, Some(&json!({"metadata": {"annotations": {"trel.dev/checksum": "skip"}}}))),
            _ => configs.add(&id, Some(&json!({"data": {"key": value}}))),
        }
    }
    configs
}

fn change(before: &str, after: &str) -> ConfigChange {
    ConfigChange::new(&Checksums::default(), configs(before), configs(after)).unwrap()
}

fn causes(change: &ConfigChange, id: &ObjectId, pair: Pair) -> String {
    let restarts = restarts::forecast(change, &Pairs::from([(id.clone(), pair)]));
    let Some(restart) = restarts.first() else { return String::new() };
    format!("{}{}", if restart.certain { "" } else { "maybe " }, restart.causes.join("; "))
}

/// The checksum that it ends up with, and the causes of its restart.
fn apply(change: &ConfigChange, live: Value, mut rendered: Value) -> (Option<String>, String) {
    let id = ObjectId::new("apps", "Deployment", "shop", "web");
    checksum::settle(change, &id, &live, &mut rendered);
    checksum::follow_references(change, &id, &live, &mut rendered);
    let checksum = checksum::read(change.template(&id).unwrap(), &rendered).map(str::to_owned);
    (checksum, causes(change, &id, Pair::new(Effect::Change, Some(live), Some(rendered))))
}

#[test]
fn only_other_content_than_the_pods_were_given_renews_a_checksum() {
    const A: &str = "ConfigMap a, key key";
    for (why, reads, before, after, expected) in [
        ("unchanged", "a", "a=1", "a=1", ""),
        ("changed", "a", "a=1", "a=2", A),
        ("a key that is not read changes", "a.other?", "a=1", "a=2", ""),
        ("required config goes", "a", "a=1", "a=-", ""),
        ("a required key goes", "a.key", "a=1", "a={}", ""),
        ("required config arrives", "a", "a=-", "a=1", ""),
        ("a required key arrives", "a.key", "a={}", "a=1", ""),
        ("other required config is missing", "a b", "a=1 b=-", "a=2 b=-", ""),
        ("other optional config is missing", "a b.key?", "a=1 b=-", "a=2 b=-", A),
        ("other config opts out", "a b.key", "a=1 b=skip", "a=2 b=skip", A),
        ("other config does not count", "a b", "a=1", "a=2", A),
        ("optional config arrives", "a?", "a=-", "a=1", A),
        ("optional config goes", "a?", "a=1", "a=-", A),
        ("an optional key arrives", "a.key?", "a={}", "a=1", A),
        ("config opts out", "a", "a=1", "a=skip", ""),
        ("unknown", "a", "a=?", "a=1", "maybe ConfigMap a, which could not be compared"),
        ("unknown while required config is missing", "a b", "a=? b=-", "a=1 b=-", ""),
    ] {
        let is_renewed = expected == A;
        // A workload that is being adopted has none, and a render has none if all its config is missing.
        for (live, rendered) in [(Some("live"), Some("rendered")), (None, Some("rendered")), (Some("live"), None)] {
            let (checksum, causes) = apply(&change(before, after), workload(reads, live), workload(reads, rendered));
            assert_eq!(checksum.as_deref(), if is_renewed { Some("new") } else { live }, "{why}");
            assert_eq!(causes, expected, "{why}");
        }
    }
}

#[test]
fn other_references_renew_a_checksum_unless_required_config_is_missing() {
    for (before, after, expected) in [
        ("a", "a b", Some("new")),
        ("a b", "a", Some("new")),
        ("a", "a.key", Some("new")),
        ("a b", "b a", Some("live")),
        ("a", "a c", Some("live")),
        ("a", "", None),
    ] {
        let change = change("a=1 b=1 c=-", "a=1 b=1 c=-");
        let (checksum, causes) = apply(&change, workload(before, Some("live")), workload(after, None));
        assert_eq!(checksum.as_deref(), expected, "{before} to {after}");
        assert!(causes.contains("its pod template: spec.containers[name=web]"), "{causes}");
    }
}

#[test]
fn a_checksum_is_removed_when_that_is_asked_for() {
    let disabled = Checksums { enabled: Some(false), ..Checksums::default() };
    let disabled = ConfigChange::new(&disabled, configs("a=1"), configs("a=1")).unwrap();
    let outcome = apply(&disabled, workload("a", Some("live")), workload("a", None));
    assert_eq!(outcome, (None, "its config checksum, which goes".to_owned()));

    let mut skipping = workload("a", None);
    skipping["metadata"]["annotations"] = json!({"trel.dev/checksum": "skip"});
    assert_eq!(apply(&change("a=1", "a=1"), workload("a", Some("live")), skipping).0, None);
}

#[test]
fn the_kind_and_its_strategy_decide_whether_pods_are_replaced() {
    let relabelled = json!({"template": {"metadata": {"labels": {"app": "shop"}}}});
    let paused = json!({"paused": true, "template": relabelled["template"]});
    let on_delete = json!({"updateStrategy": {"type": "OnDelete"}, "template": relabelled["template"]});
    for (kind, effect, spec, expected) in [
        ("Deployment", Effect::Change, json!({"replicas": 3}), ""),
        ("Deployment", Effect::Change, relabelled, "its pod template: metadata.labels.app"),
        ("Deployment", Effect::Change, paused, ""),
        ("DaemonSet", Effect::Change, on_delete, ""),
        ("Deployment", Effect::Replace, json!({}), "its replacement"),
        ("StatefulSet", Effect::Replace, json!({}), ""),
    ] {
        let before = workload("", None);
        let mut after = before.clone();
        json_patch::merge(&mut after, &json!({"spec": spec}));
        let pair = Pair::new(effect, Some(before), Some(after));
        assert_eq!(
            causes(&change("", ""), &ObjectId::new("apps", kind, "shop", "web"), pair),
            expected,
            "{kind} {spec}"
        );
    }
}

#[test]
fn a_restart_names_the_first_keys_that_differ_or_that_only_one_side_reads() {
    let side = |keys: &str| {
        let data: Value = keys.split(' ').map(|entry| entry.split_at(1)).collect();
        let mut configs = Configs::default();
        configs.add(&ObjectId::new("", "ConfigMap", "shop", "a"), Some(&json!({"data": data})));
        configs
    };
    let change =
        ConfigChange::new(&Checksums::default(), side("p1 q1 r1 s1 t1 u1"), side("o1 q1 r2 s2 t2 u1")).unwrap();
    for (before, after, expected) in [
        ("a", "a", "ConfigMap a, keys o, p, r, s, and 1 more"),
        ("a", "a.o a.q a.u", "ConfigMap a, keys o, p, r, s, and 1 more"),
        ("a.q a.r", "a", "ConfigMap a, keys o, r, s, t, and 1 more"),
        ("a.q a.r", "a.q a.r", "ConfigMap a, key r"),
    ] {
        let (_, causes) = apply(&change, workload(before, Some("live")), workload(after, None));
        assert_eq!(causes.split(';').next(), Some(expected), "{before} to {after}");
    }
}
