//! How kustomize names a type of object.

use smol_str::SmolStr;

use super::fields::Fields;
use crate::k8s;
use crate::yaml::Result;

/// A group, version and kind. As a filter, an empty part matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Gvk {
    pub group: SmolStr,
    pub version: SmolStr,
    pub kind: SmolStr,
}

impl Gvk {
    pub fn new(api_version: &str, kind: &str) -> Self {
        let (group, version) = k8s::split_api_version(api_version);
        Self { group: group.into(), version: version.into(), kind: kind.into() }
    }

    pub fn read(fields: Fields<'_>) -> Result<Self> {
        Ok(Self { group: fields.text("group")?, version: fields.text("version")?, kind: fields.text("kind")? })
    }

    pub fn selects(&self, other: &Self) -> bool {
        [(&self.kind, &other.kind), (&self.group, &other.group), (&self.version, &other.version)]
            .iter()
            .all(|(filter, part)| filter.is_empty() || filter == part)
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.to_string() } else { format!("{}/{}", self.group, self.version) }
    }
}
