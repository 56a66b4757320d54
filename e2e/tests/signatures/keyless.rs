//! Artifacts that cosign signed without a key, against a private sigstore.

use super::{artifact, assert_refused};
use crate::support::registry::Registry;
use crate::support::signing::{LAYOUTS, Signer};
use crate::support::sigstore::{Fault, ISSUER, SUBJECT, Sigstore};
use crate::support::*;

fn render(signer: &Signer, reference: &str, identity: Value, root: &Value) -> Result<String, String> {
    let mut source = artifact(reference);
    source["verify"] = json!({"identities": [{"issuer": ISSUER, "subject": "nobody"}, identity]});
    signer.render(source, &root.to_string())
}

fn own() -> Value {
    json!({"issuer": ISSUER, "subject": SUBJECT})
}

#[test]
fn a_signature_needs_the_root_the_issuer_and_the_subject() {
    let (signer, sigstore) = (Signer::new(), Sigstore::start());
    let registry = Registry::start(&signer.home, false);
    let (root, other) = (sigstore.root(), Sigstore::start().root());
    for layout in LAYOUTS {
        let signed = signer.push(&format!("{}/app", registry.host), layout);
        sigstore.sign(&signer, layout, &signed, Fault::None);
        sigstore.cross_check(&signer, layout, &signed);

        assert_eq!(render(&signer, &signed, own(), &root).unwrap(), layout);
        let patterns = json!({"issuerPattern": "https://.*", "subjectPattern": r".*@example\.com"});
        assert_eq!(render(&signer, &signed, patterns, &root).unwrap(), layout);
        for wrong in [
            json!({"issuer": ISSUER, "subject": "me@example.com"}),
            json!({"issuer": ISSUER, "subjectPattern": "ci@example"}),
            json!({"issuer": "https://example.org", "subject": SUBJECT}),
        ] {
            assert_refused(render(&signer, &signed, wrong, &root), &[SUBJECT, ISSUER, "not among the `identities`"]);
        }
        for (part, cause) in [("certificateAuthorities", "certificate chain"), ("tlogs", "log"), ("ctlogs", "SCT")] {
            let mut mixed = root.clone();
            mixed[part] = other[part].clone();
            assert_refused(render(&signer, &signed, own(), &mixed), &["does not hold", cause]);
        }
        assert_refused(signer.render(artifact(&signed), &root.to_string()), &["names no `identities`"]);
    }
    let signed = signer.push(&format!("{}/app", registry.host), "both");
    sigstore.sign_with_config(&signer, true, &signed);
    assert_eq!(render(&signer, &signed, own(), &root).unwrap(), "both");
}

#[test]
fn a_signature_needs_its_own_log_entry_from_the_life_of_a_logged_certificate() {
    let (signer, sigstore) = (Signer::new(), Sigstore::start());
    let registry = Registry::start(&signer.home, false);
    for layout in LAYOUTS {
        let signed = signer.push(&format!("{}/app", registry.host), layout);
        // Each adds a cause to those of the signatures before it.
        let mut known = String::new();
        for (fault, cause) in [
            (Fault::Late, "expired"),
            (Fault::OtherEntry, "match"),
            (Fault::Unlogged, "no signed certificate timestamp"),
        ] {
            assert!(!known.contains(cause), "{known}");
            sigstore.sign(&signer, layout, &signed, fault);
            known = render(&signer, &signed, own(), &sigstore.root()).unwrap_err();
            assert_has(&known, &["does not hold", cause]);
        }
        let mut without_certificate_log = sigstore.root();
        without_certificate_log["ctlogs"] = json!([]);
        assert_eq!(render(&signer, &signed, own(), &without_certificate_log).unwrap(), layout);
    }
}

#[test]
fn a_timestamp_will_do_only_for_a_root_without_a_log() {
    let (signer, sigstore) = (Signer::new(), Sigstore::start());
    let registry = Registry::start(&signer.home, false);
    for layout in LAYOUTS {
        let signed = signer.push(&format!("{}/app", registry.host), layout);
        sigstore.sign_with_timestamp(&signer, layout, &signed);
        let mut root = sigstore.root();
        assert_refused(render(&signer, &signed, own(), &root), &["does not hold", "inclusion proof"]);
        root["tlogs"] = json!([]);
        assert_eq!(render(&signer, &signed, own(), &root).unwrap(), layout);
        root["timestampAuthorities"] = Sigstore::start().root()["timestampAuthorities"].take();
        assert_refused(render(&signer, &signed, own(), &root), &["does not hold", "timestamp"]);
    }
}
