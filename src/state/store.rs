//! Stored state, in Secrets in the operator's namespace.
//!
//! Each release has one head Secret, which is replaced under a resourceVersion precondition, and further Secrets
//! for its renders. Those are written first, so the head never names one that is not there. Content is gzipped JSON.

use std::collections::{BTreeSet, HashSet};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use http::Method;
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::keys::{Keys, Purpose, random_bytes};
use super::packed::{Blob, PART_SIZE, Packed};
use super::release::State;
use crate::api::ReleaseName;
use crate::apply::Digest;
use crate::connection::{Error, Live, Resource, Scoped, escaped};
use crate::engine::Key;

const FORMAT: u32 = 1;
/// The same, for the head of a release or a set whose objects are in another cluster. A version of trel that would take them
/// to be in its own leaves it alone.
pub(super) const FORMAT_WITH_CLUSTER: u32 = 2;
pub(super) const FORMAT_ANNOTATION: &str = "trel.dev/format";
pub(super) const OWNER_ANNOTATION: &str = "trel.dev/release";
pub(super) const RELEASE_LABEL: &str = "trel.dev/state-of";
const UID_LABEL: &str = "trel.dev/release-uid";
const KEY_SECRET: &str = "trel-key";

pub enum Loaded {
    Found(Box<State>, Option<Packed>),
    Absent,
    Damaged,
    /// A later version of trel wrote it, in this format. It must be left as it is.
    TooNew(u32),
}

/// What a head Secret holds.
pub trait Head: Serialize + DeserializeOwned {
    /// The further content that it names.
    fn blobs(&self) -> impl Iterator<Item = &Blob>;

    fn names_other_clusters(&self) -> bool;
}

impl Head for State {
    fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.revisions.iter().map(|revision| &revision.render)
    }

    fn names_other_clusters(&self) -> bool {
        self.cluster.is_some()
    }
}

/// The stored state of one release or set.
pub struct Store {
    client: Scoped,
    key: Key,
    release: ReleaseName,
    release_uid: String,
    /// The head's resourceVersion, if there is a head.
    version: Option<String>,
    /// Where the state is, if it is too large for the head.
    overflow: Option<Blob>,
}

pub(super) fn secrets() -> Resource {
    Resource::new("v1", "secrets", true)
}

fn bytes(secret: &Live, key: &str) -> Option<Vec<u8>> {
    BASE64.decode(secret.value["data"][key].as_str()?).ok()
}

/// The operator's key, made on first use. It has a Secret of its own, so losing a release's state restarts nothing.
pub async fn load_key(client: &Scoped) -> Result<Keys, String> {
    let namespace = client.default_namespace();
    let failed = |error: Error| format!("cannot get the Secret {namespace}/{KEY_SECRET}: {error}");
    loop {
        if let Some(secret) =
            client.get_at(&secrets().path(namespace, KEY_SECRET).map_err(failed)?).await.map_err(failed)?
        {
            let key = bytes(&secret, "key").filter(|key| key.len() >= 16);
            return key
                .map(|key| Keys::new(Key::new(key)))
                .ok_or(format!("the Secret {namespace}/{KEY_SECRET} needs a `key` of 16 bytes or more"));
        }
        let secret = json!({
            "metadata": {"name": KEY_SECRET, "annotations": {FORMAT_ANNOTATION: FORMAT.to_string()}},
            "type": "trel.dev/key",
            "immutable": true,
            "data": {"key": BASE64.encode(random_bytes::<32>())},
        });
        match client.create::<IgnoredAny>(&secrets(), namespace, &secret).await {
            Err(error) if !error.is_conflict() => return Err(failed(error)),
            _ => {}
        }
    }
}

impl Store {
    pub fn new(client: Scoped, keys: &Keys, release: ReleaseName, release_uid: String) -> Self {
        Self { client, key: keys.of(Purpose::Blob), release, release_uid, version: None, overflow: None }
    }

    fn head(&self) -> String {
        format!("trel-{}", self.release.hash())
    }

    fn path(&self, name: &str) -> Result<String, Error> {
        secrets().path(self.client.default_namespace(), name)
    }

    fn selection(&self, label: &str, value: &str) -> Result<String, Error> {
        let selector = escaped(&format!("{label}={value}"));
        Ok(format!("{}?labelSelector={selector}", secrets().collection(self.client.default_namespace())?))
    }

    fn secret(&self, name: &str, key: &str, content: &[u8]) -> Value {
        json!({
            "metadata": {
                "name": name,
                "labels": {RELEASE_LABEL: self.release.hash(), UID_LABEL: self.release_uid},
                "annotations": {FORMAT_ANNOTATION: FORMAT.to_string(), OWNER_ANNOTATION: self.release.to_string()},
            },
            "type": "trel.dev/state",
            "data": {key: BASE64.encode(content)},
        })
    }

