//! Each revision and each plan says why it exists.

use crate::support::git::GitServer;
use crate::support::sets::SET;
use crate::support::*;

const TEMPLATE: &str = "#@ load('@ytt:data', 'data')\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: out}\n\
    data: #@ {'tag': data.values.image.tag, 'word': data.values.word}";

fn cause(world: &World, revision: u32) -> Value {
    world.until_revision("app", revision);
    world.status("app")["history"][0]["cause"].clone()
}

fn spec(git: &GitServer, tag: &str) -> Value {
    json!({
        "sources": [git.source("app")],
        "interval": "1s",
        "valuesFrom": [{"secret": {"name": "words", "key": "word"}, "toPath": "word"}],
        "values": {"image": {"tag": tag}},
    })
}

#[test]
fn a_revision_names_the_commit_the_value_the_secret_or_the_person_that_made_it() {
    let (mut world, git) = (World::new(), GitServer::start());
    world.apply(&secret("words", json!({"word": "open-sesame"})));
    let first = git.commit(&[("app/out.yaml", TEMPLATE)]);
    world.release_spec("app", spec(&git, "1"));
    let author = git.run(&["log", "-1", "--format=%an"]);
    assert_eq!(cause(&world, 1), format!("commit {} by {author}: change", &first[..8]));

    let unread = git.commit(&[("other/a.yaml", "a: 1")]);
    world.until_field("TemplateRelease/app", "/status/sources/0/revision", format!("main@{unread}"));
    world.restart_operator();
    world.release_spec("app", spec(&git, "2"));
    assert_eq!(cause(&world, 2), "a change to spec.values.image.tag");
    world.apply(&secret("words", json!({"word": "close-sesame"})));
    assert_eq!(cause(&world, 3), world.text("a change to Secret $NS/words, key word"));

    let last = git.commit_saying("Add more, for close-sesame\n\nA body", &[("app/more.yaml", &config("more", "1"))]);
    assert_eq!(cause(&world, 4), format!("commit {} by {author}: Add more, for (secret)", &last[..8]));
    world.until_event("Healthy", &["revision 2 is applied", "; cause: a change to spec.values.image.tag"]);

    let asked = json!({"trel.dev/rollback": "3/4", "trel.dev/asked-by": "3/4 dev@example.com"});
    world.edit("TemplateRelease/app", json!({"metadata": {"annotations": asked}}));
    world.until_blocked("app", "RolledBack", &[]);
    assert_eq!(world.status("app")["history"][0]["cause"], "dev@example.com asked to return to revision 3");
    assert!(!world.status("app").to_string().contains("sesame"));
}

#[test]
fn the_plan_for_a_rotated_secret_names_its_key_and_shows_no_digest() {
    let world = World::new();
    world.apply(&secret("db", json!({"user": "the-user", "password": "first-password"})));
    let web = reading(&deployment("web", "web:1"), &["db"]);
    world.deploy(&[&web]);
    world.release_with("app", &[&web], json!({"approval": "Manual"}));
    world.until_ready("app");
    world.apply(&secret("db", json!({"user": "the-user", "password": "second-password"})));
    world.until_blocked("app", "AwaitingApproval", &[]);
    let plan = world.approve("app");
    let what = world.text("a change to Secret $NS/db, key password");
    assert_eq!(plan["cause"], what);
    assert_eq!(plan["changes"], json!([format!("Deployment {}/web: its pods restart for {what}", world.namespace)]));
    assert_eq!(cause(&world, 2), format!("{what}; approved by someone"));
}

#[test]
fn a_revision_of_a_set_names_its_cause_too() {
    let (world, git) = (World::new(), GitServer::start());
    world.tenant("a", json!({}));
    world.apply(&secret("words", json!({"word": "open-sesame"})));
    git.commit(&[("app/out.yaml", TEMPLATE)]);
    world.apply_set(json!({"template": {"spec": spec(&git, "1")}}));
    world.until_rolled_out(1, 1);
    let commit = git.commit(&[("app/more.yaml", &config("more", "1"))]);
    assert_has(world.until_rolled_out(2, 1)["cause"].as_str().unwrap(), &[&format!("commit {} by", &commit[..8])]);
    world.apply_set(json!({"template": {"spec": spec(&git, "2")}}));
    assert_eq!(world.until_rolled_out(3, 1)["cause"], "a change to spec.template.spec.values.image.tag");
    world.apply(&secret("words", json!({"word": "close-sesame"})));
    world.until_field(SET, "/status/cause", world.text("a change to Secret $NS/words, key word"));
}
