//! The Secret: its forms, its rotation, what it may not do, and credentials with few rights.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::{add_local_account, hub_and_spoke, in_cluster, until_drift_is_undone};
use crate::support::fleet::login_at;
use crate::support::proxy::Proxy;
use crate::support::web::{PKI, WebServer, pki};
use crate::support::*;

#[test]
fn rotating_the_secret_to_another_form_and_restarting_write_nothing_and_the_old_login_can_go() {
    let (mut hub, spoke) = hub_and_spoke();
    hub.deploy_with(&[&config("a", "1"), &deployment("web", "web:1")], in_cluster("eu"));
    let ready = || hub.until_condition("app", "Ready", "Healthy", &[]);
    let (before, mark) = (ready(), spoke.mark());

    add_local_account(&spoke, &["*"]);
    let login = spoke.login("local");
    let cluster = &login["clusters"][0]["cluster"];
    let tls = json!({"caData": cluster["certificate-authority-data"]});
    let argo = json!({"bearerToken": login["users"][0]["user"]["token"], "tlsClientConfig": tls});
    hub.apply(&secret("eu", json!({"server": cluster["server"], "config": argo.to_string()})));
    until("the new login to watch", || {
        require!(spoke.requests_of("$NS:local", mark).iter().any(|request| request.verb == "watch"), "not yet")
    });
    spoke.delete("ServiceAccount/deployer");
    assert_eq!(ready(), before);
    hub.restart_operator();
    hub.reconcile("app");
    hub.until_ready("app");
    let requests = ["$NS:deployer", "$NS:local"].into_iter().flat_map(|account| spoke.requests_of(account, mark));
    let writes: Vec<_> = requests.filter(audit::Request::is_write).collect();
    assert!(writes.is_empty(), "{writes:?}");
    assert_eq!(hub.status("app")["revision"], 1);
    until_drift_is_undone(&spoke, "a", "1");
}

#[test]
fn a_kubeconfig_runs_nothing_is_read_with_the_releases_rights_and_obeys_the_address_rules() {
    let (mut hub, spoke) = hub_and_spoke();
    let trace = hub.plane().folder.join(&hub.text("$NS-ran"));
    let mut login = spoke.login("deployer");
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "touch", "args": [trace]});
    login["users"][0]["user"] = json!({"exec": exec});
    hub.register("runs", &login, json!({}));
    hub.release_with("runs", &[&config("a", "1")], in_cluster("runs"));
    hub.until_blocked("runs", "ClusterUnreachable", &["`exec` is not allowed"]);
    assert!(!trace.exists());

    hub.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: nobody}}");
    hub.release_with(
        "denied",
        &[&config("a", "1")],
        json!({"cluster": {"secretName": "eu"}, "serviceAccountName": "nobody"}),
    );
    hub.until_blocked("denied", "Forbidden", &["spec.cluster: cannot read Secret"]);

    let proxy = Proxy::start();
    let mut login = spoke.login("deployer");
    login["clusters"][0]["cluster"]["proxy-url"] = proxy.url.clone().into();
    hub.register("proxied", &login, json!({}));
    hub.deploy_with(&[&config("b", "1")], in_cluster("proxied"));
    assert!(!proxy.targets().is_empty());

    hub.arguments.clear();
    hub.restart_operator();
    hub.release_with("direct", &[&config("a", "1")], in_cluster("eu"));
    for release in ["direct", "app"] {
        hub.until_blocked(release, "ClusterUnreachable", &["loopback or link-local"]);
    }
    assert!(!spoke.exists("ConfigMap/a") && !hub.exists("ConfigMap/a"));
}

#[test]
fn an_account_of_one_namespace_is_impersonated_and_watches_there() {
    let (hub, spoke) = hub_and_spoke();
    add_local_account(&spoke, &["*"]);
    let mut spec = in_cluster("eu");
    spec["cluster"]["serviceAccount"] = json!({"namespace": "$NS", "name": "local"});
    hub.deploy_with(&[&config("a", "1")], spec.clone());
    until_drift_is_undone(&spoke, "a", "1");
    hub.release_with("app", &[&config("a", "1"), &service("web", 80)], spec);
    hub.until_blocked("app", "Forbidden", &[":local"]);
}

