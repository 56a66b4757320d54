//! Each kind of source against a real server, through the operator and through `trel render`.

use std::fs;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::support::git::GitServer;
use crate::support::proxy::Proxy;
use crate::support::registry::Registry;
use crate::support::tools::run;
use crate::support::trial::Trial;
use crate::support::web::{Reply, WebServer, authority, files, only_for, pki, sha256};
use crate::support::*;

/// `me:open-sesame`, and a token.
pub const LOGINS: &[&str] = &["Basic bWU6b3Blbi1zZXNhbWU=", "Bearer open-sesame"];

#[test]
fn git_over_https_takes_a_password_or_a_token_and_a_range_of_versions() {
    let (mut trial, git) = (Trial::new(&[]), GitServer::start());
    trial.add_secret("token", json!({"bearerToken": "open-sesame", "ca.crt": authority()}));
    trial.add_secret("no-ca", json!({"bearerToken": "open-sesame"}));
    let commits = ["v1.9.0", "v1.10.0", "v1.11.0-rc.1", "v2.0.0"].map(|tag| {
        let commit = git.commit(&[("a.yaml", &config("a", tag))]);
        git.run(&["tag", "--annotate", "--message=release", tag]);
        commit
    });
    let server = WebServer::https(only_for(LOGINS, git.backend()));
    let url = format!("{}/repository", server.url);
    let source = |secret: &str, range: &str| json!({"git": {"url": url, "semver": range, "secretName": secret}});

    assert_eq!(trial.gives(source("login", "^1.2"), "v1.10.0"), format!("v1.10.0@{}", commits[1]));
    trial.gives(source("token", "*"), "v2.0.0");
    let fetches: Vec<_> = server.requests().iter().map(|it| String::from_utf8_lossy(&it.body).into_owned()).collect();
    let fetches: Vec<_> = fetches.iter().filter(|body| body.contains("command=fetch")).collect();
    assert!(!fetches.is_empty() && fetches.iter().all(|body| body.contains("deepen 1")), "{fetches:?}");

    trial.refuses(source("login", "^3"), &["no version matches `^3`; the highest is v2.0.0"]);
    trial.refuses(source("wrong", "*"), &["wants credentials, or refused these"]);
    trial.refuses(source("no-ca", "*"), &["certificate"]);

    // Only the command line fetches from a static server, whose downloads no limit covers.
    git.run(&["update-server-info"]);
    let site = WebServer::http(files(git.run(&["rev-parse", "--absolute-git-dir"]).into()));
    assert!(trial.submit(json!({"git": {"url": site.url}})).is_ok());
    trial.world.until_blocked("app", "SourceFailed", &["does not support shallow"]);

    // A base on the server of a source is fetched with that source's credentials.
    git.commit(&[("kustomization.yaml", "resources: [a.yaml]"), ("a.yaml", &config("a", "base"))]);
    let mut overlay = source("login", "^1");
    overlay["inline"] = json!({"kustomization.yaml": format!("resources: ['{url}//?ref=main']")});
    trial.gives(overlay, "base");
}

#[test]
fn git_over_ssh_needs_the_key_and_a_known_host() {
    let (mut trial, git) = (Trial::new(&[]), GitServer::start());
    git.commit(&[("a.yaml", &config("a", "1"))]);
    let url = git.serve_ssh(&trial.home);
    let [key, known, host, public] = ["identity", "known_hosts", "host", "identity.pub"].map(|it| trial.home.read(it));
    let impostor = format!("{} {public}", known.split(' ').next().unwrap());
    trial.add_secret("key", json!({"identity": key.trim().replace('\n', "\r\n"), "known_hosts": known}));
    trial.add_secret("kapp", json!({"ssh-privatekey": key, "ssh-knownhosts": known}));
    trial.home.write("locked", &key);
    trial.home.run("chmod 600 locked");
    trial.home.run("ssh-keygen -q -p -a 2 -N open-sesame -f locked");
    trial.add_secret(
        "locked",
        json!({"identity": trial.home.read("locked"), "password": "open-sesame", "known_hosts": known}),
    );
    trial.add_secret("other-key", json!({"identity": host, "known_hosts": known}));
    trial.add_secret("other-host", json!({"identity": key, "known_hosts": impostor}));
    let source = |secret: &str| json!({"git": {"url": url, "secretName": secret}});

    trial.gives(source("key"), "1");
    trial.gives(source("kapp"), "1");
    trial.gives(source("locked"), "1");
    trial.refuses(source("other-key"), &["Permission denied"]);
    trial.refuses(source("other-host"), &["Host key verification failed"]);

    let by_flux =
        trial.home.run(&format!("flux create secret git flux --url {url} --ssh-key-algorithm ed25519 --export"));
    let by_flux = documents(&by_flux).remove(0)["stringData"].take();
    let authorized =
        trial.home.read("authorized").replace(public.trim(), by_flux["identity.pub"].as_str().unwrap().trim());
    trial.home.write("authorized", authorized);
    trial.add_secret("flux", by_flux);
    trial.gives(source("flux"), "1");

    trial.world.apply(&secret("no-host", json!({"identity": key})));
    trial.world.release_spec("app", json!({"sources": [{"name": "app", "git": source("no-host")["git"]}]}));
    trial.world.until_blocked("app", "SourceFailed", &["`known_hosts`"]);
}

