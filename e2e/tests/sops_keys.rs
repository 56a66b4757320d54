//! SOPS files whose keys are in OpenPGP, Vault or a cloud's key service.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};

use crate::control_plane::process::Process;
use crate::control_plane::{binaries, free_port};
use crate::support::clouds::{self, ACCESS_TOKEN, AWS_ROLE, GCP_KEY};
use crate::support::tools::{Home, run};
use crate::support::web::{Reply, WebServer, authority};
use crate::support::*;

type Variables<'a> = &'a [(&'a str, &'a str)];

/// A Secret of this name in `app/`, encrypted by the real sops.
fn encrypt(home: &Home, name: &str, variables: Variables<'_>, options: &str) -> String {
    let path = format!("app/{name}.yaml");
    home.write(
        &path,
        format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: {name}}}\nstringData: {{key: hunter2}}\n"),
    );
    run(home.command("sops").envs(variables.iter().copied()), &format!("--encrypt --in-place {options} {path}"));
    home.read(&path)
}

fn spec(files: Value) -> Value {
    json!({"sources": [{"name": "app", "inline": files}], "decryption": {"secretName": "keys"}})
}

/// Renders a release of this file, beside a Secret with these keys.
fn open(sealed: &str, keys: Value) -> Result<(), String> {
    let (home, spec) = (Home::new(), spec(json!({"a.yaml": sealed})));
    let release =
        json!({"apiVersion": "trel.dev/v1alpha1", "kind": "TemplateRelease", "metadata": {"name": "a"}, "spec": spec});
    home.write("release.yaml", format!("{release}\n---\n{}", secret("keys", keys)));
    home.render("release.yaml").map(|objects| assert_eq!(objects[0]["stringData"]["key"], "hunter2"))
}

