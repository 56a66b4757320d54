//! The parts of a release's spec that steer the pipeline. Their doc comments are what `kubectl explain` prints.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::yaml::{self, Node, Origin, Result, SourceFile};

/// What a policy's `builtin` may be.
pub(super) const BUILTIN_POLICIES: [&str; 6] = [
    "resources-set",
    "cpu-limit-at-least-request",
    "memory-limit-equals-request",
    "allowed-registries",
    "no-privileged",
    "pinned-image-tag",
];

/// Declares a part of the resource, with the schema that only the operator needs.
macro_rules! resource_part {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[cfg_attr(feature = "cli", derive(schemars::JsonSchema))]
        $item
    )*};
}

resource_part! {
    /// Overlays, references, checksums and policies.
    pub struct Pipeline {
        /// Changes to the objects of all sources, applied in order.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[cfg_attr(feature = "cli", schemars(length(max = 128)))]
        pub overlays: Vec<Overlay>,

        /// How references between objects are treated.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub references: Option<References>,

        /// Which workloads restart when the config that they read changes.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub checksums: Option<Checksums>,

        /// Rules that every object must pass before anything is applied.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[cfg_attr(feature = "cli", schemars(length(max = 128)))]
        pub policies: Vec<Policy>,

        /// Whether Argo CD's hook and sync-wave annotations count. By default they get a warning.
        #[serde(default, rename = "argoHooks", skip_serializing_if = "std::ops::Not::not")]
        pub argo_hooks: bool,

        /// Replaces ${NAME} and its forms in `spec.values`, before they are merged with any others.
        #[serde(default, rename = "substituteValues", skip_serializing_if = "Option::is_none")]
        pub substitute_values: Option<Substitute>,

        /// Creates the target namespace if it is missing. It is never changed or deleted.
        #[serde(default, rename = "createNamespace", skip_serializing_if = "std::ops::Not::not")]
        pub create_namespace: bool,
    }

    /// One change to the rendered objects, in one dialect.
    #[cfg_attr(feature = "cli", schemars(extend("x-kubernetes-validations" = [{
        "rule": "[has(self.ytt), has(self.snipper), has(self.kustomize), has(self.starlark), has(self.file), \
            has(self.substitute), has(self.remove) && self.remove].exists_one(set, set)",
        "message": "set exactly one of ytt, snipper, kustomize, starlark, file, substitute and remove",
    }, {
        "rule": "!has(self.remove) || !self.remove || has(self.target)",
        "message": "remove needs a target",
    }])))]
    pub struct Overlay {
        /// What errors call this overlay.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[cfg_attr(feature = "cli", schemars(length(min = 1, max = 63)))]
        pub name: Option<String>,

        /// A ytt template. Its overlay documents change the objects, and its other documents are added.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub ytt: Option<String>,

        /// A Snipper transformer: a map from selectors to values.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub snipper: Option<String>,

        /// The transformer and generator fields of a kustomization.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub kustomize: Option<AnyMap>,

        /// Starlark that defines transform(objects, values), which takes a list of dicts and returns one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub starlark: Option<String>,

        /// Takes the overlay from a file of a source.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub file: Option<FileRef>,

        /// Replaces ${NAME} and its forms in the objects, as Flux's postBuild does.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub substitute: Option<Substitute>,

        /// Drops the objects that `target` matches.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub remove: bool,

        /// Shows the overlay only these objects. Without it, it sees all.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub target: Option<Target>,

        /// Skips the overlay unless this Starlark expression of `values` is true, such as: values.env == "prod"
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub when: Option<String>,

        /// Lets the overlay match nothing, which is otherwise an error.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub optional: Option<bool>,
    }

    /// The variables of a substitution. Without any, nothing is replaced.
    pub struct Substitute {
        /// ConfigMaps and Secrets whose keys are variables. A later one wins. A change takes effect at once.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[cfg_attr(feature = "cli", schemars(length(max = 64)))]
        pub from: Vec<VariablesFrom>,

        /// Variables by name. They win over those of `from`.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        pub values: BTreeMap<String, String>,
    }

    /// A ConfigMap or Secret whose keys are variables.
    #[serde(rename_all = "camelCase")]
    #[cfg_attr(feature = "cli", schemars(extend("x-kubernetes-validations" = [{
        "rule": "has(self.configMap) != has(self.secret)",
        "message": "set exactly one of configMap and secret",
    }])))]
    pub struct VariablesFrom {
        /// Reads a ConfigMap.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub config_map: Option<ObjectRef>,

        /// Reads a Secret. Its values are hidden in errors, warnings and plans.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub secret: Option<ObjectRef>,

        /// Skips the entry while its object is missing.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub optional: bool,
    }

    /// A ConfigMap or Secret.
    pub struct ObjectRef {
        /// The object's name.
        #[cfg_attr(feature = "cli", schemars(length(max = 253), regex(pattern = crate::k8s::DNS_SUBDOMAIN)))]
        pub name: String,

        /// Its namespace, where the release's ServiceAccount must be allowed to read it. Defaults to the release's own.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[cfg_attr(feature = "cli", schemars(length(max = 63), regex(pattern = crate::k8s::DNS_LABEL)))]
        pub namespace: Option<String>,
    }

    /// A file of one of the release's sources.
    pub struct FileRef {
        /// The source's name.
        pub source: String,

        /// The path from the source's root.
        pub path: String,

        /// The file's language. Defaults to Starlark for a .star file, Kustomize for a kustomization file, and
        /// Ytt otherwise.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub dialect: Option<Dialect>,
    }

    #[derive(Copy)]
    pub enum Dialect {
        #[default]
        Ytt,
        Snipper,
        Kustomize,
        Starlark,
    }

    /// The objects that match every field that is set.
    #[serde(rename_all = "camelCase")]
    pub struct Target {
        /// The API group, which is "" for the core group.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub group: Option<String>,

        /// The kind.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub kind: Option<String>,

        /// The name, as the overlays before this one left it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub name: Option<String>,

        /// The namespace. An object that names none is in the target namespace.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub namespace: Option<String>,

        /// A selector as kubectl takes it, such as "app=web,tier in (a, b)".
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub label_selector: Option<String>,
    }

    /// How references between objects are treated.
    pub struct References {
        /// Whether references and selectors are updated when their target is renamed, moved or relabelled.
        /// Defaults to true.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub follow: Option<bool>,

        /// What a reference to something that is neither in the release nor in the cluster does. Defaults to Warn.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub dangling: Option<Dangling>,

        /// The references of custom resources that trel does not know.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[cfg_attr(feature = "cli", schemars(length(max = 256)))]
        pub rules: Vec<ReferenceRule>,
    }

    #[derive(Copy)]
    pub enum Dangling {
        #[default]
        Warn,
        Fail,
    }

    /// A field of one kind that names an object of another.
    pub struct ReferenceRule {
        /// The field that holds the reference.
        pub from: KindPath,

        /// The kind that it names.
        pub to: GroupKind,
    }

    /// A field of every object of a kind.
    pub struct KindPath {
        /// The API group. Defaults to the core group.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        pub group: String,

        /// The kind.
        pub kind: String,

        /// The path, such as "spec.targets[].secret".
        pub path: String,
    }

    /// A kind of object.
    pub struct GroupKind {
        /// The API group. Without it, a kind of this name in any group.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub group: Option<String>,

        /// The kind.
        pub kind: String,
    }

    /// Which workloads restart when the config that they read changes.
    pub struct Checksums {
        /// Whether workloads get the annotation trel.dev/config-checksum. Defaults to true.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub enabled: Option<bool>,

        /// Whether ConfigMaps and Secrets outside the release count too, and are watched. Defaults to true.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub external: Option<bool>,

        /// Custom kinds that hold a pod template, and its path, such as "spec.template". Their references are
        /// followed and policies check them too.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[cfg_attr(feature = "cli", schemars(length(max = 64)))]
        pub workloads: Vec<KindPath>,
    }

    /// A rule that every object must pass.
    #[cfg_attr(feature = "cli", schemars(extend("x-kubernetes-validations" = [{
        "rule": "[has(self.builtin), has(self.starlark), has(self.file)].exists_one(set, set)",
        "message": "set exactly one of builtin, starlark and file",
    }])))]
    pub struct Policy {
        /// What violations call this policy.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[cfg_attr(feature = "cli", schemars(length(min = 1, max = 63)))]
        pub name: Option<String>,

        /// One of trel's own policies.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[cfg_attr(feature = "cli", schemars(extend("enum" = BUILTIN_POLICIES)))]
        pub builtin: Option<String>,

        /// Starlark that defines check(object), which returns a list of violations. Each is a message, or a dict
        /// with "message" and "path".
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub starlark: Option<String>,

        /// Takes the Starlark from a file of a source.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub file: Option<PolicyFile>,

        /// The policy's settings. allowed-registries takes `registries`; Starlark reads them as data.values.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub with: Option<AnyMap>,

        /// Whether a violation stops the release. Defaults to Deny.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub action: Option<Action>,
    }

    /// A Starlark file of one of the release's sources.
    pub struct PolicyFile {
        /// The source's name.
        pub source: String,

        /// The path from the source's root.
        pub path: String,
    }

    #[derive(Copy)]
    pub enum Action {
        #[default]
        Deny,
        Warn,
    }
}

