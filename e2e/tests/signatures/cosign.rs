//! Artifacts that cosign signed with a key.

use super::{artifact, assert_refused};
use crate::support::registry::Registry;
use crate::support::signing::{LAYOUTS, OFFLINE, Signer};
use crate::support::tools::run;
use crate::support::web::{Reply, WebServer};
use crate::support::*;

/// The tag under which a registry without the referrers API has the signatures of this layout.
fn signature_tag(reference: &str, layout: &str) -> String {
    reference.replace("@sha256:", ":sha256-") + if layout == LAYOUTS[0] { ".sig" } else { "" }
}

#[test]
fn an_artifact_needs_a_signature_for_its_own_digest_by_a_key_in_the_secret() {
    let signer = Signer::new();
    let registry = Registry::start(&signer.home, false);
    let [own, other, third] = ["own", "other", "third"].map(|name| signer.cosign_key(name));
    for (index, layout) in LAYOUTS.into_iter().enumerate() {
        let repository = format!("{}/app{index}", registry.host);
        let render = |keys: &str| signer.render(artifact(&repository), keys);
        let first = signer.push(&repository, "1");
        assert_refused(render(&own), &[&first.replace(&repository, "latest"), "it is not signed"]);
        signer.cosign_sign("other", layout, &first);
        assert_refused(render(&own), &["by no key in the Secret"]);
        signer.cosign_sign("own", layout, &first);
        assert_eq!(render(&format!("{third}{own}").replace('\n', "\r\n")).unwrap(), "1");
        assert_eq!(render(&other).unwrap(), "1");

        let second = signer.push(&repository, "2");
        let [from, to] = [&first, &second].map(|reference| signature_tag(reference, layout));
        signer.home.run(&format!("crane tag {from} {}", to.rsplit(':').next().unwrap()));
        assert_refused(render(&own), &["for another digest"]);
        assert_refused(signer.render(artifact(&second), &own), &["for another digest"]);
        assert_eq!(signer.render(artifact(&first), &own).unwrap(), "1");
    }
}

#[test]
fn keys_of_every_kind_sign_and_an_attestation_does_not() {
    let signer = Signer::new();
    let registry = Registry::start(&signer.home, false);
    let repository = format!("{}/app", registry.host);
    for (name, algorithm) in [("rsa", "RSA"), ("ed", "ED25519"), ("p384", "EC -pkeyopt ec_paramgen_curve:P-384")] {
        signer.home.run(&format!("openssl genpkey -out {name}.pem -algorithm {algorithm}"));
        run(&mut signer.cosign(), &format!("import-key-pair --key {name}.pem --output-key-prefix {name}"));
        for layout in LAYOUTS {
            let value = format!("{name} {layout}");
            signer.cosign_sign(name, layout, &signer.push(&repository, &value));
            let keys = signer.home.read(&format!("{name}.pub"));
            assert_eq!(signer.render(artifact(&repository), &keys), Ok(value));
        }
    }

    let attested = signer.push(&repository, "attested");
    signer.home.write("report.json", "{}");
    let report = "--predicate report.json --type https://example.com/scan";
    run(&mut signer.cosign(), &format!("attest --yes {OFFLINE} --key rsa.key {report} {attested}"));
    let keys = signer.home.read("rsa.pub");
    assert_refused(signer.render(artifact(&repository), &keys), &["it is not signed"]);

    // Whoever can push can take off the label that says what it is.
    let fallback = signature_tag(&attested, LAYOUTS[1]);
    let index: Value = signer.home.run(&format!("crane manifest {fallback}")).parse().unwrap();
    let referrer = format!("{repository}@{}", index["manifests"][0]["digest"].as_str().unwrap());
    let mut manifest: Value = signer.home.run(&format!("crane manifest {referrer}")).parse().unwrap();
    manifest.as_object_mut().unwrap().retain(|field, _| field != "annotations" && field != "subject");
    signer.home.write("manifest.json", manifest.to_string());
    signer.home.run(&format!("oras manifest push --plain-http {fallback} manifest.json"));
    assert_refused(signer.render(artifact(&repository), &keys), &["an attestation is no signature"]);
}

#[test]
fn the_referrers_api_is_followed_over_its_pages_and_its_outage_is_no_verdict() {
    let signer = Signer::new();
    let registry = Registry::start(&signer.home, false);
    let key = signer.cosign_key("own");
    let signed = signer.push(&format!("{}/app", registry.host), "1");
    signer.cosign_sign("own", LAYOUTS[1], &signed);
    let index = signer.home.run(&format!("crane manifest {}", signature_tag(&signed, LAYOUTS[1])));
    let render = |first_page: fn() -> Reply| {
        let (inner, index) = (format!("http://{}", registry.host), index.clone());
        let front = WebServer::http(move |request| match &*request.path {
            "/next" => Reply::ok(index.clone()),
            path if path.contains("/referrers/") => first_page(),
            path if path.contains("/manifests/sha256-") => Reply { status: 404, ..Reply::ok("") },
            path => Reply::redirect(&format!("{inner}{path}")),
        });
        signer.render(artifact(&format!("{}/app", front.url.replace("http://", ""))), &key)
    };
    let paged =
        || Reply { body: br#"{"manifests": []}"#.into(), ..Reply::with_header(200, r#"Link: </next>; rel="next""#) };
    assert_eq!(render(paged).unwrap(), "1");
    assert_refused(render(|| Reply { status: 405, ..Reply::ok("") }), &["it is not signed"]);
    assert_refused(render(|| Reply { status: 503, ..Reply::ok("") }), &["the signatures of sha256:", "503"]);
    let crowded = || Reply::ok(json!({"manifests": vec![json!({"digest": "none"}); 101]}).to_string());
    assert_refused(render(crowded), &["past the limit of 100"]);
}