#[test]
fn without_the_right_to_watch_it_says_so_and_reads_at_each_interval() {
    let (hub, spoke) = hub_and_spoke();
    add_local_account(&spoke, &["get", "create", "patch", "delete"]);
    hub.register("eu", &spoke.login("local"), json!({}));
    let spec = json!({"cluster": {"secretName": "eu"}, "interval": "1s"});
    hub.deploy_with(&[&config("a", "1"), &deployment("web", "web:1")], spec);
    hub.until_condition("app", "Watching", "WatchFailed", &["ConfigMap, so it is read at each `interval`"]);
    until_drift_is_undone(&spoke, "a", "1");
    hub.delete("TemplateRelease/app");
    hub.until_gone("TemplateRelease/app");
    assert!(!spoke.exists("ConfigMap/a"));
}

#[test]
fn a_wait_for_an_object_there_outlasts_the_credentials_that_it_began_with() {
    let hub = World::new();
    let spoke = hub.spoke(0);
    add_local_account(&spoke, &["get"]);
    hub.register("eu", &spoke.login("local"), json!({}));
    let mut spec = in_cluster("eu");
    spec["dependsOn"] = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "gate"}]);
    hub.release_with("app", &[&config("a", "1")], spec);
    hub.until_blocked("app", "DependencyNotReady", &["gate"]);
    hub.register("eu", &spoke.login("deployer"), json!({}));
    spoke.apply(&config("gate", "open"));
    hub.until_ready("app");
}

#[test]
fn a_declared_plugin_gives_the_token_and_is_asked_again_when_that_is_refused() {
    let mut hub = World::without_operator();
    let spoke = hub.spoke(0);
    let write = |name: &str, text: &str| spoke.plane().folder.write(&spoke.text(name), text).unwrap();
    let hand_out = |token: &str| write("$NS-token-e2e", &json!({"status": {"token": token}}).to_string());
    let file = hand_out("expired").display().to_string().replace("-token-e2e", "-token-$(CLUSTER)");
    let plugin = |name, namespace| json!({"name": name, "command": "/bin/cat", "args": [file], "namespaces": [namespace], "hosts": ["127.0.0.1"]});
    let plugins = json!([plugin("cloud", &*spoke.namespace), plugin("theirs", "other")]);
    hub.arguments.push(format!("--cluster-plugins={}", write("$NS-plugins", &plugins.to_string()).display()));
    hub.start_operator();
    let mut login = spoke.login("deployer");
    for name in ["cloud", "theirs"] {
        login["users"][0]["user"] = json!({"exec": {"command": name}});
        hub.register(name, &login, json!({}));
        hub.release_with(name, &[&config(name, "1")], in_cluster(name));
    }
    hub.until_blocked("theirs", "ClusterUnreachable", &["names no plugin that this namespace may use"]);
    hub.until_blocked("cloud", "ClusterUnreachable", &["does not accept the credentials"]);
    hand_out(&spoke.token("deployer"));
    hub.until_ready("cloud");
    until_drift_is_undone(&spoke, "cloud", "1");
}

#[test]
fn a_login_can_be_a_client_certificate_and_go_through_a_socks_proxy() {
    let hub = World::new();
    let spoke = hub.spoke(0);
    let server = WebServer::mutual(&PKI.join("tls"), spoke.relay());
    hub.register("eu", &login_at(&server.url, json!({"token": "any"})), json!({}));
    hub.release_with("app", &[&config("a", "1")], in_cluster("eu"));
    hub.until_blocked("app", "ClusterUnreachable", &["cannot reach the cluster eu"]);

    let [certificate, key] = ["tls.crt", "tls.key"].map(|file| BASE64.encode(pki(file)));
    let mut login = login_at(&server.url, json!({"client-certificate-data": certificate, "client-key-data": key}));
    let proxy = Proxy::socks();
    login["clusters"][0]["cluster"]["proxy-url"] = proxy.url.clone().into();
    hub.register("eu", &login, json!({}));
    hub.until_ready("app");
    assert!(spoke.exists("ConfigMap/a") && !proxy.targets().is_empty());
}
