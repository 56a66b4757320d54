//! Chat and webhooks.

use super::Receiver;
use crate::support::git::GitServer;
use crate::support::web::Reply;
use crate::support::*;

const SUBJECT: &str = "<!channel> @everyone [a](https://example.com) **b** <at>c</at>";

#[test]
fn each_format_says_what_where_why_and_what_to_run_and_a_subject_stays_text() {
    let world = World::with_arguments(&["--ui-url=https://trel.example.com/", "--hub-name=prod"]);
    let (receiver, git) = (Receiver::start(), GitServer::start());
    let formats = [("Slack", "slack"), ("Teams", "teams"), ("Discord", "discord"), ("CloudEvents", "events")];
    for (_, name) in formats {
        receiver.secret(&world, name);
    }
    let notify = formats.map(|(format, name)| json!({"format": format, "secretName": name}));
    let commit = git.commit_saying(&format!("{SUBJECT} {}", "é*".repeat(2000)), &[("app/a.yaml", &config("a", "1"))]);
    let spec = json!({"sources": [git.source("app")], "approval": "Manual", "notify": notify, "interval": "1s"});
    world.release_spec("app", spec);

    let [slack, teams, discord, event] = formats.map(|(_, name)| receiver.until(&format!("/{name}"), 1).remove(0));
    let said =
        ["The release $NS/app in prod waits for approval", "trel approve app -n $NS", "1 to create", &commit[..8]];
    for body in [&slack, &teams, &discord, &event] {
        assert_has(&body.to_string(), &said.map(|text| world.text(text)).each_ref().map(String::as_str));
        assert_has(&body.to_string(), &[&world.text("https://trel.example.com/releases/$NS/app")]);
    }
    let blocks = slack["blocks"].as_array().unwrap().iter();
    let quoting: Vec<_> = blocks.filter(|block| block.to_string().contains("<!channel>")).collect();
    assert_eq!((quoting.len(), &quoting[0]["text"]["type"]), (1, &json!("plain_text")));
    assert!(!slack["text"].to_string().contains('<'));
    assert!(teams.to_string().contains(SUBJECT) && !teams.to_string().contains("entities"));
    assert_eq!(discord["allowed_mentions"], json!({"parse": []}));
    let cause = discord["embeds"][0]["fields"][0]["value"].as_str().unwrap();
    assert_has(cause, &[r"\<\!channel\> \@everyone \[a\]\(https\:", r"\*\*b\*\*"]);
    assert_eq!(event["type"], "dev.trel.release.awaitingapproval");

    git.commit(&[("app/a.yaml", &format!("#@ fail('{}')", "_long_ ".repeat(2000)))]);
    for (_, name) in formats {
        assert_has(
            &receiver.until(&format!("/{name}"), 2)[1].to_string(),
            &["has failed", "RenderFailed", "trel status"],
        );
    }
}

#[test]
fn a_slack_bot_has_a_token_and_a_channel_and_hears_of_a_refusal_in_the_body() {
    let world = World::new();
    let receiver = Receiver::answering(|_| Some(Reply::ok(r#"{"ok": false, "error": "not_in_channel"}"#)));
    world.apply(&secret("bot", json!({"token": "xoxb-1"})));
    let address = format!("{}/slack", receiver.0.url);
    let notify = json!([{"format": "Slack", "secretName": "bot", "address": address, "channel": "ops"}]);
    world.release_with("app", &["#@ fail('no')"], json!({"notify": notify}));
    assert_eq!(receiver.until("/slack", 1)[0]["channel"], "ops");
    assert_eq!(receiver.0.requests()[0].header("authorization"), "Bearer xoxb-1");
    world.until_event("NotifyFailed", &["Slack refuses it: not_in_channel"]);
}