    /// Reads the state and its current render. A failed read is an error, never an absence.
    pub async fn load(&mut self) -> Result<Loaded, Error> {
        let mut state = match self.load_head::<State>().await? {
            Ok(state) => Box::new(state),
            Err(why_not) => return Ok(why_not),
        };
        state.revisions.shrink_to_fit();
        let Some(current) = state.current() else { return Ok(Loaded::Found(state, None)) };
        let render = self.get(&current.render).await?.filter(|packed| packed.unpack::<IgnoredAny>().is_some());
        Ok(render.map_or(Loaded::Damaged, |render| Loaded::Found(state, Some(render))))
    }

    /// Reads the head alone. The inner error says why there is none to use.
    pub async fn load_head<T: Head>(&mut self) -> Result<Result<T, Loaded>, Error> {
        let head: Option<Live> = self.client.get_at(&self.path(&self.head())?).await?;
        self.version = head.as_ref().map(|head| head.version().to_owned());
        let Some(head) = head else { return Ok(Err(Loaded::Absent)) };
        match head.annotation(FORMAT_ANNOTATION).and_then(|format| format.parse().ok()) {
            Some(FORMAT | FORMAT_WITH_CLUSTER) => {}
            Some(format) if format > FORMAT_WITH_CLUSTER => return Ok(Err(Loaded::TooNew(format))),
            _ => return Ok(Err(Loaded::Damaged)),
        }
        self.overflow = bytes(&head, "overflow").and_then(|json| serde_json::from_slice(&json).ok());
        let packed = match &self.overflow {
            Some(blob) => self.get(blob).await?,
            None => bytes(&head, "state").map(Packed),
        };
        Ok(packed.and_then(|packed| packed.unpack()).ok_or(Loaded::Damaged))
    }

    /// Fails with a conflict if someone else has written the state since it was loaded.
    pub async fn save(&mut self, state: &impl Head) -> Result<(), Error> {
        let packed = Packed::new(state);
        let overflow = if packed.0.len() > PART_SIZE { Some(self.put(&packed).await?) } else { None };
        let mut head = match &overflow {
            Some(blob) => self.secret(&self.head(), "overflow", json!(blob).to_string().as_bytes()),
            None => self.secret(&self.head(), "state", &packed.0),
        };
        if state.names_other_clusters() {
            head["metadata"]["annotations"][FORMAT_ANNOTATION] = FORMAT_WITH_CLUSTER.to_string().into();
        }
        let written: Result<Live, Error> = match &self.version {
            Some(version) => {
                head["metadata"]["resourceVersion"] = version.as_str().into();
                self.client.send_json(Method::PUT, &self.path(&self.head())?, &head).await
            }
            None => self.client.create(&secrets(), self.client.default_namespace(), &head).await,
        };
        if written.as_ref().is_err_and(Error::is_absent) {
            self.version = None;
        }
        self.version = Some(written?.version().to_owned());
        if std::mem::replace(&mut self.overflow, overflow).is_some() {
            // The state is saved, and the next sweep gets what this one misses.
            let _ = self.sweep(state).await;
        }
        Ok(())
    }

    /// Where `put` stores this content. Equal content has the same place.
    pub fn place(&self, packed: &Packed) -> Blob {
        let digest = Digest::of(&self.key, [self.release_uid.as_bytes(), &packed.0]);
        Blob { name: format!("{}-{digest}", self.head()), parts: packed.0.len().div_ceil(PART_SIZE) }
    }

    pub async fn put(&self, packed: &Packed) -> Result<Blob, Error> {
        let blob = self.place(packed);
        self.put_at(&blob, packed).await.map(|()| blob)
    }

    /// Stores content again where the state says that it is.
    pub async fn put_at(&self, blob: &Blob, packed: &Packed) -> Result<(), Error> {
        let namespace = self.client.default_namespace();
        for (name, part) in blob.secrets().zip(packed.0.chunks(PART_SIZE)) {
            let secret = self.secret(&name, "part", part);
            // What is there under this name should be the same, but may be the very thing that was damaged.
            match self.client.create::<IgnoredAny>(&secrets(), namespace, &secret).await {
                Err(error) if error.is_conflict() => {
                    self.client.send_json(Method::PUT, &self.path(&name)?, &secret).await?
                }
                other => other?,
            };
        }
        Ok(())
    }

