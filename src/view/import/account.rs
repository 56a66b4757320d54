//! As whom a resource's release acts. An import widens no rights that someone has limited.

use std::sync::LazyLock;

use regex::Regex;

use crate::api::ServiceAccountRef;
use crate::convert::Tool;
use crate::k8s::ObjectId;
use crate::view::rights::{Account, RBAC, Roles};
use crate::view::tree::{Branch, Tree};

const FLUX_NAMESPACE: &str = "flux-system";

pub struct Accounts {
    /// The one to which the tree's Flux confines the resources that name none.
    default: Option<String>,
    roles: Roles,
}

impl Accounts {
    pub fn of(tree: &Tree<'_>) -> Self {
        let of_flux = tree.local_objects().map(|(_, object)| object).filter(|object| {
            let is_controller = ["kustomize-controller", "helm-controller"].contains(&&*object.id.name);
            (is_controller && object.id.kind == "Deployment") || Tool::of(&object.id) == Some(Tool::Flux)
        });
        let default = of_flux.into_iter().find_map(|object| default_account(&object.json));
        let mut accounts = Self { default, roles: Roles::default() };
        // A tenant can write a binding for itself, which its rights would never let it apply.
        let is_admin_s = |index: usize| {
            tree.lineage(index).all(|branch| accounts.own(branch).is_none() || branch.id.namespace == FLUX_NAMESPACE)
        };
        let trusted = tree.local_objects().filter(|(index, object)| object.id.group == RBAC && is_admin_s(*index));
        accounts.roles = Roles::among(trusted.map(|(_, object)| object));
        accounts
    }

    /// The ServiceAccount that the branch keeps. `None` if it was applied with its tool's own rights.
    pub fn kept<'a>(&'a self, tree: &'a Tree<'_>, index: usize) -> Option<&'a str> {
        let branch = &tree.branches[index];
        let own = self.own(branch).filter(|_| !branch.is_remote());
        own.or_else(|| self.own(self.tenant_above(tree, index)?))
    }

    /// The one that it impersonated in another cluster.
    pub fn away(&self, branch: &Branch) -> Option<ServiceAccountRef> {
        let name = self.own(branch).filter(|_| Tool::of(&branch.id) == Some(Tool::Flux))?;
        Some(ServiceAccountRef { namespace: branch.id.namespace.to_string(), name: name.to_owned() })
    }

    /// The nearest resource above it that is applied with limited rights.
    pub fn tenant_above<'a>(&self, tree: &'a Tree<'_>, index: usize) -> Option<&'a Branch> {
        let binding = ObjectId::new(RBAC, "ClusterRoleBinding", "", "any");
        tree.lineage(index).skip(1).find(|branch| {
            self.own(branch).is_some_and(|name| {
                let account = Account { namespace: &branch.id.namespace, name };
                // Flux's own accounts get their rights from whatever installs it.
                !self.roles.allow(&account, "create", &binding).unwrap_or(branch.id.namespace == FLUX_NAMESPACE)
            })
        })
    }

    fn own<'a>(&'a self, branch: &'a Branch) -> Option<&'a str> {
        let named = branch.document.str_at(&["spec", "serviceAccountName"]).filter(|name| !name.is_empty());
        named.or(self.default.as_deref().filter(|_| Tool::of(&branch.id) == Some(Tool::Flux)))
    }
}

/// The flag can be in a controller's arguments, or in a patch or the values of what installs it.
fn default_account(json: &str) -> Option<String> {
    static SETTINGS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
        let patterns = [
            r#"--default-service-account(?:=|",")([a-z0-9.-]+)"#,
            r#""(?:tenantDefaultServiceAccount|defaultServiceAccount)":"([a-z0-9.-]+)""#,
            r#""multitenant":true|"multitenancy":\{[^}]*"enabled":true"#,
        ];
        patterns.iter().filter_map(|pattern| Regex::new(pattern).ok()).collect()
    });
    let [flag, name, switch] = &SETTINGS[..] else { return None };
    let first = |pattern: &Regex| Some(pattern.captures(json)?[1].to_owned());
    first(flag).or_else(|| switch.is_match(json).then(|| first(name).unwrap_or_else(|| "default".to_owned())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flux_s_confinement_is_seen_in_each_of_its_forms() {
        for (json, expected) in [
            (r#"{"args":["--default-service-account=tenant"]}"#, Some("tenant")),
            (r#"{"args":["--default-service-account","tenant"]}"#, Some("tenant")),
            (r#"{"patch":"- op: add\n  value: --default-service-account=tenant\n"}"#, Some("tenant")),
            (r#"{"cluster":{"multitenant":true}}"#, Some("default")),
            (r#"{"cluster":{"multitenant":true,"tenantDefaultServiceAccount":"tenant"}}"#, Some("tenant")),
            (r#"{"cluster":{"multitenant":false,"tenantDefaultServiceAccount":"tenant"}}"#, None),
            (r#"{"multitenancy":{"defaultServiceAccount":"tenant","enabled":true}}"#, Some("tenant")),
        ] {
            assert_eq!(default_account(json).as_deref(), expected, "{json}");
        }
    }
}
