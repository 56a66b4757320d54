//! Receivers that are slow, refuse, or must not be reached, and what must not be sent.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::{Receiver, everything};
use crate::support::web::Reply;
use crate::support::webhook::Flag;
use crate::support::*;

#[test]
fn a_receiver_that_hangs_delays_no_release_and_no_other_receiver() {
    let world = World::new();
    let may_answer = Flag::default();
    let flag = may_answer.clone();
    let receiver = Receiver::answering(move |request| {
        if request.path == "/events" {
            flag.until_raised();
        }
        None
    });
    receiver.secret(&world, "events");
    receiver.secret(&world, "teams");
    let notify = json!([everything()[0], {"format": "Teams", "secretName": "teams", "events": ["Succeeded"]}]);
    for value in ["1", "2", "3"] {
        world.deploy_with(&[&config("a", value)], json!({"notify": notify}));
    }
    receiver.until("/teams", 3);
    assert_eq!(receiver.0.count("/events", 200), 0);
    may_answer.raise();
    until("all to arrive", || require!(receiver.0.count("/events", 200) >= 3, "they have not"));
    let mut revisions: Vec<_> = receiver.until("/events", 3).iter().map(|it| it["data"]["revision"].clone()).collect();
    revisions.dedup();
    assert_eq!(revisions, [1, 2, 3]);
}

#[test]
fn a_pause_that_the_receiver_asks_for_is_kept_and_a_refusal_shows_in_an_event_and_a_metric() {
    const PAUSE: Duration = Duration::from_secs(4);
    let world = World::without_operator();
    let operator = world.replica("operator", &[]);
    let first = Mutex::new(None);
    let receiver = Receiver::answering(move |request| {
        let since = first.lock().unwrap().get_or_insert_with(Instant::now).elapsed();
        match &*request.path {
            "/events" if since < PAUSE => Some(Reply::with_header(429, "Retry-After: 4")),
            "/events" => None,
            _ => Some(Reply { status: 404, ..Reply::ok("what only the server knows") }),
        }
    });
    receiver.secret(&world, "events");
    world.deploy_with(&[&config("a", "1")], json!({"notify": everything()}));
    operator.until_metric(r#"trel_notifications_total{shard="default",format="CloudEvents",result="sent"} 1"#);
    let tries = receiver.until("/events", 2);
    assert_eq!((tries.len(), &tries[0]["id"]), (2, &tries[1]["id"]));

    receiver.secret(&world, "slack");
    world.release_with("app", &["#@ fail('no')"], json!({"notify": [{"format": "Slack", "secretName": "slack"}]}));
    world.until_event("NotifyFailed", &["Slack with the Secret slack: the server answers 404"]);
    operator.until_metric(r#"trel_notifications_total{shard="default",format="Slack",result="failed"} 1"#);
    let all = operator.log() + &world.events("NotifyFailed").join("");
    assert!(!all.contains("only the server") && !all.contains("/slack") && !all.contains("the-token"), "{all}");
}

#[test]
fn the_secret_is_read_as_the_release_and_its_address_obeys_the_rules_and_no_secret_is_sent() {
    let (mut world, receiver) = (World::new(), Receiver::start());
    receiver.secret(&world, "events");
    world.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: nobody}}");
    let mark = world.mark();
    world.release_with("denied", &["#@ fail('no')"], json!({"notify": everything(), "serviceAccountName": "nobody"}));
    until("the Secret to be asked for", || {
        let requests = format!("{:?}", world.requests(mark));
        require!(requests.matches("secrets/events").count() >= 2, "{requests}")
    });

    world.apply(&secret("words", json!({"word": "open-sesame"})));
    let values = json!([{"secret": {"name": "words", "key": "word"}, "toPath": "word"}]);
    let template = "#@ load('@ytt:data', 'data')\n#@ fail('it is ' + data.values.word)";
    world.release_with("app", &[template], json!({"notify": everything(), "valuesFrom": values}));
    let told = receiver.until("/events", 1);
    assert_eq!((told.len(), &told[0]["data"]["name"]), (1, &json!("app")));
    assert!(told[0].to_string().contains("it is (secret)") && !told[0].to_string().contains("sesame"));

    world.arguments.clear();
    world.restart_operator();
    world.release_with("local", &["#@ fail('no')"], json!({"notify": everything()}));
    world.until_event("NotifyFailed", &["loopback or link-local"]);
    assert_eq!(receiver.0.requests().len(), 1);
}
