//! What releases and tenants share: the cache, the operator's place in the network, its workers and its webhook.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::sources::LOGINS;
use crate::control_plane::free_port;
use crate::support::git::GitServer;
use crate::support::web::{Reply, WebServer, only_for};
use crate::support::webhook::{Answer, Flag, Webhook};
use crate::support::*;

/// A ConfigMap that is named after its release.
const TEMPLATE: &str = r#"
#@ load("@trel:release", "release")
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: #@ release.name
data: {key: "1"}
"#;

fn count_git(server: &WebServer, command: &str) -> usize {
    server.requests().iter().filter(|request| String::from_utf8_lossy(&request.body).contains(command)).count()
}

/// Sends a push webhook, and returns the status of the answer.
fn push(address: &str, path: &str, header: &str, body: &str) -> u16 {
    let mut stream = until("the webhook to listen", || Ok(TcpStream::connect(address)?));
    let length = body.len();
    write!(stream, "POST {path} HTTP/1.1\r\nHost: trel\r\n{header}\r\nContent-Length: {length}\r\n\r\n{body}").unwrap();
    let mut answer = [0; 12];
    stream.read_exact(&mut answer).unwrap();
    String::from_utf8_lossy(&answer[9..]).parse().unwrap()
}

fn with_webhook() -> (World, String) {
    let address = format!("127.0.0.1:{}", free_port().unwrap());
    let world = World::with_arguments(&["--webhook-address", &address]);
    world.apply(&secret("hook", json!({"token": "shared\n"})));
    (world, address)
}

fn pushed_spec(url: &str) -> Value {
    json!({"sources": [{"name": "app", "git": {"url": url}}], "interval": "24h", "webhook": {"secretName": "hook"}})
}

/// A namespace whose ServiceAccount has no rights, and a way to make releases in it.
fn tenant<'a>(world: &'a World, name: &'a str) -> impl Fn(&str, Value) {
    world.apply(&namespace(name));
    world.apply(&format!("{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: deployer, namespace: {name}}}}}"));
    move |release, source| {
        let mut release = world.release_object(release, json!({"sources": [source]}));
        release["metadata"]["namespace"] = world.text(name).into();
        world.try_apply(&release).unwrap();
    }
}