impl Pipeline {
    /// Each entry of a substitution's `from`, with the index of its overlay. Those of `substituteValues` have none.
    pub fn variables_from(&self) -> Vec<(Option<usize>, &VariablesFrom)> {
        let mut all: Vec<_> = self.substitute_values.iter().flat_map(|it| &it.from).map(|from| (None, from)).collect();
        for (index, overlay) in self.overlays.iter().enumerate() {
            all.extend(overlay.substitute.iter().flat_map(|it| &it.from).map(|from| (Some(index), from)));
        }
        all
    }
}

/// A map of any shape.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct AnyMap(pub serde_json::Map<String, serde_json::Value>);

#[cfg(feature = "cli")]
impl schemars::JsonSchema for AnyMap {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "AnyMap".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

impl AnyMap {
    /// As YAML with sorted keys. The API server sorts them, and a release must render the same from a file.
    pub fn to_yaml(&self) -> String {
        let mut json = serde_json::Value::Object(self.0.clone());
        json.sort_all_objects();
        yaml::write_documents([&*Node::from_json(&json, &Origin::default())])
    }

    pub(super) fn to_node(&self, name: &str, step: &str) -> Result<Node> {
        yaml::read_one(&SourceFile::new(name, self.to_yaml()).in_step(step).into())
    }
}

/// The worker's encoding cannot carry optional fields or maps of any shape, so these types cross it as JSON text.
pub(super) mod as_json {
    use serde::de::{DeserializeOwned, Error as _};
    use serde::ser::Error as _;
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(value: &impl Serialize, serializer: S) -> Result<S::Ok, S::Error> {
        let mut json = serde_json::to_value(value).map_err(S::Error::custom)?;
        json.sort_all_objects();
        json.to_string().serialize(serializer)
    }

    pub fn deserialize<'de, T: DeserializeOwned, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
        serde_json::from_str(&String::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
