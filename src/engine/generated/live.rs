//! The rendered objects as the cluster has them. Each is read once, and only if it is asked for.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::engine::cluster::Cluster;
use crate::engine::object::Draft;
use crate::k8s::ObjectId;
use crate::yaml::{Node, Origin, Result, text};

pub const DATA: &str = "data";
pub const STRING_DATA: &str = "stringData";

pub struct LiveObjects<'a> {
    cluster: &'a dyn Cluster,
    by_id: RefCell<HashMap<ObjectId, Option<Node>>>,
}

impl<'a> LiveObjects<'a> {
    pub fn new(cluster: &'a dyn Cluster) -> Self {
        Self { cluster, by_id: RefCell::default() }
    }

    pub fn get(&self, Draft { id, root }: &Draft) -> Result<Option<Node>> {
        if let Some(known) = self.by_id.borrow().get(id) {
            return Ok(known.clone());
        }
        let json = self.cluster.live(root.str_at(&["apiVersion"]).unwrap_or_default(), id)?.into_json();
        let found = json.map(|json| Node::parse_json(&json, &Origin::default())).transpose()?;
        self.by_id.borrow_mut().insert(id.clone(), found.clone());
        Ok(found)
    }

    /// Whether applying the objects would change a key that a Secret has.
    pub fn has_changed_secret(&self, objects: &[Draft]) -> Result<bool> {
        for secret in objects.iter().filter(|object| object.id.is_secret()) {
            let live = self.get(secret)?.map(|live| secret_values(&live)).unwrap_or_default();
            if secret_values(&secret.root).iter().any(|(key, value)| live.get(key).is_some_and(|live| live != value)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a ConfigMap or a Secret exists with all that is rendered for it.
    pub fn has_same_data(&self, config: &Draft) -> Result<bool> {
        let Some(live) = self.get(config)? else { return Ok(false) };
        if config.id.is_secret() {
            let live = secret_values(&live);
            return Ok(secret_values(&config.root).iter().all(|(key, value)| live.get(key) == Some(value)));
        }
        let entries = |root: &Node, field| root.get(field).filter(|map| !map.is_blank()).cloned();
        Ok(["data", "binaryData"].into_iter().all(|field| entries(&config.root, field) == entries(&live, field)))
    }
}

/// Decoded, by key.
pub fn secret_values(secret: &Node) -> BTreeMap<String, String> {
    let strings = |field| {
        let entries = secret.get(field).into_iter().flat_map(|map| map.entries());
        entries.filter_map(|(key, value)| Some((key.to_string(), value.as_str()?)))
    };
    let decode = |encoded: &str| BASE64_STANDARD.decode(encoded.replace(['\r', '\n'], "")).ok();
    let decoded = strings(DATA).filter_map(|(key, value)| Some((key, text::from_bytes(&decode(value)?).into_owned())));
    decoded.chain(strings(STRING_DATA).map(|(key, value)| (key, value.to_owned()))).collect()
}