#[test]
fn a_hundred_releases_on_one_repository_cost_one_check_and_one_fetch() {
    let ((world, address), git) = (with_webhook(), GitServer::start());
    git.commit(&[("a.yaml", TEMPLATE)]);
    let server = WebServer::http(git.backend());
    let names: Vec<_> = (0..100).map(|number| format!("r{number}")).collect();
    names.iter().for_each(|name| world.release_spec(name, pushed_spec(&format!("{}/repository", server.url))));
    names.iter().for_each(|name| drop(world.until_ready(name)));
    assert_eq!(count_git(&server, "command=fetch"), 1);

    let checks = count_git(&server, "command=ls-refs");
    git.commit(&[("a.yaml", &TEMPLATE.replace(r#""1""#, r#""2""#))]);
    assert_eq!(push(&address, &world.text("/hooks/$NS"), "X-Gitlab-Token: shared", ""), 202);
    names.iter().for_each(|name| world.until_field(&format!("ConfigMap/{name}"), "/data/key", "2"));
    assert_eq!(count_git(&server, "command=fetch"), 2);
    assert_eq!(count_git(&server, "command=ls-refs"), checks + 1);
}

#[test]
fn an_unchanged_source_costs_a_check_and_no_download() {
    let (world, git, home) = (World::new(), GitServer::start(), tools::Home::new());
    git.commit(&[("a.yaml", &config("a", "1"))]);
    home.write("b.yaml", config("b", "1"));
    let (repository, site) = (WebServer::http(git.backend()), WebServer::http(web::files(home.0.join(""))));
    let sources = json!([
        {"name": "a", "git": {"url": format!("{}/repository", repository.url)}},
        {"name": "b", "http": {"url": format!("{}/b.yaml", site.url)}},
    ]);
    world.release_spec("app", json!({"sources": sources, "interval": "1s"}));
    world.until_ready("app");
    until("three polls", || require!(site.count("b.yaml", 304) >= 3, "there were fewer"));
    assert_eq!((site.count("b.yaml", 200), count_git(&repository, "command=fetch")), (1, 1));

    home.write("b.yaml", config("b", "2"));
    world.until_field("ConfigMap/b", "/data/key", "2");
}

#[test]
fn nothing_fetched_with_credentials_is_served_without_them() {
    let (world, git) = (World::new(), GitServer::start());
    let commit = git.commit(&[("a.yaml", &config("a", "1"))]);
    let (backend, file) = (git.backend(), config("b", "1"));
    let digest = web::sha256(file.as_bytes());
    let answer = move |request: &web::Request| if request.path == "/b" { Reply::ok(&*file) } else { backend(request) };
    let server = WebServer::http(only_for(LOGINS, answer));
    let (repository, file) = (format!("{}/repository", server.url), format!("{}/b", server.url));
    world.apply(&secret("login", json!({"bearerToken": "open-sesame"})));
    let intruder = tenant(&world, "$NS-b");

    for (kind, anonymous, refusal) in [
        ("git", json!({"url": repository, "branch": "main"}), "wants credentials"),
        ("git", json!({"url": repository, "commit": commit}), "wants credentials"),
        ("http", json!({"url": file, "sha256": digest}), "401"),
    ] {
        let mut own = anonymous.clone();
        own["secretName"] = "login".into();
        world.release_spec("app", json!({"sources": [{"name": "app", kind: own}]}));
        world.until_ready("app");
        intruder("app", json!({"name": "app", kind: anonymous}));
        world.until_blocked("$NS-b/app", "SourceFailed", &[refusal]);
    }
}

#[test]
fn only_a_signed_push_triggers_a_fetch() {
    let ((world, address), git) = (with_webhook(), GitServer::start());
    git.commit(&[("a.yaml", &config("a", "0"))]);
    let server = WebServer::http(git.backend());
    world.release_spec("app", pushed_spec(&format!("{}/repository", server.url)));
    world.until_ready("app");

    let (path, body) = (world.text("/hooks/$NS"), r#"{"ref": "refs/heads/main"}"#);
    let sign = |token: &str| {
        hex::encode(
            Hmac::<Sha256>::new_from_slice(token.as_bytes()).unwrap().chain_update(body).finalize().into_bytes(),
        )
    };
    let (github, asked) = (format!("X-Hub-Signature-256: sha256={}", sign("shared")), server.requests().len());
    for (path, header, body) in [
        (&*path, "X-Nothing: 1", body),
        (&path, "X-Gitlab-Token: share", body),
        (&path, "X-Signature: sha256=", body),
        (&path, &format!("X-Hub-Signature-256: sha256={}", sign("guess")), body),
        (&path, &github, "{}"),
        ("/hooks/other", &github, body),
    ] {
        assert_eq!(push(&address, path, header, body), 401, "{path} {header}");
    }
    assert_eq!(server.requests().len(), asked);

    for header in [&*github, "X-Gitlab-Token: shared", &format!("X-Signature: {}", sign("shared"))] {
        git.commit(&[("a.yaml", &config("a", header))]);
        assert_eq!(push(&address, &path, header, body), 202);
        world.until_field("ConfigMap/a", "/data/key", header);
    }

    world.delete("Secret/hook");
    world.until_blocked("app", "SourceFailed", &["spec.webhook", "Secret $NS/hook"]);
    assert_eq!(push(&address, &path, &github, body), 401);
}

/// Every address here is that of the test's own server.
#[test]
fn the_operator_contacts_only_the_hosts_and_networks_that_its_admin_allows() {
    let mut world = World::with_arguments(&["--allow-hosts=localhost"]);
    let target = WebServer::http(|_| Reply::ok(config("a", "1")));
    let to = target.url.clone();
    let redirector = WebServer::http(move |request| Reply::redirect(&format!("{to}{}", request.path)));
    let all_are_refused = |world: &World, url: &str, cause: &str| {
        for mut source in [
            json!({"git": {"url": format!("{url}/a")}}),
            json!({"http": {"url": url}}),
            json!({"oci": {"url": format!("{}/a", url.replace("http", "oci")), "plainHttp": true}}),
            json!({"chart": {"repository": url, "name": "a"}}),
            json!({"inline": {"kustomization.yaml": format!("resources: ['{url}/a.git//base']")}}),
        ] {
            source["name"] = "app".into();
            world.release_spec("app", json!({"sources": [source]}));
            world.until_blocked("app", "SourceFailed", &[cause]);
        }
    };
    all_are_refused(&world, &target.url, "--allow-hosts");
    all_are_refused(&world, &redirector.url.replace("127.0.0.1", "localhost"), "the host 127.0.0.1 is not allowed");

    world.arguments.clear();
    world.restart_operator();
    all_are_refused(&world, &target.url.replace("127.0.0.1", "localhost"), "localhost is a loopback");
    assert!(target.requests().is_empty());

    let local =
        json!({"kustomization.yaml": format!("resources: ['file://{}']", world.plane().folder.join("").display())});
    world.release_spec("app", json!({"sources": [{"name": "app", "inline": local}]}));
    world.until_blocked("app", "SourceFailed", &["the address is not allowed"]);
}

#[test]
fn tenants_with_endless_templates_and_silent_servers_leave_room_for_the_others() {
    let (world, git) = (World::with_arguments(&["--time-limit=1h"]), GitServer::start());
    git.commit(&[("a.yaml", &config("a", "1"))]);
    let silent = WebServer::http(|_| {
        loop {
            std::thread::park();
        }
    });
    let endless = "#@ for a in range(2000000000):\n#@ for b in range(2000000000):\n#@ pass\n#@ end\n#@ end\n";
    let (busy, waiting) = (tenant(&world, "$NS-busy"), tenant(&world, "$NS-waiting"));
    for number in 0..12 {
        let base = format!("resources: ['{}/{number}.git']", silent.url);
        waiting(&format!("r{number}"), json!({"name": "app", "inline": {"kustomization.yaml": base}}));
    }
    until("the server to be asked", || require!(silent.requests().len() >= 8, "it was not"));
    (0..12).for_each(|number| busy(&format!("r{number}"), json!({"name": "app", "inline": {"a.yaml": endless}})));
    world.until_blocked("$NS-busy/r11", "Progressing", &[]);

    world.release_spec("app", json!({"sources": [{"name": "app", "git": {"url": git.url}}]}));
    world.until_ready("app");
    assert_eq!(silent.requests().len(), 8);
    ["$NS-busy/r0", "$NS-waiting/r0"].iter().for_each(|name| drop(world.until_blocked(name, "Progressing", &[])));
}

/// It is too deep for the test's own parser too, so kubectl applies it.
fn apply_nested(world: &World, mut object: Value, pointer: &str) {
    *object.pointer_mut(pointer).unwrap() = (0..130).fold(json!("x"), |inner, _| json!({"a": inner}));
    let file = world.plane().folder.write("nested.json", &object.to_string()).unwrap();
    world.kubectl(&format!("apply --server-side -f {}", file.display()));
}

#[test]
fn a_release_or_an_object_that_nests_too_deeply_affects_only_itself() {
    let mut world = World::alone();
    world.deploy(&[&widget_definition(&["v1"]), &widget("w")]);
    let labelled = with(&widget("deep"), json!({"metadata": {"labels": {"trel.dev/managed": "true"}}}));
    apply_nested(&world, world.text(&labelled).parse().unwrap(), "/spec");
    let spec = json!({"sources": [{"name": "app", "inline": {"a.json": config("a", "1")}}], "values": {}});
    apply_nested(&world, world.release_object("deep", spec), "/spec/values");
    world.restart_operator();
    world.until_event("InvalidSpec", &["nests deeper than the limit of 120 levels"]);
    world.reconcile("app");
    world.edit("Widget/w", json!({"spec": {"size": 2}}));
    world.until_field("Widget/w", "/spec/size", 1);
    world.kubectl("delete templaterelease deep --timeout=60s");
}

#[test]
fn values_that_repeat_one_large_object_are_refused() {
    let world = World::new();
    world.apply(&config("large", &"x".repeat(1_000_000)));
    let entries = vec![json!({"configMap": {"name": "large", "key": "key"}, "toPath": "a"}); 20];
    world.release_with("app", &[&config("a", "1")], json!({"valuesFrom": entries}));
    world.until_blocked("app", "ValuesFailed", &["past the limit of 16 MiB"]);
}

#[test]
fn a_name_is_claimed_only_once_its_dry_run_has_passed() {
    let mut world = World::new();
    let unchecked = with(&annotated(&config("a", "1"), "trel.dev/wave", "1"), json!({"apiVersion": "v2"}));
    world.release("rival", &[&config("first", "1"), &unchecked]);
    world.until_exists("ConfigMap/first");
    world.deploy(&[&config("a", "1")]);
    world.restart_operator();
    world.reconcile("rival");
    world.deploy(&[&config("a", "2")]);
}

#[test]
fn a_dependant_in_another_namespace_holds_up_no_deletion() {
    let world = World::new();
    world.deploy(&[&config("a", "1")]);
    let spec = json!({"sources": [{"name": "app", "inline": {"a.yaml": ""}}], "dependsOn": [{"name": "app", "namespace": "$NS"}]});
    let metadata = json!({"namespace": "$NS-operator", "finalizers": ["example.com/slow"]});
    world.apply(&with(&world.release_object("stranger", spec).to_string(), json!({"metadata": metadata})));
    world.until_field("TemplateRelease/$NS-operator/stranger", "/status/observedGeneration", 1);
    world.delete("TemplateRelease/$NS-operator/stranger");
    world.delete("TemplateRelease/app");
    world.until_gone("TemplateRelease/app");
}

#[test]
fn a_render_that_is_too_large_to_store_is_refused_before_anything_is_stored() {
    let world = World::with_arguments(&["--revision-limit=64Ki"]);
    let unchecked = |text: &str| {
        let head = "apiVersion: v2\nkind: ConfigMap\nmetadata: {name: later, annotations: {trel.dev/wave: '1'}}";
        format!("#@ load(\"@ytt:sha256\", \"sha256\")\n---\n{head}\ndata:\n  key: #@ {text}")
    };
    for (text, limit) in [
        (r#""".join([sha256.sum(str(number)) for number in range(4000)])"#, "past the limit of 64 KiB"),
        (r#""x" * 4000000"#, "larger than the API server takes"),
    ] {
        world.release("app", &[&config("a", "1"), &unchecked(text)]);
        world.until_blocked("app", "RenderFailed", &[limit]);
    }
    assert_eq!(world.stored_secrets(), [""; 0]);
}

/// Holds every write, and counts them, until the flag is raised.
fn hold_writes(world: &World) -> (Webhook, Arc<AtomicUsize>, Flag) {
    let (held, may_go_on) = (Arc::new(AtomicUsize::new(0)), Flag::default());
    let (count, flag) = (held.clone(), may_go_on.clone());
    let webhook = Webhook::install(world, move |_| {
        count.fetch_add(1, SeqCst);
        flag.until_raised();
        Answer::Allow
    });
    (webhook, held, may_go_on)
}

#[test]
fn a_namespace_has_only_its_share_of_the_passes_over_large_releases() {
    let world = World::new();
    let (_webhook, held, may_go_on) = hold_writes(&world);
    let large = |name: &str| {
        let head = |part| format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}-{part}}}");
        ["a", "b"].map(|part| format!("{}\ndata:\n  key: #@ 'x' * 600000\n", head(part))).concat()
    };
    let names = ["r0", "r1", "r2", "r3", "r4"];
    names.iter().for_each(|name| world.release(name, &[&large(name)]));
    until("the share to be taken", || require!(held.load(SeqCst) >= 6, "it is not"));
    tenant(&world, "$NS-other")("app", json!({"name": "app", "inline": {"a.yaml": large("app")}}));
    world.until_blocked("$NS-other/app", "Forbidden", &[]);
    assert_eq!(held.load(SeqCst), 6);
    may_go_on.raise();
    names.iter().for_each(|name| drop(world.until_ready(name)));
}

#[test]
fn a_namespace_whose_writes_hang_has_only_its_share_of_the_requests() {
    let world = World::with_arguments(&["--concurrency=32"]);
    let (_webhook, held, may_go_on) = hold_writes(&world);
    for release in 0..5 {
        world.release(
            &format!("r{release}"),
            &[&configs(16).replace(r#""name":"c"#, &format!(r#""name":"r{release}-"#))],
        );
    }
    until("the share to be taken", || require!(held.load(SeqCst) >= 48, "it is not"));
    tenant(&world, "$NS-other")("app", json!({"name": "app", "inline": {"a.yaml": config("a", "1")}}));
    world.until_blocked("$NS-other/app", "Forbidden", &[]);
    assert_eq!(held.load(SeqCst), 48);
    may_go_on.raise();
    (0..5).for_each(|release| drop(world.until_ready(&format!("r{release}"))));
}

#[test]
fn a_secret_in_a_name_is_masked_in_a_refusal_and_in_a_note() {
    let mut world = World::new();
    world.apply(&secret("word", json!({"key": "plantedword"})));
    let spec = json!({"valuesFrom": [{"secret": {"name": "word", "key": "key"}, "toPath": "word"}]});
    let named = |annotation: &str| {
        let load = "#@ load(\"@ytt:data\", \"data\")\n---\napiVersion: v1\nkind: ConfigMap";
        format!("{load}\nmetadata:\n  name: #@ data.values.word\n  annotations: {{{annotation}}}")
    };
    world.release_with("app", &[&named("trel.dev/wave: x")], spec.clone());
    world.until_blocked("app", "RenderFailed", &["ConfigMap $NS/(secret)"]);
    world.deploy_with(&[&named("trel.dev/prune: keep"), &config("a", "1")], spec.clone());
    assert_has(&world.deploy_with(&[&config("a", "1")], spec), &["kept ConfigMap", "(secret)"]);

    // The operator that started since knows only the secret that replaced it.
    world.kill_operator();
    world.apply(&secret("word", json!({"key": "otherword"})));
    world.start_operator();
    world.reconcile("app");
    let said = format!("{} {} {}", world.status("app"), json!(world.list("Event")), world.operator_log());
    assert!(!said.contains("plantedword"), "{said}");
}