#[test]
fn a_registry_gives_what_flux_oras_and_helm_pushed() {
    let mut trial = Trial::new(&[]);
    let (open, private) = (Registry::start(&trial.home, false), Registry::start(&trial.home, true));
    let login = json!({"auths": {&private.host: {"auth": BASE64_STANDARD.encode("me:open-sesame")}}}).to_string();
    trial.add_secret("docker", json!({".dockerconfigjson": login, "ca.crt": authority()}));
    let (home, host) = (&trial.home, &open.host);
    for (value, push) in [
        (
            "1.0.0",
            "flux push artifact oci://HOST/app:1.0.0 --path=deploy --source=test --revision=v1 --insecure-registry",
        ),
        ("1.1.0", "oras push --plain-http HOST/app:1.1.0,latest deploy"),
        ("2.0.0", "oras push --plain-http HOST/app:2.0.0 deploy/a.yaml"),
    ] {
        home.write("deploy/a.yaml", config("a", value));
        home.run(&push.replace("HOST", host));
    }
    let url = format!("oci://{}/app", private.host);
    let source = |field: &str, value: &str| json!({"oci": {"url": url, field: value, "secretName": "docker"}});

    let digest = home.run(&format!("oras resolve --plain-http {host}/app:1.0.0"));
    assert_eq!(trial.gives(source("tag", "1.0.0"), "1.0.0"), format!("1.0.0@{}", digest.trim()));
    trial.gives(source("semver", "1.x"), "1.1.0");
    trial.gives(source("tag", "2.0.0"), "2.0.0");
    trial.gives(source("digest", digest.trim()), "1.0.0");
    trial.gives(json!({"oci": {"url": format!("oci://{host}/app"), "plainHttp": true}, "path": "deploy"}), "1.1.0");
    trial.refuses(source("tag", "nope"), &["the tag `nope` does not exist"]);
    trial.refuses(json!({"oci": {"url": url, "secretName": "wrong"}}), &["401"]);

    for version in ["1.2.0+build", "2.0.0"] {
        home.run(&format!("helm push --plain-http {} oci://{host}/charts", trial.chart(version)));
    }
    home.run(&format!("oras push --plain-http {host}/charts/shop:v1.3.0 deploy"));
    let repository = format!("oci://{}/charts", private.host);
    for (range, version) in [("^1", "1.2.0+build"), ("2.0.0", "2.0.0"), ("1.2.0+build", "1.2.0+build")] {
        trial.gives(
            json!({"chart": {"repository": repository, "name": "shop", "version": range, "secretName": "login"}}),
            version,
        );
    }

    // Only the command line has a `docker login` to fall back on.
    home.write(".docker/config.json", login);
    assert!(trial.submit(json!({"oci": {"url": url, "secretName": "ca"}})).is_ok());
    trial.world.until_blocked("app", "SourceFailed", &["401"]);
}

