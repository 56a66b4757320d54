//! The annotations with which a person asks for new values.

use super::live::LiveObjects;
use crate::engine::object::Draft;
use crate::files::Withheld;
use crate::k8s::ObjectId;
use crate::yaml::Result;

/// On a Secret. Whenever its value changes, all keys are generated again; with `.KEY` after its name, that key is.
pub const REGENERATE: &str = "trel.dev/regenerate";

pub fn asked(objects: &[Draft], live: &LiveObjects<'_>) -> Result<Vec<Withheld>> {
    let mut asked = Vec::new();
    for secret in objects.iter().filter(|object| object.id.is_secret()) {
        for (name, token) in secret.root.at(&["metadata", "annotations"]).into_iter().flat_map(|all| all.entries()) {
            let name = name.to_string();
            let key = match name.strip_prefix(REGENERATE).map(|rest| (rest, rest.strip_prefix('.'))) {
                Some(("", _)) => None,
                Some((_, Some(key))) => Some(key.to_owned()),
                _ => continue,
            };
            if live.get(secret)?.is_some_and(|live| live.at(&["metadata", "annotations", &name]) != Some(token)) {
                asked.push(Withheld { key, ..whole(&secret.id) });
            }
        }
    }
    Ok(asked)
}

pub fn whole(secret: &ObjectId) -> Withheld {
    Withheld { namespace: secret.namespace.to_string(), name: secret.name.to_string(), key: None, is_scrambled: false }
}

pub fn id_of(withheld: &Withheld) -> ObjectId {
    ObjectId::new("", "Secret", &withheld.namespace, &withheld.name)
}
