//! What helm is told of the cluster's version and APIs, and what its requests mean. It is pure.
//!
//! Each resource is named after its kind and said to have namespaces, so a request's path holds a lookup's arguments.

use std::collections::{BTreeMap, BTreeSet};

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::files::{Lookup, Target};

pub struct Discovery {
    version: Value,
    /// By group and version.
    kinds: BTreeMap<String, BTreeMap<String, BTreeSet<String>>>,
    /// Without a cluster, these are in every API.
    anywhere: Option<Vec<String>>,
}

#[derive(Debug, PartialEq)]
pub enum Request {
    Document(Value),
    /// A document in the aggregated form, which has a media type of its own.
    Groups(Value),
    Lookup(Lookup),
    Unknown,
}

impl Discovery {
    /// `api_versions` holds each `group/version` and each `group/version/Kind`.
    pub fn new(git_version: &str, api_versions: &[String], target: &Target) -> Self {
        let mut kinds = BTreeMap::<_, BTreeMap<_, BTreeSet<_>>>::new();
        for name in api_versions {
            let (group, version, kind) = match name.splitn(3, '/').collect::<Vec<_>>()[..] {
                [group, version, kind] => (group, version, Some(kind)),
                ["v1", kind] => ("", "v1", Some(kind)),
                [group, version] => (group, version, None),
                _ => ("", &**name, None),
            };
            let of_version = kinds.entry(group.to_owned()).or_default().entry(version.to_owned()).or_default();
            of_version.extend(kind.map(str::to_owned));
        }
        let number = git_version.trim_start_matches('v');
        let mut numbers = number.split('.');
        let major = numbers.next();
        let minor = target.minor_version.as_deref().or(numbers.next());
        let version = json!({"gitVersion": format!("v{number}"), "major": major, "minor": minor});
        Self { version, kinds, anywhere: (!target.is_exact).then(|| target.kinds.clone()) }
    }

    pub fn route(&self, path: &str) -> Request {
        let path = path.split('?').next().unwrap_or_default();
        let parts: Vec<_> = path.split('/').skip(1).map(|part| percent_decode_str(part).decode_utf8_lossy()).collect();
        match parts.iter().map(|part| &**part).collect::<Vec<_>>()[..] {
            ["version"] => Request::Document(self.version.clone()),
            ["api"] => Request::Groups(self.groups(true)),
            ["apis"] => Request::Groups(self.groups(false)),
            ["api", version, ref rest @ ..] => self.in_api("", version, rest),
            ["apis", group, version, ref rest @ ..] => self.in_api(group, version, rest),
            _ => Request::Unknown,
        }
    }

    fn in_api(&self, group: &str, version: &str, rest: &[&str]) -> Request {
        let served = self.kinds.get(group).and_then(|versions| versions.get(version));
        if served.is_none() && self.anywhere.is_none() {
            return Request::Unknown;
        }
        let mut kinds = served.into_iter().flatten().chain(self.anywhere.iter().flatten());
        let api_version = if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") };
        let (namespace, kind, name) = match *rest {
            [] => {
                let resource = |kind| json!({"name": kind, "kind": kind, "namespaced": true, "verbs": ["get", "list"]});
                let resources: Vec<_> = kinds.map(resource).collect();
                let list = json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version, "resources": resources});
                return Request::Document(list);
            }
            ["namespaces", namespace, kind] => (namespace, kind, ""),
            ["namespaces", namespace, kind, name] => (namespace, kind, name),
            [kind] => ("", kind, ""),
            [kind, name] => ("", kind, name),
            _ => return Request::Unknown,
        };
        if !kinds.any(|known| known == kind) {
            return Request::Unknown;
        }
        Request::Lookup(Lookup { api_version, kind: kind.into(), namespace: namespace.into(), name: name.into() })
    }

    fn groups(&self, is_core: bool) -> Value {
        let mut items = Vec::new();
        for (group, by_version) in self.kinds.iter().filter(|(group, _)| group.is_empty() == is_core) {
            let mut versions = Vec::new();
            for (version, kinds) in by_version {
                let resource = |kind| {
                    let response = json!({"group": group, "version": version, "kind": kind});
                    json!({"resource": kind, "responseKind": response, "scope": "Namespaced", "verbs": ["get", "list"]})
                };
                let resources: Vec<_> = kinds.iter().map(resource).collect();
                versions.push(json!({"version": version, "resources": resources, "freshness": "Current"}));
            }
            items.push(json!({"metadata": {"name": group}, "versions": versions}));
        }
        json!({"kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2", "items": items})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_a_lookup_only_of_a_kind_that_is_served() {
        let target = Target { is_exact: true, ..Target::default() };
        let served = ["v1", "v1/Secret", "v1/Namespace", "apps/v1", "apps/v1/Deployment"].map(str::to_owned);
        let discovery = Discovery::new("v1.34.3", &served, &target);
        for (path, expected) in [
            ("/api/v1/namespaces/shop/Secret/db", Some(["v1", "Secret", "shop", "db"])),
            ("/api/v1/namespaces/shop/Secret?timeout=32s", Some(["v1", "Secret", "shop", ""])),
            ("/api/v1/Namespace/a%3Ab", Some(["v1", "Namespace", "", "a:b"])),
            ("/apis/apps/v1/Deployment", Some(["apps/v1", "Deployment", "", ""])),
            ("/apis/apps/v1beta1/Deployment", None),
            ("/api/v1/namespaces/shop/secrets", None),
            ("/api/v1/namespaces/shop/Secret/db/status", None),
        ] {
            let expected = expected.map(|arguments| arguments.map(str::to_owned));
            let lookup =
                |[api_version, kind, namespace, name]: [String; 4]| Lookup { api_version, kind, namespace, name };
            assert_eq!(discovery.route(path), expected.map(lookup).map_or(Request::Unknown, Request::Lookup), "{path}");
        }
    }
}
