//! Follows an ExternalArtifact back through its ArtifactGenerator, to the source that its files were copied from.

use super::source::{GENERATOR_GROUP, SOURCE_GROUP, inside};
use crate::convert::Tree;
use crate::files;
use crate::k8s::ObjectId;
use crate::yaml::Node;

/// A folder of a source that holds what a folder of the artifact does.
#[derive(Debug, PartialEq)]
pub struct Copied {
    pub source: ObjectId,
    pub path: String,
    /// Patterns for what the source has there and the artifact lacks.
    pub hidden: Vec<String>,
}

/// One file or folder, and where it lands.
struct Operation {
    alias: String,
    from: String,
    to: String,
    excluded: Vec<String>,
}

/// `None` unless the generator is known, and keeps files of one source in their places relative to each other.
pub fn trace(artifact: &ObjectId, path: &str, tree: &dyn Tree) -> Option<Copied> {
    // Asking for it by name tells a walk to wait for its generator.
    tree.find(artifact);
    tree.all(GENERATOR_GROUP, "ArtifactGenerator").iter().find_map(|generator| {
        let namespace = generator.str_at(&["metadata", "namespace"]).unwrap_or(&artifact.namespace);
        let items = |field| generator.at(&["spec", field]).map_or(&[][..], |list| list.items());
        let own = items("artifacts").iter().find(|own| own.str_at(&["name"]) == Some(&artifact.name));
        let own = own.filter(|_| artifact.namespace.is_empty() || namespace == artifact.namespace)?;
        let operations = own.get("copy")?.items().iter().map(Operation::read).collect::<Option<Vec<_>>>()?;
        let (path, hidden) = in_source(&operations, path)?;
        let source = items("sources").iter().find(|it| it.str_at(&["alias"]) == Some(&operations[0].alias))?;
        let namespace = source.str_at(&["namespace"]).unwrap_or(namespace);
        let source = ObjectId::new(SOURCE_GROUP, source.str_at(&["kind"])?, namespace, source.str_at(&["name"])?);
        Some(Copied { source, path, hidden })
    })
}

impl Operation {
    /// As with `cp -r`, a folder lands inside its destination, and `folder/**` is its content.
    fn read(copy: &Node) -> Option<Self> {
        if copy.str_at(&["strategy"]).is_some_and(|strategy| strategy != "Overwrite") {
            return None;
        }
        let (alias, from) = copy.str_at(&["from"])?.strip_prefix('@')?.split_once('/')?;
        let to = copy.str_at(&["to"])?.strip_prefix("@artifact")?;
        let content_of = from.strip_suffix("**").filter(|folder| folder.is_empty() || folder.ends_with('/'));
        let is_renamed = !to.ends_with('/') && !from.ends_with('/') && files::name(from).contains('.');
        let from = inside(content_of.unwrap_or(from));
        if from.contains(['*', '?', '[', '{']) {
            return None;
        }
        let to =
            if content_of.is_some() || is_renamed { to.to_owned() } else { format!("{to}/{}", files::name(&from)) };
        let excluded = copy.get("exclude").map_or(&[][..], |list| list.items()).iter().map(|it| it.to_string());
        Some(Self { alias: alias.to_owned(), from, to: inside(&to), excluded: excluded.collect() })
    }
}

/// The source's folder for the artifact's `path`, and the patterns that hide what was not copied.
fn in_source(operations: &[Operation], path: &str) -> Option<(String, Vec<String>)> {
    let near = operations.iter().find(|it| files::is_within(path, &it.to) || files::is_within(&it.to, path))?;
    let folder = files::join(&near.from, &files::relative(path, &near.to));
    let keeps_place =
        |it: &Operation| it.alias == near.alias && it.from == files::join(&folder, &files::relative(&it.to, path));
    if !files::is_within(&folder, ".") || !operations.iter().all(keeps_place) {
        return None;
    }
    let anchored = |path: &str| files::join("/", path);
    let mut hidden = Vec::new();
    if !operations.iter().any(|it| files::is_within(&folder, &it.from)) {
        // A pattern can bring a file back only if each folder above it is back too.
        let mut steps = Vec::new();
        for operation in operations.iter().filter(|it| files::is_within(&it.from, &folder)) {
            let mut above = folder.clone();
            for part in files::relative(&operation.from, &folder).split('/') {
                let below = files::join(&above, part);
                steps.push((above.matches('/').count(), above != ".", false, anchored(&format!("{above}/*"))));
                steps.push((above.matches('/').count(), above != ".", true, format!("!{}", anchored(&below))));
                above = below;
            }
        }
        steps.sort();
        steps.dedup();
        hidden.extend(steps.into_iter().map(|(.., pattern)| pattern));
    }
    for operation in operations {
        let below = |pattern: &String| {
            let is_placed = pattern.starts_with("**/") || pattern.starts_with(&format!("{}/", operation.from));
            let pattern = pattern.strip_prefix(&format!("{}/", operation.from)).unwrap_or(pattern);
            let any_depth = if is_placed || pattern.contains('/') { "" } else { "**/" };
            anchored(&format!("{}/{any_depth}{pattern}", operation.from))
        };
        hidden.extend(operation.excluded.iter().map(below));
    }
    Some((folder, hidden))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::yaml::Origin;

    fn traced(copies: &[(&str, &str)], path: &str) -> Option<String> {
        let read = |(from, to): &(&str, &str)| {
            Operation::read(&Node::from_json(&json!({"from": from, "to": to}), &Origin::default()))
        };
        let (folder, hidden) = in_source(&copies.iter().map(read).collect::<Option<Vec<_>>>()?, path)?;
        Some([vec![folder], hidden].concat().join(" "))
    }

    #[test]
    fn an_artifact_s_folder_is_found_in_its_source() {
        let two = [("@r/apps/base/**", "@artifact/base/"), ("@r/apps/prod/**", "@artifact/prod/")];
        assert_eq!(traced(&two, "prod").unwrap(), "apps/prod");
        assert_eq!(traced(&two, ".").unwrap(), "apps /apps/* !/apps/base !/apps/prod");
        assert_eq!(traced(&[("@r/**", "@artifact/")], "a/b").unwrap(), "a/b");
        assert_eq!(traced(&[("@r/a/web/", "@artifact/x/")], "x").unwrap(), "a /a/* !/a/web");
        assert_eq!(
            traced(&[("@r/a/b/c.yaml", "@artifact/a/b/")], ".").unwrap(),
            ". /* !/a /a/* !/a/b /a/b/* !/a/b/c.yaml"
        );
    }

    #[test]
    fn files_that_are_moved_apart_renamed_or_picked_by_a_pattern_have_no_such_folder() {
        for copies in [
            &[("@r/a/**", "@artifact/"), ("@other/a/b/**", "@artifact/b/")][..],
            &[("@r/a/**", "@artifact/"), ("@r/shared/**", "@artifact/base/")],
            &[("@r/a/prod.yaml", "@artifact/values.yaml")],
            &[("@r/a/*.yaml", "@artifact/")],
        ] {
            assert_eq!(traced(copies, "."), None, "{copies:?}");
        }
    }
}
