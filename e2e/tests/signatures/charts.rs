//! Charts, signed by cosign in a registry and by helm on a web server.

use std::fs;

use super::assert_refused;
use crate::support::registry::Registry;
use crate::support::signing::{LAYOUTS, Signer};
use crate::support::web::{WebServer, files};
use crate::support::*;

fn package(signer: &Signer, version: &str, options: &str) {
    signer.home.write("shop/Chart.yaml", format!("{{apiVersion: v2, name: shop, version: {version}}}"));
    signer.home.write("shop/templates/a.yaml", config("a", "{{ .Chart.Version }}"));
    signer.home.run(&format!("helm package shop --destination site {options}"));
}

#[test]
fn a_chart_in_a_registry_is_verified_also_when_an_index_leads_to_it() {
    let signer = Signer::new();
    let registry = Registry::start(&signer.home, false);
    let key = signer.cosign_key("own");
    package(&signer, "1.0.0", "");
    let repository = format!("oci://{}/charts", registry.host);
    signer.home.run(&format!("helm push --plain-http site/shop-1.0.0.tgz {repository}"));
    let entry = json!({"version": "1.0.0", "urls": [format!("{repository}/shop:1.0.0")]});
    signer.home.write("site/index.yaml", json!({"entries": {"shop": [entry]}}).to_string());
    let site = WebServer::http(files(signer.home.0.join("site")));
    let render = |repository| {
        signer.render(json!({"chart": {"repository": repository, "name": "shop", "plainHttp": true}}), &key)
    };
    for repository in [&repository, &site.url] {
        assert_refused(render(repository), &["1.0.0@sha256:", "it is not signed"]);
    }
    signer.cosign_sign("own", LAYOUTS[1], &format!("{}/charts/shop:1.0.0", registry.host));
    for repository in [&repository, &site.url] {
        assert_eq!(render(repository).unwrap(), "1.0.0");
    }
}

#[test]
fn a_chart_on_a_web_server_needs_its_own_provenance_file() {
    let signer = Signer::new();
    let site = WebServer::http(files(signer.home.0.join("site")));
    for name in ["own", "other"] {
        signer.gpg(&format!("--quick-generate-key {name} rsa2048 sign never"));
    }
    signer.gpg("--output ring --export-secret-keys =own");
    let [own, other] = ["own", "other"].map(|name| signer.gpg(&format!("--armor --export ={name}")));
    let render = |keys: &str| {
        signer.home.run("helm repo index site");
        signer.render(json!({"chart": {"repository": site.url, "name": "shop"}}), keys)
    };
    package(&signer, "1.0.0", "--sign --key own --keyring ring");
    assert_eq!(render(&own).unwrap(), "1.0.0");
    assert_refused(render(&other), &["shop-1.0.0.tgz.prov", "not in the Secret"]);
    assert_refused(render(&signer.cosign_key("own")), &["cosign signs only what is in a registry"]);
    let provenance = signer.home.read("site/shop-1.0.0.tgz.prov");
    signer.home.write("site/shop-1.0.0.tgz.prov", provenance.replace('\n', "\r\n"));
    assert_eq!(render(&own).unwrap(), "1.0.0");

    signer.home.write("shop/README.md", "changed");
    package(&signer, "1.0.0", "");
    assert_refused(render(&own), &["is for another file"]);
    signer.home.write("site/shop-1.0.0.tgz.prov", provenance.replace("name: shop", "name: shoq"));
    assert_refused(render(&own), &["does not match"]);
    fs::remove_file(signer.home.0.join("site/shop-1.0.0.tgz.prov")).unwrap();
    assert_refused(render(&own), &["there is no shop-1.0.0.tgz.prov"]);
}
