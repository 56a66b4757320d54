//! What the operator fetches for a chart that lacks a dependency, and from whom it does not.

use crate::support::registry::Registry;
use crate::support::tools::Home;
use crate::support::web::{WebServer, authority, files, only_for};
use crate::support::*;
use crate::tests::sources::LOGINS;

/// Adds a version of a chart to the repository in `site/`. It makes the ConfigMap of its name.
fn publish(home: &Home, name: &str, version: &str) {
    home.write("chart/Chart.yaml", format!("{{apiVersion: v2, name: {name}, version: {version}}}"));
    home.write("chart/templates/a.yaml", config(name, "{{ .Chart.Version }}"));
    home.run("helm package chart --destination site");
    // The operator must never see half of an index.
    home.run("helm repo index site");
    std::fs::rename(home.0.join("site/index.yaml"), home.0.join("site/whole.yaml")).unwrap();
}

fn site(home: &Home) -> impl Fn(&web::Request) -> web::Reply + Clone + use<> {
    let files = files(home.0.join("site"));
    move |request| {
        let mut request = request.clone();
        request.path = request.path.replace("index.yaml", "whole.yaml");
        files(&request)
    }
}

/// A source whose chart has these dependencies, each a name, a range and a repository.
fn needing(dependencies: &[[&str; 3]]) -> Value {
    let entry = |[name, version, url]: &[&str; 3]| json!({"name": name, "version": version, "repository": url});
    let dependencies: Vec<_> = dependencies.iter().map(entry).collect();
    let manifest = json!({"apiVersion": "v2", "name": "app", "version": "1.0.0", "dependencies": dependencies});
    json!({"name": "app", "inline": {"Chart.yaml": manifest.to_string()}})
}

#[test]
fn a_dependency_follows_its_range_until_a_lock_holds_it() {
    let (mut world, home) = (World::new(), Home::new());
    publish(&home, "db", "1.0.0");
    let server = WebServer::http(site(&home));
    let mut source = needing(&[["db", "^1", &server.url]]);
    world.release_spec("app", json!({"sources": [source], "interval": "1s"}));
    world.until_revision("app", 1);
    publish(&home, "db", "1.1.0");
    world.until_field("ConfigMap/db", "/data/key", "1.1.0");

    let lock = json!({"dependencies": [{"name": "db", "version": "1.0.0", "repository": server.url}]});
    source["inline"]["Chart.lock"] = lock.to_string().into();
    world.release_spec("app", json!({"sources": [source], "interval": "1s"}));
    world.until_revision("app", 3);
    publish(&home, "db", "1.2.0");
    world.restart_operator();
    world.reconcile("app");
    assert_eq!(
        (world.field("ConfigMap/db", "/data/key"), &world.status("app")["revision"]),
        (json!("1.0.0"), &json!(3))
    );
}

#[test]
fn a_dependency_gets_the_login_of_a_source_on_its_server_and_no_other() {
    let (world, home) = (World::new(), Home::new());
    for name in ["own", "db", "cache"] {
        publish(&home, name, "1.0.0");
    }
    let (private, public) = (WebServer::https(only_for(LOGINS, site(&home))), WebServer::https(site(&home)));
    world.apply(&secret("login", json!({"username": "me", "password": "open-sesame", "ca.crt": authority()})));
    world.apply(&secret("ca", json!({"ca.crt": authority()})));
    let app = needing(&[["db", "1.0.0", &private.url], ["cache", "1.0.0", &public.url]]);
    let beside = |url: &str, secret: &str| {
        let chart = json!({"repository": url, "name": "own", "secretName": secret});
        json!({"sources": [app, {"name": "login", "chart": chart, "renderer": "None"}]})
    };

    world.release_spec("app", beside(&public.url, "ca"));
    world.until_blocked("app", "SourceFailed", &["dependency `db`", "401"]);
    world.release_spec("app", beside(&private.url, "login"));
    world.until_ready("app");
    assert!(world.exists("ConfigMap/db") && world.exists("ConfigMap/cache"));
    public.assert_asked_without_credentials();
}

#[test]
fn a_dependency_is_fetched_only_from_where_a_source_could_be() {
    let (mut world, home) = (World::with_arguments(&["--allow-hosts=localhost"]), Home::new());
    publish(&home, "db", "1.0.0");
    let server = WebServer::http(site(&home));
    world.release_spec("app", json!({"sources": [needing(&[["db", "1.0.0", &server.url]])]}));
    world.until_blocked("app", "SourceFailed", &["dependency `db`", "--allow-hosts"]);

    world.arguments.clear();
    world.restart_operator();
    world.until_blocked("app", "SourceFailed", &["dependency `db`", "loopback or link-local"]);
    assert!(server.requests().is_empty());

    let on_disk = format!("file://{}", home.0.join("chart").display());
    world.release_spec("app", json!({"sources": [needing(&[["db", "1.0.0", &on_disk]])]}));
    world.until_blocked("app", "RenderFailed", &["dependency `db`"]);
}

#[test]
fn an_index_and_a_dependency_can_lead_to_a_registry() {
    let (world, home) = (World::new(), Home::new());
    let registry = Registry::start(&home, false);
    let charts = format!("oci://{}/charts", registry.host);
    for name in ["own", "db"] {
        publish(&home, name, "1.0.0");
        home.run(&format!("helm push --plain-http site/{name}-1.0.0.tgz {charts}"));
    }
    let index = home.read("site/whole.yaml").replace("own-1.0.0.tgz", &format!("{charts}/own:1.0.0"));
    home.write("site/whole.yaml", &index);
    let server = WebServer::http(site(&home));
    let listed = |range: &str| json!({"name": "own", "chart": {"repository": server.url, "name": "own", "version": range, "plainHttp": true}});
    world.release_spec("app", json!({"sources": [listed("^1")]}));
    world.until_field("ConfigMap/own", "/data/key", "1.0.0");

    let direct = json!({"name": "own", "chart": {"repository": charts, "name": "own", "plainHttp": true}});
    world.release_spec("app", json!({"sources": [direct, needing(&[["db", "1.x", &charts]])]}));
    world.until_field("ConfigMap/db", "/data/key", "1.0.0");

    home.write("site/whole.yaml", index.replace("/own:1.0.0", "/db:1.0.0"));
    world.release_spec("app", json!({"sources": [listed("1.0.0")]}));
    world.until_blocked("app", "SourceFailed", &["nor its chart has the digest"]);
}
