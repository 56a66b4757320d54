//! Logins that expire: Docker's tokens, GitHub Apps and the kubelet's credential providers.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use http::Method;

use crate::support::git::GitServer;
use crate::support::registry::Registry;
use crate::support::tools::Home;
use crate::support::trial::Trial;
use crate::support::web::{Reply, WebServer, authority};
use crate::support::*;

#[test]
fn a_registry_takes_dockers_identity_token_and_registry_token() {
    let mut trial = Trial::new(&[]);
    let registry = Registry::start(&trial.home, false);
    trial.home.write("a.yaml", config("a", "1"));
    trial.home.run(&format!("oras push --plain-http {}/app:latest a.yaml", registry.host));
    let tokens = WebServer::http(|request| {
        let form = String::from_utf8_lossy(&request.body);
        let is_right =
            ["grant_type=refresh_token", "refresh_token=a%2Bb", "service=test"].iter().all(|it| form.contains(it));
        if is_right { Reply::ok(r#"{"access_token": "ticket"}"#) } else { Reply::unauthorized() }
    });
    let challenge = format!(r#"WWW-Authenticate: Bearer realm="{}/token",service="test""#, tokens.url);
    let inner = format!("http://{}", registry.host);
    let front = WebServer::http(move |request| match request.header("authorization") {
        "Bearer ticket" => Reply::redirect(&format!("{inner}{}", request.path)),
        _ => Reply::with_header(401, &challenge),
    });
    let host = front.url.replace("http://", "");
    let docker = |entry: Value| json!({".dockerconfigjson": json!({"auths": {&host: entry}}).to_string()});
    for (name, data) in [
        ("identity", docker(json!({"auth": BASE64_STANDARD.encode("0:"), "identitytoken": "a+b"}))),
        ("registry", docker(json!({"registrytoken": "ticket"}))),
        ("kapp", json!({"token": "ticket"})),
    ] {
        trial.add_secret(name, data);
        trial.gives(json!({"oci": {"url": format!("oci://{host}/app"), "plainHttp": true, "secretName": name}}), "1");
    }
}

/// Its issuer, if openssl finds it signed by `app.key`.
fn issuer(home: &Home, authorization: &str) -> Option<Value> {
    let (signed, signature) = authorization.strip_prefix("Bearer ")?.rsplit_once('.')?;
    let name = fastrand::u64(..).to_string();
    home.write(&name, signed);
    home.write(&format!("{name}.sig"), BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?);
    let arguments = ["dgst", "-sha256", "-prverify", "app.key", "-signature", &format!("{name}.sig"), &name];
    let claims: Value = serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(signed.split('.').nth(1)?).ok()?).ok()?;
    home.command("openssl").args(arguments).output().ok()?.status.success().then(|| claims["iss"].clone())
}

#[test]
fn a_github_app_trades_its_key_for_a_token_once_and_again_when_that_is_revoked() {
    let (mut trial, git, keys) = (Trial::new(&[]), GitServer::start(), Home::new());
    git.commit(&[("a.yaml", &config("a", "1"))]);
    let [key, other] = ["app.key", "other.key"].map(|file| {
        keys.run(&format!("openssl genrsa -traditional -out {file} 2048"));
        keys.read(file)
    });
    let generation = Arc::<AtomicUsize>::default();
    let (backend, current) = (git.backend(), generation.clone());
    let server = WebServer::https(move |request| {
        let token = format!("ghs_{}", current.load(SeqCst));
        let authorization = request.header("authorization");
        let is_app = || issuer(&keys, authorization).is_some_and(|issuer| issuer == "7");
        match (&*request.method, &*request.path) {
            ("GET", "/api/v3/orgs/me/installation") => Reply { status: 404, ..Reply::ok("") },
            ("GET", "/api/v3/users/me/installation") if is_app() => Reply::ok(r#"{"id": 42}"#),
            ("POST", "/api/v3/app/installations/42/access_tokens") if is_app() => Reply {
                status: 201,
                ..Reply::ok(json!({"token": token, "expires_at": "2999-01-01T00:00:00Z"}).to_string())
            },
            _ if authorization == format!("Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{token}"))) => {
                backend(request)
            }
            _ => Reply::unauthorized(),
        }
    });
    let base = format!("{}/api/v3", server.url);
    for (name, key, field, installation) in
        [("by-id", &key, "ID", "42"), ("by-owner", &key, "Owner", "me"), ("other", &other, "ID", "42")]
    {
        let mut data =
            json!({"githubAppID": "7", "githubAppPrivateKey": key, "githubAppBaseURL": base, "ca.crt": authority()});
        data[format!("githubAppInstallation{field}")] = installation.into();
        trial.add_secret(name, data);
    }
    let source = |secret: &str| json!({"git": {"url": format!("{}/repository", server.url), "secretName": secret}});
    trial.refuses(source("other"), &["the GitHub App", "401"]);
    trial.gives(source("by-owner"), "1");
    trial.gives(source("by-id"), "1");
    let trades = server.count("access_tokens", 201);
    trial.world.reconcile("app");
    assert_eq!(server.count("access_tokens", 201), trades);

    generation.store(1, SeqCst);
    git.commit(&[("a.yaml", &config("a", "2"))]);
    trial.world.reconcile("app");
    trial.world.until_field("ConfigMap/a", "/data/key", "2");
}

/// It gives the registry's password for a token, or for the identity in its environment, and notes each request.
const PROVIDER: &str = r#"#!/bin/sh
request=$(cat)
echo "$request" >> "$1"
case "$request$CLOUD_IDENTITY" in
  *serviceAccountToken*|*operators-own*) password=open-sesame ;;
  *) password=none ;;
