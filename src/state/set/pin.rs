//! What ties a release to a snapshot.
//!
//! A snapshot holds secrets, so naming one is not enough. The pin carries a seal that only the operator can make, for
//! one release, one target namespace and one cluster, and the release must be exactly what the snapshot says it is.

use super::snapshot::Snapshot;
use crate::api::set::Place;
use crate::api::{Pin, ReleaseName, TemplateRelease};
use crate::apply::Digest;
use crate::state::keys::{Keys, Purpose};

fn seal_of(keys: &Keys, release: &TemplateRelease, set: &str, digest: &str, issued: Option<&str>) -> Digest {
    let name = ReleaseName::of(release);
    let target = release.spec.target_namespace.as_deref().unwrap_or_default();
    let mut parts = vec!["pin", &name.namespace, &name.name, target, set, digest];
    parts.extend(release.spec.cluster.as_ref().map(|cluster| &*cluster.secret_name));
    keys.issue(Purpose::Pin, &parts, issued)
}

pub fn seal(keys: &Keys, release: &TemplateRelease, set: &str, digest: &str) -> Pin {
    let seal = seal_of(keys, release, set, digest, None).to_string();
    Pin { set: set.to_owned(), digest: digest.to_owned(), seal }
}

/// The release's pin, if the operator made it for this release.
pub fn sealed<'a>(keys: &Keys, release: &'a TemplateRelease) -> Option<&'a Pin> {
    let pin = release.spec.pin.as_ref()?;
    keys.is_same(&pin.seal, seal_of(keys, release, &pin.set, &pin.digest, Some(&pin.seal))).then_some(pin)
}

/// Whether the spec is the snapshot's template, apart from what is each release's own. Anyone may ask for `Orphan`.
pub fn is_intact(release: &TemplateRelease, snapshot: &Snapshot) -> bool {
    let mut spec = release.spec.clone();
    let mut template = snapshot.blueprint.template.spec.clone();
    let place = Place::of(release);
    if let Some(cluster) = place.cluster() {
        template.cluster.get_or_insert_default().secret_name = cluster.to_owned();
    }
    if place.namespace().is_some() {
        spec.target_namespace = None;
    }
    spec.pin = None;
    spec.suspend = false;
    if spec.orphans() {
        spec.deletion_policy = template.deletion_policy;
    }
    spec == template
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::set::Blueprint;
    use crate::engine::Key;

    /// A change to it would break every pin at an upgrade. It must never be regenerated.
    #[test]
    fn the_seal_of_the_first_release_holds_and_no_seal_holds_for_another_release() {
        let keys = Keys::new(Key::new("test"));
        let release = |target: &str, pin: &Pin| {
            let mut release = Blueprint::default().release("platform", "base", &Place::Namespace(target.to_owned()));
            release.spec.pin = Some(pin.clone());
            release
        };
        let first = Pin { set: "base".into(), digest: "0a1b".into(), seal: "4cbd61f551ef3465664e57b7".into() };
        let today = seal(&keys, &release("shop", &first), "base", "0a1b");
        assert_ne!(today, first);
        for pin in [first, today] {
            assert!(sealed(&keys, &release("shop", &pin)).is_some());
            assert!(sealed(&keys, &release("other", &pin)).is_none());
            let mut sent_away = release("shop", &pin);
            sent_away.spec.cluster.get_or_insert_default().secret_name = "eu".to_owned();
            assert!(sealed(&keys, &sent_away).is_none());
        }
    }
}
