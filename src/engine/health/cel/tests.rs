use serde_json::json;

use super::*;

fn check([in_progress, failed, current]: [&str; 3], object: &Json) -> String {
    let rule = CelRule {
        kind: "A.b.io".into(),
        current: current.into(),
        in_progress: in_progress.into(),
        failed: failed.into(),
    };
    match rule.judge(&object.to_string()) {
        Ok((verdict, _)) => verdict,
        Err(error) => error.to_string(),
    }
}

#[test]
fn the_first_true_expression_decides() {
    for (rule, verdict) in [
        (["true", "true", "true"], "Progressing"),
        (["false", "true", "true"], "Failed"),
        (["false", "false", "true"], "Healthy"),
        (["", "", "true"], "Healthy"),
        (["false", "false", "false"], "Progressing"),
        (["true", "missing", "missing"], "Progressing"),
    ] {
        assert_eq!(check(rule, &json!({})), verdict, "{rule:?}");
    }
}

#[test]
fn nothing_is_evaluated_for_another_generation() {
    for (observed, verdict) in [
        (json!(1), "Progressing"),
        (json!(3), "Progressing"),
        (json!(2), "Failed"),
        (json!("1"), "Failed"),
        (json!(null), "Failed"),
    ] {
        let object = json!({"metadata": {"generation": 2}, "status": {"observedGeneration": observed}});
        assert_eq!(check(["", "true", "true"], &object), verdict, "{observed}");
    }
}

#[test]
fn conditions_are_read_in_the_way_of_the_flux_cheat_sheet() {
    let ready = |status| format!("status.conditions.filter(e, e.type == 'Ready').all(e, e.status == '{status}')");
    let (failed, current) = (ready("False"), ready("True"));
    // `all` is true of an empty list.
    for (kind, status, verdict) in [
        ("Ready", "True", "Healthy"),
        ("Ready", "False", "Failed"),
        ("Ready", "Unknown", "Progressing"),
        ("Other", "True", "Failed"),
    ] {
        let object = json!({"status": {"conditions": [{"type": kind, "status": status}]}});
        assert_eq!(check(["", &failed, &current], &object), verdict);
    }
}

#[test]
fn the_language_has_what_flux_offers() {
    let object = json!({
        "kind": "A",
        "type": "Opaque",
        "metadata": {"generation": 2, "labels": {"a.io/b": "c"}},
        "data": {"word": "aGk="},
        "spec": {"replicas": 3, "ratio": 0.5, "nothing": null},
        "status": {
            "ready": 3, "seen": "2", "ceph": {"health": "HEALTH_OK"}, "at": "2026-01-01T00:00:00Z",
            "conditions": [{"type": "Synced"}, {"type": "Ready", "status": "True", "observedGeneration": 2}],
        },
    });
    let mut untrue = Vec::new();
    for expression in [
        "kind == 'A' && type == 'Opaque' && status.ceph.health == 'HEALTH_OK'",
        "status.conditions.filter(e, e.type == 'Ready').all(e, e.status == 'True' && e.observedGeneration == metadata.generation)",
        "!status.conditions.exists(e, e.type == 'Stalled' && e.status == 'True' && e.observedGeneration == metadata.generation)",
        "status.conditions.exists(e, e.status == 'True')",
        "status.conditions.exists_one(e, e.type == 'Ready') && 'Ready' in status.conditions.map(e, e.type)",
        "!(has(status.attribute) && status.attribute.ready) && has(status.ceph.health)",
        "status.missing || true",
        "!(status.missing && false)",
        "status.?missing.orValue('x') == 'x' && status.?missing.deeper.orValue(1) == 1",
        "status.?missing.?deeper.orValue(true) && status.?ceph.hasValue()",
        "status.?missing.orValue([]).all(e, false) && status.?ready.optMap(n, n + 1).value() == 4",
        "metadata.labels[?'a.io/b'] == optional.of('c') && !status.conditions[?5].hasValue()",
        "status.ready == spec.replicas && spec.replicas - 1 == 2 && spec.replicas > 2.5 && spec.ratio < 1",
        "spec.nothing == null && size(status.conditions) == 2 && status.seen != 2",
        "int(status.seen) == metadata.generation && status.seen == string(metadata.generation)",
        "status.ceph.health.startsWith('HEALTH') && status.ceph.health.matches('_OK$') && kind.contains('A')",
        "status.ceph.health.lowerAscii().split('_').join('-').replace('-', ' ').substring(7).trim() == 'ok'",
        "'%s/%d'.format([kind, spec.replicas]) == 'A/3' && kind.indexOf('A') == 0",
        "sets.contains(status.conditions.map(e, e.type), ['Ready']) && string(base64.decode(data.word)) == 'hi'",
        "timestamp(status.at) + duration('1h') > timestamp(status.at)",
    ] {
        let verdict = check(["", "", expression], &object);
        if verdict != "Healthy" {
            untrue.push(format!("{expression}: {verdict}"));
        }
    }
    assert_eq!(untrue, [""; 0]);
}

#[test]
fn an_error_names_the_rule_and_the_field() {
    let object = json!({"spec": {"list": [], "word": "private"}});
    for (rule, message) in [
        (["true", "spec.(", "true"], "cel.failed of the rule for A.b.io does not parse at 1:6"),
        (["", "", ""], "cel.current of the rule for A.b.io does not parse"),
        (["spec.a", "", "true"], "cel.inProgress of the rule for A.b.io cannot be evaluated: there is no field `a`"),
        (["", "", "has(status.a)"], "there is no field or function `status"),
        (["", "", "spec.word"], "gives neither true nor false"),
        (["", "", "spec.list[0]"], "an index is out of bounds"),
        (["", "", "1 / 0 == 1"], "divides by zero"),
        (["", "", "spec + 1 == 1"], "cannot be evaluated"),
    ] {
        let said = check(rule, &object);
        assert!(said.contains(message) && !said.contains("private"), "{rule:?}: {said}");
    }
}