    /// `None` if a part is missing.
    pub async fn get(&self, blob: &Blob) -> Result<Option<Packed>, Error> {
        let mut content = Vec::new();
        for name in blob.secrets() {
            let secret: Option<Live> = self.client.get_at(&self.path(&name)?).await?;
            let Some(part) = secret.and_then(|secret| bytes(&secret, "part")) else { return Ok(None) };
            content.extend(part);
        }
        content.shrink_to_fit();
        Ok(Some(Packed(content)))
    }

    /// Deletes the Secrets that the saved state does not name.
    pub async fn sweep(&self, state: &impl Head) -> Result<(), Error> {
        let needed: HashSet<_> =
            state.blobs().chain(&self.overflow).flat_map(Blob::secrets).chain([self.head()]).collect();
        let found = self.client.list_metadata(&self.selection(RELEASE_LABEL, &self.release.hash())?).await?;
        let mut names: Vec<_> = found.into_iter().filter_map(|secret| secret.name).collect();
        names.retain(|name| !needed.contains(name));
        self.delete(names).await
    }

    /// Deletes the content that the `old` state names and the `saved` one does not.
    ///
    /// To select by label, the API server goes through the Secrets of all releases, so the usual cases go by name.
    pub async fn trim(&self, old: &impl Head, saved: &impl Head) -> Result<(), Error> {
        let needed: HashSet<_> = saved.blobs().flat_map(Blob::secrets).collect();
        let mut names: BTreeSet<_> = old.blobs().flat_map(Blob::secrets).collect();
        names.retain(|name| !needed.contains(name));
        self.delete(names).await
    }

    /// Deletes the head, and all that this state names.
    pub async fn remove(&mut self, state: &impl Head) -> Result<(), Error> {
        if self.version.is_some() {
            self.delete([self.head()]).await?;
            self.version = None;
        }
        self.delete(state.blobs().chain(&self.overflow).flat_map(Blob::secrets).collect::<BTreeSet<_>>()).await
    }

    async fn delete(&self, names: impl IntoIterator<Item = String>) -> Result<(), Error> {
        for name in names {
            match self.client.send_json::<IgnoredAny>(Method::DELETE, &self.path(&name)?, &json!({})).await {
                Err(error) if !error.is_absent() => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// Deletes all that is stored for this release, but not for a later one of the same name.
    pub async fn erase(&self) -> Result<(), Error> {
        let selection = self.selection(UID_LABEL, &self.release_uid)?;
        self.client.send_json::<IgnoredAny>(Method::DELETE, &selection, &json!({})).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::Occasion;
    use crate::state::{Outcome, Role};

    /// These files are what the first release wrote. They must stay readable, and must never be regenerated.
    const STATE_1: &str = include_str!("fixtures/state-1.json");
    const RENDER_1: &str = include_str!("fixtures/render-1.json");

    fn packed(json: &str) -> Packed {
        Packed::new(&json.parse::<Value>().unwrap())
    }

    /// The same goes for what format 2 adds.
    #[test]
    fn only_a_state_with_another_cluster_has_format_2() {
        let mut stored: Value = STATE_1.parse().unwrap();
        assert!(!Packed::new(&stored).unpack::<State>().unwrap().names_other_clusters());
        stored["cluster"] = include_str!("fixtures/cluster-2.json").parse().unwrap();
        let state: State = Packed::new(&stored).unpack().unwrap();
        assert!(state.names_other_clusters());
        assert_eq!(json!(state)["cluster"], stored["cluster"]);
    }

    #[test]
    fn format_1_is_read_and_written_back_unchanged() {
        let state: State = packed(STATE_1).unpack().unwrap();
        let current = state.current().unwrap();
        assert_eq!((current.number, current.occasion, &current.outcome), (2, Occasion::Upgrade, &Outcome::Pending));
        assert_eq!(
            state.with_role(Role::Stale).map(|(id, _)| id.to_string()).collect::<Vec<_>>(),
            ["ConfigMap shop/old"]
        );
        assert_eq!(json!(state), STATE_1.parse::<Value>().unwrap());

        let render = packed(RENDER_1).render().unwrap();
        assert_eq!(render.manifests[0].value()["data"]["greeting"], "hello");
        assert_eq!(json!(render), RENDER_1.parse::<Value>().unwrap());
    }

    #[test]
    fn damage_anywhere_is_noticed() {
        let Packed(good) = packed(STATE_1);
        let mut flipped = good.clone();
        flipped[good.len() / 2] ^= 1;
        for bytes in [flipped, good[..good.len() - 1].to_vec(), Vec::new(), packed("{}").0] {
            assert!(Packed(bytes).unpack::<State>().is_none());
        }
    }
}
