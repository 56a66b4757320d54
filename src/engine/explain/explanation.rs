//! Follows the fields of one object through the versions that the trace has of it.

use serde::{Deserialize, Serialize};

use super::position::Position;
use super::values;
use crate::engine::checksum::CHECKSUM;
use crate::engine::object::Draft;
use crate::k8s::{COPY_ANNOTATIONS, ObjectId};
use crate::yaml::trace::{Trace, Version};
use crate::yaml::{Diagnostic, Identity, Json, Node, Origin, Path, Result, Segment, Value};

const MASKED: &str = "(secret)";
const MAX_QUOTE_BYTES: usize = 400;

/// An object as a person names it, and one of its fields.
#[derive(Clone, Serialize, Deserialize)]
pub struct Subject {
    /// In any case, and perhaps with `.group`.
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub path: Option<String>,
}

/// It holds no secret.
#[derive(Serialize, Deserialize)]
pub struct Explanation {
    pub object: ObjectId,
    pub fields: Vec<Field>,
}

#[derive(Serialize, Deserialize)]
pub struct Field {
    pub path: String,
    /// As JSON. `None` if a step removed it.
    pub value: Option<String>,
    /// Oldest first.
    pub steps: Vec<Edit>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Edit {
    /// The source, overlay or pass, and what it did.
    pub step: String,
    pub place: Option<String>,
    /// The text of that line.
    pub line: Option<String>,
    pub before: Option<String>,
    pub after: Option<String>,
    pub values: Vec<values::Use>,
}

pub fn read_trace(
    trace: &Trace,
    objects: &[(Identity, Draft)],
    subject: &Subject,
    mask: &dyn Fn(&str) -> String,
) -> Result<Explanation> {
    let (identity, Draft { id, .. }) = subject.find(objects)?;
    let versions = trace.versions.get(identity).map_or(&[][..], Vec::as_slice);
    let pattern = subject.path.as_deref().map(str::parse::<Path>).transpose()?.unwrap_or_default();
    // A field that a step removed is found in an earlier version.
    let mut found = (0..versions.len()).rev().map(|last| (last, Position::leaves(&versions[last].root, &pattern)));
    let (last, leaves) = found.find(|(_, leaves)| !leaves.is_empty()).ok_or_else(|| {
        let root = versions.last().map(|version| version.root.clone()).unwrap_or_default();
        no_field(id, &root, &pattern)
    })?;
    let fields = leaves.into_iter().map(|position| {
        let path = position.path(&versions[last].root);
        let steps = History { trace, versions, mask, id, hidden_as: hidden_as(id, &path) }.of(last, position);
        Field { path: path.to_string(), value: steps.last().and_then(|last| last.after.clone()), steps }
    });
    Ok(Explanation { object: id.clone(), fields: fields.collect() })
}

/// What stands for the value of a field that is never shown.
fn hidden_as(id: &ObjectId, path: &Path) -> Option<&'static str> {
    match &path.0[..] {
        // With the offline key, anyone could test a guess at a password against it.
        [.., Segment::Key(key)] if key == CHECKSUM => Some("(checksum)"),
        [.., Segment::Key(key)] if id.is_secret() && COPY_ANNOTATIONS.contains(&key.as_str()) => Some(MASKED),
        [Segment::Key(key), ..] if id.is_secret() && (key == "data" || key == "stringData") => Some(MASKED),
        _ => None,
    }
}

fn no_field(id: &ObjectId, root: &Node, pattern: &Path) -> Diagnostic {
    let error = Diagnostic::error(format!("{id} has no field `{pattern}`"));
    let parents = (0..pattern.0.len()).rev().map(|length| Path(pattern.0[..length].to_vec()));
    let Some((parent, node)) = parents.filter_map(|path| Some((path.clone(), *path.select(root).first()?))).next()
    else {
        return error;
    };
    let depth = parent.0.len();
    let siblings = Position::leaves(root, &parent).into_iter().map(|leaf| leaf.path(root).0);
    let mut siblings: Vec<_> =
        siblings.filter_map(|path| Some(Path(path.get(..=depth)?.to_vec()).to_string())).collect();
    siblings.dedup();
    let wanted = Path(pattern.0[..=depth].to_vec()).to_string();
    match siblings.iter().min_by_key(|sibling| strsim::osa_distance(sibling, &wanted)) {
        Some(closest) if node.as_seq().is_some() || strsim::osa_distance(closest, &wanted) <= 3 => {
            error.help(format!("did you mean `{closest}`?"))
        }
        _ => error.help("without a path, all its fields are shown"),
    }
}