#[test]
fn a_registry_gives_indexes_tarballs_and_old_charts() {
    let trial = Trial::new(&[]);
    let (home, registry) = (&trial.home, Registry::start(&trial.home, false));
    let run = |line: &str| home.run(&line.replace("HOST", &registry.host));
    let source =
        |tag: &str| json!({"oci": {"url": format!("oci://{}/app", registry.host), "tag": tag, "plainHttp": true}});
    for tag in ["tarball", "index", "list"] {
        home.write("a.yaml", config("a", tag));
        run("tar czf all.tar.gz a.yaml");
        match tag {
            "tarball" => run("oras push --plain-http HOST/app:tarball all.tar.gz"),
            "index" => {
                run("crane append --oci-empty-base -f all.tar.gz -t HOST/app:one")
                    + &run("crane index append -m HOST/app:one -t HOST/app:index")
            }
            _ => {
                run("crane append -f all.tar.gz -t HOST/app:two")
                    + &run("crane index append --docker-empty-base -m HOST/app:two -t HOST/app:list")
            }
        };
        trial.gives(source(tag), tag);
    }
    home.write(".wh.a.yaml", "");
    home.write("b.yaml", config("a", "upper"));
    run("tar czf upper.tar.gz .wh.a.yaml b.yaml");
    run("crane append -b HOST/app:one -f upper.tar.gz -t HOST/app:upper");
    trial.gives(source("upper"), "upper");
    run("crane index append -m HOST/app:one -m HOST/app:two -t HOST/app:both");
    trial.refuses(source("both"), &["several manifests"]);

    home.write("config.json", "{}");
    let config = "config.json:application/vnd.cncf.helm.config.v1+json";
    run(&format!(
        "oras push --plain-http HOST/app:old --config {config} {}:application/tar+gzip",
        trial.chart("1.0.0")
    ));
    trial.gives(source("old"), "1.0.0");
}

#[test]
fn a_server_can_have_a_self_signed_certificate_and_want_one_of_the_client() {
    let (mut trial, git) = (Trial::new(&[]), GitServer::start());
    git.commit(&[("a.yaml", &config("a", "git"))]);
    let request = "openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=own";
    trial.home.run(&format!("{request} -keyout own.key -out own.crt -addext subjectAltName=DNS:localhost"));
    let [own, client, key] = [trial.home.read("own.crt"), pki("tls.crt"), pki("tls.key")];
    trial.add_secret("both", json!({"caFile": own, "tls.crt": client, "tls.key": key}));
    trial.add_secret("trust", json!({"ca.crt": own, "certFile": "", "keyFile": ""}));
    let backend = git.backend();
    let server = WebServer::mutual(&trial.home.0.join("own"), move |request| match &*request.path {
        "/a.yaml" => Reply::ok(config("a", "http")),
        _ => backend(request),
    });
    let source = |site: &str, secret: &str| json!({"http": {"url": format!("{site}/a.yaml"), "secretName": secret}});
    trial.gives(source(&server.url, "both"), "http");
    trial.gives(json!({"git": {"url": format!("{}/repository", server.url), "secretName": "both"}}), "git");
    trial.refuses(source(&server.url, "trust"), &["no answer"]);
    trial.refuses(source(&server.url, "ca"), &["invalid peer certificate"]);
    trial.refuses(source(&server.url.replace("localhost", "127.0.0.1"), "both"), &["not valid for name"]);
}

