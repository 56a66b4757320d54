//! One message for each change of state.

use super::{Receiver, everything};
use crate::support::git::GitServer;
use crate::support::*;

#[test]
fn retries_and_restarts_repeat_nothing() {
    let (mut world, git) = (World::with_arguments(&["--notify-after=2s"]), GitServer::start());
    let receiver = Receiver::start();
    receiver.secret(&world, "events");
    git.commit(&[("app/a.yaml", &config("a", "1"))]);
    world.release_spec("app", json!({"sources": [git.source("app")], "interval": "1s", "notify": everything()}));
    receiver.events(1);
    world.restart_operator();
    git.set_down(true);
    receiver.events(2);
    world.restart_operator();
    git.until_polled(3);
    git.set_down(false);
    receiver.events(3);
    world.edit("ConfigMap/a", json!({"data": {"key": "edited"}}));
    assert_eq!(receiver.events(4), ["Succeeded", "Failed", "Recovered", "Drifted"]);
    assert_has(&receiver.until("/events", 4)[3]["data"]["message"].to_string(), &["data.key changed by kubectl-edit"]);
}

#[test]
fn a_release_says_that_it_has_started_and_that_it_was_rolled_back() {
    let (world, receiver) = (World::new(), Receiver::start());
    receiver.secret(&world, "events");
    let notify = json!([{"format": "CloudEvents", "secretName": "events", "events": ["Started", "RolledBack"]}]);
    let spec = json!({"notify": notify, "onFailure": "Rollback", "health": {"timeout": "3s"}});
    world.deploy(&[&deployment("web", "web:1")]);
    world.release_with("app", &[&deployment("web", "slow")], spec);
    assert_eq!(receiver.events(2), ["Started", "RolledBack"]);
    assert_eq!(receiver.until("/events", 2)[1]["data"]["cause"], "revision 2 failed, so it returns to revision 1");
}

#[test]
fn a_set_speaks_once_for_all_its_releases_also_to_the_administrator() {
    let (mut world, receiver) = (World::without_operator(), Receiver::start());
    receiver.secret(&world, "events");
    let receivers = json!([{"format": "Slack", "address": format!("{}/slack", receiver.0.url)}]);
    let file = world.plane().folder.write(&world.text("$NS-notify"), &receivers.to_string()).unwrap();
    world.arguments.push(format!("--notify={}", file.display()));
    world.start_operator();
    for name in ["a", "b", "c"] {
        world.tenant(name, json!({}));
    }
    let set = |text: &str| {
        let sources = json!([{"name": "app", "inline": {"a.yaml": text}}]);
        world.apply_set(json!({"template": {"spec": {"sources": sources}}, "notify": everything()}));
    };
    for (count, text) in (1..).zip([&config("a", "1"), "#@ fail('no')", &config("a", "2")]) {
        set(text);
        receiver.events(count);
    }
    assert_eq!(receiver.events(3), ["Succeeded", "Failed", "Recovered"]);
    let headlines: Vec<_> = receiver.until("/slack", 2).iter().map(|message| message["text"].clone()).collect();
    assert_eq!(headlines, ["has failed", "has recovered"].map(|what| world.text(&format!("The set $NS/base {what}"))));
}

#[test]
fn a_flapping_release_says_so_and_falls_silent() {
    let (world, receiver) = (World::new(), Receiver::start());
    receiver.secret(&world, "events");
    world.deploy_with(&[&config("a", "1")], json!({"notify": everything()}));
    for _ in 0..8 {
        world.edit("ConfigMap/a", json!({"data": {"key": "edited"}}));
        world.until_field("ConfigMap/a", "/data/key", "1");
    }
    world.deploy_with(&[&config("a", "2")], json!({"notify": everything()}));
    assert_eq!(receiver.events(6), ["Succeeded", "Drifted", "Drifted", "Drifted", "Drifted", "Succeeded"]);
    assert_has(&receiver.until("/events", 6)[4]["data"]["remark"].to_string(), &["keeps changing"]);
}
