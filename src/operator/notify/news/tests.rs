use serde_json::json;

use super::*;
use crate::api::{Observation, TemplateReleaseStatus};

/// A reason, a revision and the letter of a commit. `!` says that it has lasted, and `?` that a plan waits.
fn status(step: &str) -> TemplateReleaseStatus {
    let [reason, revision, commit] = step.trim_end_matches(['!', '?']).split(':').collect::<Vec<_>>()[..] else {
        panic!("{step}")
    };
    let revision: i64 = revision.parse().unwrap();
    let entry = |outcome, occasion| json!({"revision": revision, "digest": "", "outcome": outcome, "occasion": occasion, "created": "2030-01-01T00:00:00Z"});
    let history = match reason {
        "Progressing" => json!([entry("Pending", "Upgrade")]),
        "RolledBack" => json!([entry("Healthy", "Rollback"), entry("Failed", "Upgrade")]),
        _ => json!([entry("Healthy", "Upgrade")]),
    };
    let status = json!({
        "revision": revision,
        "history": history,
        "sources": [{"name": "app", "revision": format!("main@{}", commit.repeat(40))}],
        "plan": step.ends_with('?').then(|| json!({"id": commit, "summary": ""})),
    });
    let mut status: TemplateReleaseStatus = serde_json::from_value(status).unwrap();
    let at = Observation { generation: None, time: Timestamp::UNIX_EPOCH };
    status.conditions.set_readiness(Reason::parse(reason).unwrap(), &"".into(), at);
    status
}

/// What is said after the first step. Each step is looked at twice, as after a restart.
fn said(steps: &str) -> (String, String) {
    let (first, rest) = steps.split_once(' ').unwrap();
    let mut notified = known_at_first(&(&status(first)).into(), &["app"]);
    let (mut messages, mut statuses) = (Vec::new(), Vec::new());
    for step in rest.split(' ').flat_map(|step| [step, step]) {
        let news = find(&(&status(step)).into(), notified, &["app"], step.ends_with('!'));
        notified = news.notified;
        let also = |message: &Message| message.also.map(|also| format!("+{also:?}")).unwrap_or_default();
        messages.extend(news.messages.iter().map(|message| format!("{:?}{}", message.event, also(message))));
        statuses.extend(news.statuses.iter().map(|status| format!("{}:{:?}", &status.commit[..1], status.outcome)));
    }
    (messages.join(" "), statuses.join(" "))
}

#[test]
fn each_change_of_state_is_said_once() {
    for (steps, expected) in [
        ("Healthy:1:a Healthy:1:a Healthy:1:b", ""),
        ("Healthy:1:a Progressing:2:b Healthy:2:b", "Started Succeeded"),
        ("Healthy:1:a SourceFailed:1:a Healthy:1:a", ""),
        ("Healthy:1:a SourceFailed:1:a! Forbidden:1:a! SourceFailed:1:a! Healthy:1:a", "Failed Recovered"),
        ("Healthy:1:a HealthTimeout:2:b Suspended:2:b HealthTimeout:2:b HealthTimeout:3:c", "Failed Failed"),
        (
            "Healthy:1:a RenderFailed:1:b RenderFailed:1:c Progressing:2:d Healthy:2:d",
            "Failed Started Recovered+Succeeded",
        ),
        ("Healthy:1:a RolledBack:3:b", "RolledBack+Failed"),
        ("Healthy:1:a HealthTimeout:2:b RolledBack:3:b", "Failed RolledBack"),
        (
            "Healthy:1:a AwaitingApproval:1:b? Progressing:1:b AwaitingApproval:1:b? PruneHeld:1:c?",
            "AwaitingApproval AwaitingApproval",
        ),
        ("RenderFailed:1:a RenderFailed:1:a", "Failed"),
    ] {
        assert_eq!(said(steps).0, expected, "{steps}");
    }
}

#[test]
fn a_commit_gets_each_status_once_and_keeps_its_success() {
    for (steps, expected) in [
        ("Healthy:1:a Healthy:1:a Healthy:1:b", "b:Success"),
        ("Healthy:1:a Progressing:2:b Queued:2:b Healthy:2:b", "b:Pending b:Success"),
        ("Healthy:1:a SourceFailed:1:a! Progressing:2:a HealthTimeout:2:a", ""),
        ("Healthy:1:a HealthTimeout:2:b Progressing:3:b Healthy:3:b", "b:Failure b:Success"),
        ("Healthy:1:a Progressing:2:b RenderFailed:2:c", "b:Pending b:Superseded c:Failure"),
    ] {
        assert_eq!(said(steps).1, expected, "{steps}");
    }
}