#[test]
fn a_registry_can_want_a_token_page_its_tags_and_keep_its_content_elsewhere() {
    let trial = Trial::new(&[]);
    let registry = Registry::start(&trial.home, false);
    trial.home.write("a.yaml", config("a", "1"));
    trial.home.run(&format!("oras push --plain-http {}/app:1.0.0 a.yaml", registry.host));
    let inner = format!("http://{}", registry.host);
    let storage = WebServer::http(move |request| Reply::redirect(&format!("{inner}{}", request.path)));
    let tokens = WebServer::http(only_for(LOGINS, |_| Reply::ok(r#"{"token": "ticket"}"#)));
    let challenge = format!(r#"WWW-Authenticate: Bearer realm="{}/token",scope="repository:app:pull""#, tokens.url);
    let elsewhere = storage.url.clone();
    let front = WebServer::http(move |request| match &*request.path {
        _ if request.header("authorization") != "Bearer ticket" => Reply::with_header(401, &challenge),
        "/v2/app/tags/list" => Reply {
            body: r#"{"tags": ["0.1.0"]}"#.into(),
            ..Reply::with_header(200, r#"Link: <?last=0.1.0>; rel="next""#)
        },
        path => Reply::redirect(&format!("{elsewhere}{path}")),
    });

    let url = format!("{}/app", front.url.replace("http", "oci"));
    trial.gives(json!({"oci": {"url": url, "semver": "*", "plainHttp": true, "secretName": "login"}}), "1");
    assert_eq!(tokens.requests()[0].path, "/token?scope=repository%3Aapp%3Apull");
    storage.assert_asked_without_credentials();
}

#[test]
fn a_chart_repository_is_followed_by_range_and_its_digests_are_checked() {
    let trial = Trial::new(&[]);
    let site = files(trial.home.0.join("site"));
    let (server, mirror) = (WebServer::https(only_for(LOGINS, site.clone())), WebServer::http(site));
    let source = |name: &str, range: &str| json!({"chart": {"repository": server.url, "name": name, "version": range, "secretName": "login"}});
    let [archive, _, newest] = ["1.0.0", "1.1.0", "2.0.0"].map(|version| trial.home.0.join(&trial.chart(version)));
    trial.home.run("helm repo index site");

    let digest = sha256(&fs::read(&archive).unwrap());
    assert_eq!(trial.gives(source("shop", "1.0.0"), "1.0.0"), format!("1.0.0@sha256:{digest}"));
    trial.gives(source("shop", "^1"), "1.1.0");
    trial.refuses(source("shap", "^1"), &["has no chart `shap`", "did you mean `shop`"]);
    fs::copy(archive, newest).unwrap();
    trial.refuses(source("shop", "^2"), &["the download has the digest", &digest]);

    trial.chart("3.0.0");
    trial.home.run(&format!("helm repo index site --url {}", mirror.url));
    trial.gives(source("shop", "*"), "3.0.0");
    mirror.assert_asked_without_credentials();
}

#[test]
fn a_web_server_gives_archives_and_single_files() {
    let trial = Trial::new(&[]);
    let (home, server) = (&trial.home, WebServer::https(only_for(LOGINS, files(trial.home.0.join("")))));
    let source = |name: &str| json!({"http": {"url": format!("{}/{name}", server.url), "secretName": "login"}});
    home.run("git init --quiet");
    for name in ["a.zip", "a.tar", "a.tar.gz"] {
        home.write("deploy/a.yaml", config("a", name));
        home.run("git add deploy");
        home.run(&format!("git archive --output={name} {}", home.run("git write-tree")));
        trial.gives(source(name), name);
    }
    home.write("manifests", config("a", "single"));
    let mut pinned = source("manifests");
    pinned["http"]["sha256"] = sha256(config("a", "single").as_bytes()).into();
    trial.gives(pinned.clone(), "single");
    pinned["http"]["sha256"] = "0".repeat(64).into();
    trial.refuses(pinned, &["the download has the digest"]);
    trial.refuses(source("nope"), &["404"]);

    home.run("tar --create --absolute-names --file=out.tar --transform=s,^,../, manifests");
    trial.refuses(source("out.tar"), &["`../manifests` leads out of the archive"]);
    let huge = WebServer::http(|_| Reply::with_header(200, "Content-Length: 600000000"));
    trial.refuses(json!({"http": {"url": huge.url}}), &["past the limit of 512 MiB"]);

    std::os::unix::fs::symlink(home.0.join("manifests"), home.0.join("link.yaml")).unwrap();
    home.run("tar --create --file=link.tar link.yaml");
    assert_has(&trial.submit(source("link.tar")).unwrap_err(), &["`link.yaml` leads out of its source"]);
    trial.world.until_blocked("app", "RenderFailed", &["`link.yaml` leads out of its source"]);
}

#[test]
fn a_redirect_is_followed_and_takes_no_credentials_to_another_server() {
    let (trial, git) = (Trial::new(&[]), GitServer::start());
    git.commit(&[("a.yaml", &config("a", "git"))]);
    let backend = git.backend();
    let other = WebServer::https(move |request| match &*request.path {
        "/a.yaml" => Reply::ok(config("a", "file")),
        _ => backend(request),
    });
    let plain = WebServer::http(|_| Reply::ok(config("a", "plain")));
    let (away, down, backend) = (other.url.clone(), plain.url.clone(), git.backend());
    let server = WebServer::https(only_for(LOGINS, move |request| match request.path[1..].split_once('/') {
        Some(("away", rest)) => Reply::redirect(&format!("{away}/{rest}")),
        Some(("down", _)) => Reply::redirect(&down),
        Some(("renamed", rest)) => Reply::redirect(&format!("/repository/{rest}")),
        _ => backend(request),
    }));
    let source =
        |kind: &str, path: &str| json!({kind: {"url": format!("{}/{path}", server.url), "secretName": "login"}});

    trial.gives(source("git", "renamed"), "git");
    trial.gives(source("http", "away/a.yaml"), "file");
    trial.gives(source("git", "away/repository"), "git");
    other.assert_asked_without_credentials();
    trial.refuses(source("http", "down/a.yaml"), &["redirects from https to http"]);
    assert!(plain.requests().is_empty());
}

#[test]
fn the_operator_fetches_through_the_proxy_of_its_environment() {
    let (mut trial, git, proxy) = (Trial::new(&[]), GitServer::start(), Proxy::start());
    trial.world.variables = vec![("https_proxy", proxy.url.clone()), ("no_proxy", "127.0.0.1".to_owned())];
    trial.world.restart_operator();
    git.commit(&[("a.yaml", &config("a", "git"))]);
    let (repository, site) = (WebServer::https(git.backend()), WebServer::https(|_| Reply::ok(config("a", "http"))));
    trial.gives(json!({"git": {"url": format!("{}/repository", repository.url), "secretName": "ca"}}), "git");
    trial.gives(json!({"http": {"url": format!("{}/a.yaml", site.url), "secretName": "ca"}}), "http");

    let mut tunnels: Vec<_> = proxy.targets().iter().map(|target| format!("https://{target}")).collect();
    tunnels.dedup();
    assert_eq!(tunnels, [repository.url, site.url]);
}

#[test]
fn the_keys_of_a_secret_are_files() {
    let mut trial = Trial::new(&[]);
    trial.add_secret("files", json!({"a.yaml": config("a", "first")}));
    trial.gives(json!({"secret": {"name": "files"}}), "first");
    trial.world.apply(&secret("files", json!({"a.yaml": config("a", "second")})));
    trial.world.until_field("ConfigMap/a", "/data/key", "second");
}

/// The definitions and the archives are Flux's own. The test plays its controller.
#[test]
fn a_flux_artifact_is_followed_as_soon_as_it_changes() {
    let mut trial = Trial::new(&["--flux-hosts=127.0.0.1", "--allow-hosts=nothing.invalid"]);
    let install = run(&mut trial.home.command("flux"), "install --export --components=source-controller");
    let definitions = install.split("\n---\n").filter(|it| it.contains("\nkind: CustomResourceDefinition\n"));
    trial.home.write("definitions.yaml", definitions.collect::<Vec<_>>().join("\n---\n"));
    trial.world.kubectl(&format!("apply --server-side -f {}", trial.home.0.join("definitions.yaml").display()));
    let server = WebServer::http(files(trial.home.0.join("")));

    for (kind, plural, spec) in [
        ("GitRepository", "gitrepositories", json!({"interval": "1m", "url": "https://example.invalid"})),
        ("OCIRepository", "ocirepositories", json!({"interval": "1m", "url": "oci://example.invalid"})),
        ("Bucket", "buckets", json!({"interval": "1m", "endpoint": "example.invalid", "bucketName": "a"})),
        (
            "HelmChart",
            "helmcharts",
            json!({"interval": "1m", "chart": "shop", "sourceRef": {"kind": "Bucket", "name": "a"}}),
        ),
    ] {
        let (world, home) = (&trial.world, &trial.home);
        let path = format!("/apis/source.toolkit.fluxcd.io/v1/namespaces/$NS/{plural}");
        let object =
            json!({"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": kind, "metadata": {"name": "a"}, "spec": spec});
        until("the kind to be served", || world.request(http::Method::POST, &path, "application/json", &object));
        let publish = |owner: &str, value: &str| {
            let file = format!("{}/{}/{owner}/{value}.tar.gz", kind.to_lowercase(), world.namespace);
            home.write("deploy/a.yaml", config("a", value));
            home.write(&file, "");
            if kind == "HelmChart" {
                home.write("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}");
                home.write("chart/templates/a.yaml", config("a", value));
                home.run("helm package chart");
                fs::rename(home.0.join("shop-1.0.0.tgz"), home.0.join(&file)).unwrap();
            } else {
                home.run(&format!("flux build artifact --path=deploy --output={file}"));
            }
            let artifact = json!({
                "url": format!("{}/{file}", server.url),
                "path": file,
                "revision": value,
                "digest": format!("sha256:{}", sha256(&fs::read(home.0.join(&file)).unwrap())),
                "lastUpdateTime": "2030-01-01T00:00:00Z",
            });
            world.try_patch("flux", &format!("{path}/a/status"), &json!({"status": {"artifact": artifact}})).unwrap()
        };
        let source = json!({"flux": {"kind": kind, "name": "a"}});
        assert_has(&trial.submit(source.clone()).unwrap_err(), &["--source NAME=DIR"]);
        world.until_blocked("app", "SourceFailed", &["has no artifact yet"]);

        trial.beside = format!("\n---\n{}", publish("a", "first"));
        assert_eq!(trial.gives(source, "first"), "first");
        publish("a", "second");
        world.until_field("ConfigMap/a", "/data/key", "second");
        publish("someone-else", "third");
        world.until_blocked("app", "SourceFailed", &["an artifact that is not its own"]);
    }
    assert_eq!(server.count("someone-else", 200), 0);
}
