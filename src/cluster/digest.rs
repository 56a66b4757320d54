//! Keyed digests in the short form that is stored for every object and shown to users.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::engine::Key;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Digest([u8; 12]);

impl Digest {
    pub fn of(key: &Key, parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut digest = Self::default();
        digest.0.copy_from_slice(&key.digest(parts).as_ref()[..size_of::<Self>()]);
        digest
    }
}

impl AsRef<[u8]> for Digest {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl TryFrom<String> for Digest {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mut digest = Self::default();
        hex::decode_to_slice(text, &mut digest.0).map(|()| digest)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::cluster::{Live, Manifest, ReleaseName, Render, Revision, State};
    use crate::k8s::ObjectId;

    /// With other digests, an upgrade would lose the state, write every object or run hooks again. They must never be
    /// regenerated.
    #[test]
    fn what_is_stored_has_the_digests_that_the_first_release_gave_it() {
        let (key, id) = (Key::new("test"), ObjectId::new("batch", "Job", "shop", "migrate"));
        let job = json!({"apiVersion": "batch/v1", "metadata": {"annotations": {"helm.sh/hook": "pre-install,post-install"}}});
        let manifest = Manifest::new(id.clone(), "a.yaml:1".to_owned(), &job.to_string(), &key).unwrap();
        let render = Render::new(vec![manifest]).unwrap();
        let state = State::default().intending(Revision::default(), &render, &key);
        let fields = json!({"manager": "trel/shop/app", "operation": "Apply", "fieldsV1": {"f:data": {"f:a": {}}}});
        let live = Live::try_from(json!({"metadata": {"managedFields": [fields]}})).unwrap();
        let stored = json!({
            "object": render.manifests[0].digest,
            "render": render.digest(&key),
            "runs": [state.inventory[&id].wanted, state.inventory[&id].post_run],
            "owners": live.fingerprint(),
            "name": ReleaseName::new("shop", "app").hash(),
        });
        let first = json!({
            "object": "5a18c5fc1794a709180b7cae",
            "render": "42852dbc7a50651d44eba64b",
            "runs": ["007d9765c9d526c7f4e26a98", "fec6f1f13fc44699306c6d39"],
            "owners": 10048857770376088488_u64,
            "name": "87bf3caf70ce3a93d7e9cec11d317c17",
        });
        assert_eq!(stored, first);
    }
}
