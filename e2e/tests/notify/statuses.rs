//! The status of commits.

use super::{Receiver, shapes};
use crate::support::git::GitServer;
use crate::support::web::{Request, WebServer};
use crate::support::*;

const APIS: [(&str, &str); 3] = [
    ("GitHub", "/api/v3/repos/team/app/statuses/"),
    ("GitLab", "/api/v4/projects/team%2Fapp/statuses/"),
    ("Gitea", "/api/v1/repos/team/app/statuses/"),
];

/// A server with the repository `team/app` and all three APIs, and a source from it.
fn forge(git: &GitServer) -> (Receiver, Value) {
    let backend = git.backend();
    let name = git.url.rsplit('/').next().unwrap().to_owned();
    let server = Receiver::answering(move |request| {
        let mut moved: Request = request.clone();
        moved.path = format!("/{name}{}", request.path.strip_prefix("/team/app.git")?);
        Some(backend(&moved))
    });
    let source = json!({"name": "app", "git": {"url": format!("{}/team/app.git", server.0.url), "branch": "main"}, "path": "app"});
    (server, source)
}

#[track_caller]
fn states(forge: &Receiver, api: &str, commit: &str, count: usize) -> Vec<Value> {
    forge.until(&format!("{api}{commit}"), count).iter().map(|status| status["state"].clone()).collect()
}

#[test]
fn a_commit_is_pending_and_then_succeeds_or_fails_on_each_forge() {
    let (world, git) = (World::new(), GitServer::start());
    let (forge, source) = forge(&git);
    world.apply(&secret("forge", json!({"token": shapes::TOKEN})));
    let notify = APIS.map(|(format, _)| json!({"format": format, "secretName": "forge"}));
    let first = git.commit(&[("app/web.yaml", &deployment("web", "slow"))]);
    world.release_spec("app", json!({"sources": [source], "notify": notify, "interval": "1s"}));
    let all = |commit: &str, count| APIS.map(|(_, api)| states(&forge, api, commit, count));
    assert_eq!(all(&first, 1), [["pending"], ["running"], ["pending"]]);
    world.release_pods("web");
    assert_eq!(all(&first, 2), [["pending", "success"], ["running", "success"], ["pending", "success"]]);

    let unread = git.commit(&[("other/a.yaml", "a: 1")]);
    assert_eq!(all(&unread, 1), [["success"]; 3]);
    let broken = git.commit(&[("app/web.yaml", &format!("#@ fail('🚀 {}')", "long ".repeat(100)))]);
    assert_eq!(all(&broken, 1), [["failure"], ["failed"], ["failure"]]);
    let context = forge.until(APIS[0].1, 4)[0]["context"].as_str().unwrap().to_owned();
    assert!(context.starts_with("trel@") && context.ends_with(&world.text("/$NS/app")), "{context}");
}

#[test]
fn a_set_gives_one_status_with_its_wave_and_the_administrators_token_stays_on_its_server() {
    let (mut world, git) = (World::without_operator(), GitServer::start());
    let (forge, source) = forge(&git);
    let login = secret("forge", json!({"token": shapes::TOKEN}));
    world.apply(&with(&login, json!({"metadata": {"namespace": world.operator_namespace()}})));
    let receivers = json!([{"format": "GitHub", "secretName": "forge", "address": format!("{}/team", forge.0.url)}]);
    let file = world.plane().folder.write(&world.text("$NS-notify"), &receivers.to_string()).unwrap();
    world.arguments.push(format!("--notify={}", file.display()));
    world.start_operator();

    let commit = git.commit(&[("app/a.yaml", &config("a", "1"))]);
    let tenants = WebServer::http(git.backend());
    let url = format!("{}/{}", tenants.url, git.url.rsplit('/').next().unwrap());
    world.release_spec("other", json!({"sources": [{"name": "app", "git": {"url": url}, "path": "app"}]}));
    world.until_ready("other");
    world.tenant("a", json!({"stage": "canary"}));
    world.tenant("b", json!({}));
    let waves = json!([{"selector": {"matchLabels": {"stage": "canary"}}}, {"approval": "Manual"}]);
    world.apply_set(json!({"template": {"spec": {"sources": [source]}}, "rollout": {"waves": waves}}));
    world.until_set("AwaitingApproval", &[]);
    let said = || Vec::from_iter(forge.until(APIS[0].1, 1).iter().map(|status| status["description"].to_string()));
    until("the wave to be told", || {
        require!(said().join("").contains("wave 2/2: waiting for approval"), "{:?}", said())
    });
    world.approve_set();
    until("the success", || {
        require!(states(&forge, APIS[0].1, &commit, 1).contains(&json!("success")), "{:?}", said())
    });
    assert!(forge.until("/api", 1).iter().all(|status| status["context"].as_str().unwrap().ends_with("/set/base")));
    tenants.assert_asked_without_credentials();
}

#[test]
fn a_status_that_was_refused_is_sent_again_on_request_and_a_new_receiver_gets_it_too() {
    let (world, git) = (World::new(), GitServer::start());
    let (forge, source) = forge(&git);
    world.apply(&secret("forge", json!({"token": shapes::TOKEN, "address": "https://other.example"})));
    let commit = git.commit(&[("app/a.yaml", &config("a", "1"))]);
    let notify = APIS.map(|(format, _)| json!({"format": format, "secretName": "forge"}));
    world.release_spec("app", json!({"sources": [source], "notify": notify[..1]}));
    world.until_ready("app");
    world.until_event("NotifyFailed", &["covers no git source"]);
    world.apply(&secret("forge", json!({"token": shapes::TOKEN, "address": forge.0.url})));
    world.reconcile("app");
    let has_succeeded = |api| require!(states(&forge, api, &commit, 1).contains(&json!("success")), "it has not");
    until("the status to be sent again", || has_succeeded(APIS[0].1));
    world.edit("TemplateRelease/app", json!({"spec": {"notify": notify}}));
    until("the new receiver to have it", || has_succeeded(APIS[2].1));
}
