//! The paths under which the API server serves objects. A user's text never changes the meaning of one.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::error::Error;

const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// Where one version of one kind is served.
#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub api_version: String,
    pub plural: String,
    pub namespaced: bool,
    /// Whether discovery has said that it has a status subresource.
    pub has_status: bool,
}

impl Resource {
    pub fn new(api_version: &str, plural: &str, namespaced: bool) -> Self {
        Self { api_version: api_version.to_owned(), plural: plural.to_owned(), namespaced, has_status: false }
    }

    pub fn definitions() -> Self {
        Self::new("apiextensions.k8s.io/v1", "customresourcedefinitions", false)
    }

    pub fn collection(&self, namespace: &str) -> Result<String, Error> {
        let scope = if self.namespaced { format!("/namespaces/{}", segment(namespace)?) } else { String::new() };
        Ok(format!("{}{scope}/{}", version_path(&self.api_version)?, segment(&self.plural)?))
    }

    pub fn path(&self, namespace: &str, name: &str) -> Result<String, Error> {
        Ok(format!("{}/{}", self.collection(namespace)?, segment(name)?))
    }
}

pub(super) fn version_path(api_version: &str) -> Result<String, Error> {
    Ok(match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", segment(group)?, segment(version)?),
        None => format!("/api/{}", segment(api_version)?),
    })
}

/// A user's text as exactly one segment of a path.
pub(super) fn segment(text: &str) -> Result<String, Error> {
    if matches!(text, "" | "." | "..") || text.contains(['/', '%']) {
        return Err(Error::BadName(text.to_owned()));
    }
    Ok(escaped(text))
}

pub fn escaped(text: &str) -> String {
    utf8_percent_encode(text, UNRESERVED).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_its_segment() {
        let roles = Resource::new("rbac.authorization.k8s.io/v1", "roles", true);
        assert_eq!(
            roles.path("shop", "a:b?force=x#y").unwrap(),
            "/apis/rbac.authorization.k8s.io/v1/namespaces/shop/roles/a%3Ab%3Fforce%3Dx%23y"
        );
        for name in ["", "..", "a/status", "%2e%2e"] {
            assert!(roles.path("shop", name).is_err(), "{name}");
            assert!(roles.path(name, "a").is_err(), "{name}");
        }
        assert!(version_path("apps/v1/../../api").is_err());
    }
}