esac
echo '{"kind": "CredentialProviderResponse", "cacheKeyType": "Registry", "auth": {"'$2'": {"username": "me", "password": "'$password'"}}}'
"#;

struct Cloud {
    world: World,
    home: Home,
    registry: Registry,
}

impl Cloud {
    fn new(token_attributes: Value) -> Self {
        let (mut world, home) = (World::without_operator(), Home::new());
        let [open, registry] = [false, true].map(|is_private| Registry::start(&home, is_private));
        home.write("a.yaml", config("a", "1"));
        home.run(&format!("oras push --plain-http {}/app:latest a.yaml", open.host));
        home.write("bin/cloud", PROVIDER);
        fs::set_permissions(home.0.join("bin/cloud"), Permissions::from_mode(0o755)).unwrap();
        home.write("requests", "");
        let provider = json!({
            "name": "cloud",
            "apiVersion": "credentialprovider.kubelet.k8s.io/v1",
            "matchImages": [registry.host.replace("127", "*")],
            "defaultCacheDuration": "10m",
            "args": [home.0.join("requests"), registry.host],
            "tokenAttributes": token_attributes,
        });
        home.write("providers.yaml", json!({"kind": "CredentialProviderConfig", "providers": [provider]}).to_string());
        for (flag, path) in [("config", "providers.yaml"), ("bin-dir", "bin")] {
            world.arguments.push(format!("--credential-provider-{flag}={}", home.0.join(path).display()));
        }
        world.variables = vec![("CLOUD_IDENTITY", "operators-own".to_owned())];
        world.apply(&secret("ca", json!({"ca.crt": authority()})));
        world.start_operator();
        let source = json!({"name": "app", "oci": {"url": format!("oci://{}/app", registry.host), "secretName": "ca"}});
        world.release_spec("app", json!({"sources": [source]}));
        Self { world, home, registry }
    }

    fn requests(&self) -> Vec<Value> {
        self.home.read("requests").lines().map(|line| line.parse().unwrap()).collect()
    }
}

#[test]
fn a_provider_gets_a_token_of_the_releases_service_account() {
    let required = ["example.com/role"];
    let mut cloud = Cloud::new(
        json!({"serviceAccountTokenAudience": "cloud", "requireServiceAccount": true, "requiredServiceAccountAnnotationKeys": required}),
    );
    let world = &mut cloud.world;
    world.until_blocked("app", "SourceFailed", &["401"]);
    world.annotate("ServiceAccount/deployer", "example.com/role", "reader");
    world.annotate("ServiceAccount/deployer", "example.com/other", "private");
    world.restart_operator();
    world.until_blocked("app", "SourceFailed", &["cannot get a token of the ServiceAccount deployer"]);
    world.kubectl("create role tokens --verb=create --resource=serviceaccounts/token");
    world.kubectl("create rolebinding tokens --role=tokens --serviceaccount=$NS-operator:trel");
    world.until_ready("app");
    world.reconcile("app");

    let [request] = &cloud.requests()[..] else { panic!("{:?}", cloud.requests()) };
    assert_eq!(request["image"], format!("{}/app", cloud.registry.host));
    assert_eq!(request["serviceAccountAnnotations"], json!({"example.com/role": "reader"}));
    let review = json!({"spec": {"token": request["serviceAccountToken"], "audiences": ["cloud"]}});
    let review =
        cloud.world.request(Method::POST, "/apis/authentication.k8s.io/v1/tokenreviews", "application/json", &review);
    assert_eq!(review.unwrap()["status"]["user"]["username"], cloud.world.text("system:serviceaccount:$NS:deployer"));
}

#[test]
fn the_operators_own_identity_serves_only_the_namespaces_that_are_listed() {
    let mut cloud = Cloud::new(Value::Null);
    cloud.world.until_blocked("app", "SourceFailed", &["401"]);
    assert!(cloud.requests().is_empty());
    cloud.world.arguments.push(cloud.world.text("--cloud-identity-namespaces=other,$NS"));
    cloud.world.restart_operator();
    cloud.world.until_ready("app");
}
