use serde_json::json;

use super::*;
use crate::api::{Observation, TemplateReleaseStatus};

/// A reason, a revision and the letter of a commit. `!` says that it has lasted, `?` that a plan waits, `+` that statuses
/// are wanted again, and `>` that the source has another address.
fn status(step: &str) -> TemplateReleaseStatus {
    let [reason, revision, commit] = step.trim_end_matches(['!', '?', '+', '>']).split(':').collect::<Vec<_>>()[..]
    else {
        panic!("{step}")
    };
    let revision: i64 = revision.parse().unwrap();
    let entry = |outcome, occasion| json!({"revision": revision, "digest": "", "outcome": outcome, "occasion": occasion, "created": "2030-01-01T00:00:00Z"});
    let history = match reason {
        "Progressing" => json!([entry("Pending", "Upgrade")]),
        "Returning" => json!([entry("Pending", "Rollback"), entry("Failed", "Upgrade")]),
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
    let message = if step.contains("Invalid") && commit == "e" { "another" } else { "" };
    status.conditions.set_readiness(Reason::parse(reason).unwrap_or(Reason::Progressing), &message.into(), at);
    status
}

/// What is said after the first step. Each step is looked at twice, as after a restart.
fn said(steps: &str) -> (String, String) {
    let (first, rest) = steps.split_once(' ').unwrap();
    let mut notified = known_at_first(&(&status(first)).into(), &[("app", "first")]);
    let (mut messages, mut statuses) = (Vec::new(), Vec::new());
    for step in rest.split(' ').flat_map(|step| [step, step.trim_end_matches('+')]) {
        let moment = Moment { has_lasted: step.ends_with('!'), repeats_statuses: step.ends_with('+') };
        let sources = [("app", if step.ends_with('>') { "second" } else { "first" })];
        let news = find(&(&status(step)).into(), notified, &sources, moment);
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
        ("Healthy:1:a RenderFailed:1:b Forbidden:1:c! Invalid:1:d Invalid:1:e", "Failed Failed Failed Failed"),
        ("Healthy:1:a Returning:3:b Returning:3:b! RolledBack:3:b SourceFailed:3:b!", "Failed RolledBack Failed"),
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
        ("Healthy:1:a Progressing:2:b Returning:3:b", "b:Pending b:Failure"),
        ("Healthy:1:a Progressing:2:b Deleting:2:b", "b:Pending b:Superseded"),
        ("Healthy:1:a Healthy:1:a+", "a:Success"),
        ("Healthy:1:a Progressing:2:b RenderFailed:2:b> Progressing:3:c>", "b:Pending c:Pending"),
    ] {
        assert_eq!(said(steps).1, expected, "{steps}");
    }
}

#[test]
fn a_broken_commit_is_named() {
    let news = find(&(&status("RenderFailed:1:b")).into(), Notified::default(), &[], Moment::default());
    assert_eq!(news.messages[0].cause.as_deref(), Some("app is at commit bbbbbbbb"));
}

#[test]
fn the_state_is_said_again_if_the_last_message_was_lost() {
    for (step, expected) in [("Healthy:1:a", Event::Recovered), ("HealthTimeout:1:a", Event::Failed)] {
        let status = status(step);
        let find = |notified| find(&(&status).into(), notified, &[], Moment::default());
        let again = find(without_the_last(find(Notified::default()).notified));
        assert_eq!(Vec::from_iter(again.messages.iter().map(|message| message.event)), [expected]);
    }
}