/// All that rendering `app/` with the user's own keys prints.
fn as_user(home: &Home, variables: Variables<'_>) -> String {
    let output = home.command("trel").envs(variables.iter().copied()).args(["render", "app"]).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

/// Stops its agent when it is dropped.
struct Gpg(Home);

impl Gpg {
    /// Returns the fingerprint.
    fn generate(&self, name: &str, algorithms: [&str; 2], passphrase: &str) -> String {
        self.gpg(passphrase, &format!("--quick-generate-key {name} {} cert never", algorithms[0]));
        let listed = self.gpg("", &format!("--with-colons --list-keys {name}"));
        let fingerprint = listed.lines().find_map(|line| line.strip_prefix("fpr:")).unwrap().trim_matches(':');
        self.gpg(passphrase, &format!("--quick-add-key {fingerprint} {} encr never", algorithms[1]));
        fingerprint.to_owned()
    }

    fn gpg(&self, passphrase: &str, arguments: &str) -> String {
        run(
            self.0.command("gpg").args(["--batch", "--pinentry-mode", "loopback", "--passphrase", passphrase]),
            arguments,
        )
    }
}

impl Drop for Gpg {
    fn drop(&mut self) {
        let _ = self.0.command("gpgconf").args(["--kill", "all"]).status();
    }
}

#[test]
fn keys_that_gpg_exports_open_a_file() {
    let gpg = Gpg(Home::new());
    gpg.0.write(".gnupg/gpg-agent.conf", "s2k-count 65536\n");
    let export = |name: &str| gpg.gpg("", &format!("--armor --export-secret-keys {name}"));
    let rsa = gpg.generate("alice", ["rsa2048", "rsa2048"], "");
    let curve = gpg.generate("bob", ["ed25519", "cv25519"], "");
    let [for_rsa, for_curve] = [&rsa, &curve].map(|key| encrypt(&gpg.0, "a", &[], &format!("--pgp {key}")));
    assert_has(&as_user(&gpg.0, &[]), &["key: hunter2"]);

    open(&for_rsa, json!({"sops.asc": export(&rsa).replace('\n', "\r\n")})).unwrap();
    open(&for_curve, json!({"both.asc": export(&rsa) + &export(&curve)})).unwrap();
    open(&for_curve, json!({"a.asc": gpg.gpg("", &format!("--armor --export-secret-subkeys {curve}"))})).unwrap();
    assert_has(&open(&for_curve, json!({"a.asc": export(&rsa)})).unwrap_err(), &["app/a.yaml", &curve, "no key in"]);
    let public = gpg.gpg("", &format!("--armor --export {curve}"));
    assert_has(&open(&for_curve, json!({"a.asc": public})).unwrap_err(), &["a.asc holds no private key"]);

    let locked = gpg.generate("carol", ["ed25519", "cv25519"], "open-sesame");
    let keys = json!({"a.asc": gpg.gpg("open-sesame", &format!("--armor --export-secret-keys {locked}"))});
    let error = open(&encrypt(&gpg.0, "a", &[], &format!("--pgp {locked}")), keys).unwrap_err();
    assert_has(&error, &["a key in a.asc has a passphrase"]);

    let rare = gpg.generate("dave", ["ed25519", "brainpoolP256r1"], "");
    let error = open(&encrypt(&gpg.0, "a", &[], &format!("--pgp {rare}")), json!({"a.asc": export(&rare)}));
    assert_has(&error.unwrap_err(), &["the curve of a key in a.asc is not supported"]);
}

#[test]
fn the_operator_joins_shares_from_vault_and_age_and_waits_for_its_token_to_be_valid() {
    let (world, home) = (World::new(), Home::new());
    let host = format!("127.0.0.1:{}", free_port().unwrap());
    let address = format!("http://{host}");
    let arguments = format!("server -dev -dev-no-store-token -dev-root-token-id=root -dev-listen-address={host}");
    let program = binaries::peer("vault").unwrap();
    let _vault = Process::start(&program, arguments.split(' '), &[], home.0.join("vault.log")).unwrap();
    let root = [("VAULT_ADDR", &*address), ("VAULT_TOKEN", "root")];
    let vault = |arguments: &str| {
        let output = home.command("vault").envs(root).args(arguments.split(' ')).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    };
    until("Vault", || vault("secrets enable -path=team/sops transit"));
    vault("write -f team/sops/keys/shop").unwrap();

    let uri = format!("{address}/v1/team/sops/keys/shop");
    let whole = encrypt(&home, "a", &root, &format!("--hc-vault-transit {uri}"));
    assert_has(&as_user(&home, &root), &["key: hunter2"]);
    let elsewhere = WebServer::http(|_| Reply::ok(""));
    assert_has(&as_user(&home, &[("VAULT_ADDR", &elsewhere.url), root[1]]), &["VAULT_ADDR does not name its server"]);
    let keys = json!({"sops.vault-token": "root", "sops.vault-address": address});
    assert_has(&open(&whole.replace(&address, &elsewhere.url), keys).unwrap_err(), &["does not name its server"]);
    assert!(elsewhere.requests().is_empty());

    let age = home.age_key();
    let groups = json!([{"hc_vault": [uri]}, {"age": [home.run("age-keygen -y .config/sops/age/keys.txt").trim()]}]);
    home.write(".sops.yaml", json!({"creation_rules": [{"key_groups": groups}]}).to_string());
    world.apply(&secret("keys", json!({"a.agekey": age})));
    world.release_spec("app", spec(json!({"a.yaml": whole, "b.yaml": encrypt(&home, "b", &root, "")})));
    world.until_blocked("app", "RenderFailed", &["team/sops/shop needs sops.vault-token"]);

    world.apply(&secret("keys", json!({"a.agekey": age, "sops.vault-token": "fern-leaf\n"})));
    let said = world.until_blocked("app", "SourceFailed", &["app/a.yaml", "403"]);
    assert!(!said.contains("fern-leaf"), "{said}");
    vault("token create -id=fern-leaf").unwrap();
    world.until_ready("app");
    for name in ["Secret/a", "Secret/b"] {
        assert_eq!(world.field(name, "/data/key"), BASE64_STANDARD.encode("hunter2"));
    }
}

fn aws_variables(server: &WebServer) -> [(&str, &str); 4] {
    [
        ("AWS_ACCESS_KEY_ID", "USER"),
        ("AWS_SECRET_ACCESS_KEY", "user/secret"),
        ("AWS_ENDPOINT_URL", &server.url),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ]
}

fn encrypt_for_aws(home: &Home, name: &str, server: &WebServer) -> String {
    let options = format!("--kms arn:aws:kms:eu-west-1:111122223333:key/k+{AWS_ROLE} --encryption-context app:shop");
    encrypt(home, name, &aws_variables(server), &options)
}

fn aws_keys(server: &WebServer, secret: &str) -> Value {
    json!({
        "sops.aws-kms": format!("aws_access_key_id: USER\naws_secret_access_key: {secret}\n"),
        "sops.aws-kms-endpoint": server.url,
        "sops.aws-sts-endpoint": server.url,
    })
}

#[test]
fn aws_is_asked_as_sops_asks_it() {
    let (home, server) = (Home::new(), WebServer::http(clouds::aws));
    let sealed = encrypt_for_aws(&home, "a", &server);
    run(home.command("sops").envs(aws_variables(&server)), "--decrypt app/a.yaml");
    assert_has(&as_user(&home, &aws_variables(&server)), &["key: hunter2"]);
    open(&sealed, aws_keys(&server, "user/secret")).unwrap();
    assert_has(&open(&sealed, aws_keys(&server, "wrong")).unwrap_err(), &["cannot assume its role", "403"]);

    let decryptions = server.requests().into_iter().filter(|it| it.header("x-amz-target") == "TrentService.Decrypt");
    let bodies: Vec<Value> = decryptions.map(|request| serde_json::from_slice(&request.body).unwrap()).collect();
    assert_eq!(bodies[1..], [bodies[0].clone(), bodies[0].clone()]);
}

#[test]
fn the_operator_outlasts_an_outage_asks_once_for_each_file_and_lends_nothing() {
    let (home, is_down) = (Home::new(), Arc::new(AtomicBool::new(false)));
    let switch = is_down.clone();
    let server = WebServer::http(move |request| match switch.load(SeqCst) {
        true => Reply { status: 503, ..Reply::ok("") },
        false => clouds::aws(request),
    });
    let mut world = World::new();
    world.variables.extend([
        ("AWS_ACCESS_KEY_ID", "USER".to_owned()),
        ("AWS_SECRET_ACCESS_KEY", "user/secret".to_owned()),
        ("AWS_ENDPOINT_URL", server.url.clone()),
    ]);
    world.restart_operator();
    // More files than the times that a render may stop.
    let sealed = encrypt_for_aws(&home, "a", &server);
    let mut files = json!({"a.yaml": sealed});
    for index in 0..33 {
        files[format!("{index}.yaml")] = encrypt_for_aws(&home, &format!("n{index}"), &server).into();
    }
    let asked = server.requests().len();
    world.apply(&secret("keys", json!({"a.agekey": home.age_key()})));
    world.release_spec("app", spec(files.clone()));
    world.until_blocked("app", "RenderFailed", &["needs sops.aws-kms"]);
    assert_eq!(server.requests().len(), asked);

    is_down.store(true, SeqCst);
    world.apply(&secret("keys", aws_keys(&server, "user/secret")));
    world.until_blocked("app", "SourceFailed", &["503"]);
    is_down.store(false, SeqCst);
    world.until_ready("app");
    files["more.yaml"] = config("more", "1").into();
    world.release_spec("app", spec(files.clone()));
    world.until_exists("ConfigMap/more");

    world.arguments.push("--allow-hosts=example.com".to_owned());
    world.restart_operator();
    files["more.yaml"] = config("more", "2").into();
    world.release_spec("app", spec(files));
    world.until_blocked("app", "SourceFailed", &["--allow-hosts"]);
    assert_eq!(server.count("/", 200) - asked, 34 + 1, "one for each file, and one for the role");
}

/// With `rsa.key` and `rsa.crt`.
fn rsa_keys() -> Arc<Home> {
    let keys = Home::new();
    keys.run("openssl req -x509 -days 2 -nodes -newkey rsa:2048 -subj /CN=shop -keyout rsa.key -out rsa.crt");
    keys.into()
}

fn encrypt_for_gcp(keys: &Arc<Home>) -> (WebServer, String) {
    let known = keys.clone();
    let server = WebServer::http(move |request| clouds::gcp(&known, request));
    let variables = [
        ("GOOGLE_OAUTH_ACCESS_TOKEN", ACCESS_TOKEN),
        ("SOPS_GCP_KMS_CLIENT_TYPE", "rest"),
        ("SOPS_GCP_KMS_ENDPOINT", &server.url),
        // Whatever the library might ask a metadata service stays here too.
        ("GCE_METADATA_HOST", server.url.trim_start_matches("http://")),
    ];
    let sealed = encrypt(keys, "a", &variables, &format!("--gcp-kms {GCP_KEY}"));
    run(keys.command("sops").envs(variables), "--decrypt app/a.yaml");
    (server, sealed)
}

#[test]
fn gcp_takes_a_service_account_or_a_user_and_nothing_that_names_a_file() {
    let keys = rsa_keys();
    let (server, sealed) = encrypt_for_gcp(&keys);
    let open_as = |mut account: Value| {
        account["token_uri"] = format!("{}/token", server.url).into();
        open(&sealed, json!({"sops.gcp-kms": account.to_string(), "sops.gcp-kms-endpoint": server.url}))
    };
    let account =
        |email| json!({"type": "service_account", "client_email": email, "private_key": keys.read("rsa.key")});
    open_as(account("shop@example.com")).unwrap();
    open_as(json!({"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "1//fern"}))
        .unwrap();
    assert_has(&open_as(account("other@example.com")).unwrap_err(), &[GCP_KEY, "cannot log in", "403"]);

    let asked = server.requests().len();
    let external = json!({"type": "external_account", "credential_source": {"file": keys.0.join("rsa.key")}});
    assert_has(&open_as(external).unwrap_err(), &["service_account or authorized_user"]);
    assert_eq!(server.requests().len(), asked);
}

#[test]
fn azure_takes_a_secret_or_a_certificate_and_no_managed_identity() {
    let keys = rsa_keys();
    let known = keys.clone();
    let server = WebServer::https(move |request| clouds::azure(&known, request));
    // sops logs in only to the real Azure, so a file for Google gets the entry that sops would write.
    let (_, sealed) = encrypt_for_gcp(&keys);
    let enc = sealed.lines().find_map(|line| line.split_once(" enc: ")).unwrap().1;
    let sealed = sealed.replace(enc, &BASE64_URL_SAFE_NO_PAD.encode(BASE64_STANDARD.decode(enc).unwrap()));
    let entry = format!("vault_url: {}\n          name: k\n          version: \"1\"", server.url);
    let sealed = sealed.replace("gcp_kms:", "azure_kv:").replace(&format!("resource_id: {GCP_KEY}"), &entry);

    let secret_of = |mut account: Value| {
        account["authorityHost"] = format!("{}/", server.url).into();
        json!({"sops.azure-kv": account.to_string(), "sops.azure-kv-address": server.url, "ca.crt": authority()})
    };
    let mut unlisted = secret_of(json!({"tenantId": "tenant", "clientId": "shop", "clientSecret": "a+b&c"}));
    let listed = unlisted.clone();
    unlisted.as_object_mut().unwrap().remove("sops.azure-kv-address");
    assert_has(&open(&sealed, unlisted).unwrap_err(), &["does not name its server"]);
    assert_has(&open(&sealed, secret_of(json!({"clientId": "shop"}))).unwrap_err(), &["`tenantId`"]);
    assert!(server.requests().is_empty());

    open(&sealed, listed).unwrap();
    open(&sealed, secret_of(json!({"tenant": "tenant", "appId": "shop", "password": "a+b&c"}))).unwrap();
    let pem = keys.read("rsa.key") + &keys.read("rsa.crt");
    open(&sealed, secret_of(json!({"tenantId": "tenant", "clientId": "shop", "clientCertificate": pem}))).unwrap();
}