impl Subject {
    fn find<'a>(&self, objects: &'a [(Identity, Draft)]) -> Result<&'a (Identity, Draft)> {
        let matches = |(_, Draft { id, .. }): &&(Identity, Draft)| {
            id.is_of_kind(&self.kind)
                && id.name == self.name
                && self.namespace.as_ref().is_none_or(|namespace| *namespace == id.namespace)
        };
        match objects.iter().filter(matches).collect::<Vec<_>>()[..] {
            [only] => Ok(only),
            [] => {
                let error = Diagnostic::error(format!("the render has no {}/{}", self.kind, self.name));
                let ids = || objects.iter().map(|(_, object)| &object.id);
                let of_kind = ids().filter(|id| id.is_of_kind(&self.kind));
                // An overlay has often added a prefix or a suffix.
                let renamed = of_kind.clone().find(|id| id.name.contains(&self.name));
                let closest = of_kind.min_by_key(|id| strsim::osa_distance(&id.name, &self.name));
                Err(match renamed.or(closest).or(ids().find(|id| id.name == self.name)) {
                    Some(id) => error.help(format!("did you mean `{}/{}`?", id.kind, id.name)),
                    None => error,
                })
            }
            ref several => {
                let names = several.iter().map(|(_, Draft { id, .. })| {
                    format!(
                        "{}{}{}/{}/{}",
                        id.kind,
                        if id.group.is_empty() { "" } else { "." },
                        id.group,
                        id.namespace,
                        id.name
                    )
                });
                Err(Diagnostic::error(format!("the render has {} of {}/{}", several.len(), self.kind, self.name))
                    .help(format!("name one of {}", names.collect::<Vec<_>>().join(", "))))
            }
        }
    }
}

struct History<'a> {
    trace: &'a Trace,
    versions: &'a [Version],
    mask: &'a dyn Fn(&str) -> String,
    id: &'a ObjectId,
    hidden_as: Option<&'static str>,
}

impl History<'_> {
    /// The steps that set the field at `position` in the version `last`, and the one after it that removed it.
    fn of(&self, last: usize, mut position: Position) -> Vec<Edit> {
        let mut edits = Vec::new();
        if let Some(removal) = self.versions.get(last + 1) {
            let before = position.chain(&self.versions[last].root).pop();
            edits.push(self.edit(removal, &removal.step.origin, before, None, Vec::new()));
        }
        for index in (0..=last).rev() {
            let version = &self.versions[index];
            let chain = position.chain(&version.root);
            let Some(&node) = chain.last() else { break };
            let earlier = index.checked_sub(1).map(|index| &self.versions[index].root);
            let earlier = earlier.and_then(|old| Some((old, position.earlier(&version.root, old)?)));
            let before = earlier.as_ref().and_then(|(old, position)| position.chain(old).pop());
            if before != Some(node) {
                // A node that comes whole from the data values has its origin there, and its parent has the template's.
                let expression = chain.iter().rev().find(|node| self.trace.window(&node.origin).is_some());
                // An expression that an earlier step has run did not set what this step has put into its result.
                let old_chain = index.checked_sub(1).map(|index| position.chain(&self.versions[index].root));
                let is_old = |node: &Node| old_chain.iter().flatten().any(|old| old.origin.is_same(&node.origin));
                let expression = expression.filter(|node| !is_old(node));
                let is_new = |node: &&&Node| before.is_none_or(|old| !old.origin.is_same(&node.origin));
                let origin = expression.or(Some(&node)).filter(|_| is_new(&&node)).map(|node| &node.origin);
                let origin = origin.map_or(&version.step.origin, |origin| origin.or(&version.step.origin));
                let values = values::used(self.trace, &version.step, origin, node, &position, &|node| self.show(node));
                edits.push(self.edit(version, origin, before, Some(node), values));
            }
            let Some((_, earlier)) = earlier else { break };
            position = earlier;
        }
        edits.reverse();
        edits
    }

    fn edit(
        &self,
        Version { step, .. }: &Version,
        origin: &Origin,
        before: Option<&Node>,
        after: Option<&Node>,
        values: Vec<values::Use>,
    ) -> Edit {
        let line = origin.quote().map(|(line, _)| line.trim()).filter(|line| !line.is_empty());
        // In flow style, any line of a Secret can hold its data too.
        let line =
            line.filter(|line| !self.id.is_secret() && line.len() <= MAX_QUOTE_BYTES && (self.mask)(line) == *line);
        Edit {
            step: if step.action.is_empty() { step.stage.clone() } else { format!("{}, {}", step.stage, step.action) },
            place: origin.is_known().then(|| origin.to_string()),
            line: line.map(str::to_owned),
            before: before.map(|node| self.show(node)),
            after: after.map(|node| self.show(node)),
            values,
        }
    }

    fn show(&self, node: &Node) -> String {
        let text = node.to_string();
        let of_file = node.origin.file().filter(|file| file.secret).map(|_| MASKED);
        let masked = self.hidden_as.or(of_file).map_or_else(|| (self.mask)(&text), str::to_owned);
        let shown = if masked == text { node.value.clone() } else { Value::from(masked) };
        Json::default().write(&shown).unwrap_or_else(|_| "null".to_owned())
    }
}
