//! Follows a field through the layers of a tree: the release that renders it, and those that made that release.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use serde_json::json;

use super::provenance::Provenance;
use super::spec_line::SpecField;
use crate::connection::Scoped;
use crate::engine::{Edit, Explanation, Field, Subject};
use crate::k8s::ObjectId;
use crate::view::load::Loaded;
use crate::view::tree::{Purpose, Request, Session, Tree, walk};
use crate::wording::abridged;
use crate::yaml::{Diagnostic, Node, Origin, Path, Result, Segment};

const MAX_NAMESAKES: usize = 8;

/// A release that fails matters only if the object is not found.
pub async fn in_tree(client: Option<&Scoped>, request: &Request, subject: &Subject) -> Result<Provenance> {
    let subject = subject.clone();
    let provenance = Session::run(client, request, Purpose::Review, move |session| {
        let mut tree = walk(session, None, None)?;
        let (index, id) = find(&mut tree, &subject)?;
        let explanation = Layers { tree: &tree, known: HashMap::new() }.explain(index, &id, subject.path.clone())?;
        Ok(explanation.into())
    });
    provenance.await
}

/// Renders no more charts than it takes: first those that the object may be named after.
fn find(tree: &mut Tree<'_>, subject: &Subject) -> Result<(usize, ObjectId)> {
    let is_it = |id: &ObjectId| {
        id.is_of_kind(&subject.kind)
            && id.name == subject.name
            && subject.namespace.as_ref().is_none_or(|it| *it == id.namespace)
    };
    let is_namesake: Vec<_> = tree.branches.iter().map(|branch| subject.name.contains(&*branch.id.name)).collect();
    for wanted in [&(|_| false) as &dyn Fn(usize) -> bool, &|index| is_namesake[index], &|_| true] {
        tree.render_charts(wanted);
        let found: Vec<_> = tree.all_objects().filter(|(_, object)| is_it(&object.id)).collect();
        let ids: BTreeSet<_> = found.iter().map(|(_, object)| &object.id).collect();
        if ids.len() > 1 {
            let names = ids.iter().map(|id| format!("{}/{}/{}", subject.kind, id.namespace, id.name));
            let error = Diagnostic::error(format!("the tree has {} of {}/{}", ids.len(), subject.kind, subject.name));
            return Err(error.help(format!("name one of {}", abridged(names, MAX_NAMESAKES, ", "))));
        }
        if let Some((index, object)) = found.first() {
            return Ok((*index, object.id.clone()));
        }
    }
    let of_kind = tree.all_objects().filter(|(_, object)| object.id.is_of_kind(&subject.kind));
    let error = Diagnostic::error(format!("the tree has no {}/{}", subject.kind, subject.name));
    let error = error.suggest(&subject.name, of_kind.map(|(_, object)| &object.id.name));
    Err(Diagnostic::all(tree.failures().cloned().chain([error.clone()])).err().unwrap_or(error))
}

struct Layers<'a> {
    tree: &'a Tree<'a>,
    /// Resources and ConfigMaps, with all their fields. One that cannot be explained has none.
    known: HashMap<ObjectId, Rc<Vec<Field>>>,
}

/// Where a line of a spec or of a ConfigMap was written.
struct Lead {
    /// The steps that set the field, in the layer above.
    steps: Vec<Edit>,
    place: String,
}

impl Layers<'_> {
    fn explain(&mut self, index: usize, id: &ObjectId, path: Option<String>) -> Result<Explanation> {
        let tree = self.tree;
        let branch = &tree.branches[index];
        let loader = tree.loader(index).ok_or_else(|| Diagnostic::error(format!("{} renders nothing", branch.id)))?;
        let kind = if id.group.is_empty() { id.kind.to_string() } else { format!("{}.{}", id.kind, id.group) };
        let subject = Subject { kind, namespace: Some(id.namespace.to_string()), name: id.name.to_string(), path };
        let mut explanation = tree.session.wait(async {
            let member = loader.pick_member(Some(&id.namespace)).await?;
            let unit = loader.one(member, async |unit| Ok(unit)).await?;
            loader.run(&unit, move |pool, input, files, cluster| pool.explain(input, &subject, files, cluster)).await
        })?;
        let release = match loader.loaded() {
            Loaded::Set(set) => json!({"spec": set.spec.blueprint.template.spec}),
            other => json!({"spec": other.spec()}),
        };
        let release = Node::from_json(&release, &Origin::default());
        let mask = tree.secrets(index).masker();
        for field in &mut explanation.fields {
            field.value.iter_mut().for_each(|value| hide(value, &mask));
            for mut edit in std::mem::take(&mut field.steps) {
                edit.line.take_if(|line| mask(line) != *line);
                let texts = edit.before.iter_mut().chain(&mut edit.after);
                texts.chain(edit.values.iter_mut().map(|used| &mut used.value)).for_each(|text| hide(text, &mask));
                for used in &mut edit.values {
                    let lead = self.follow(index, &release, &used.place);
                    used.place = lead.place;
                    // One step says no more than the place does.
                    if lead.steps.len() > 1 {
                        let about = |step: Edit| Edit { step: format!("values.{}: {}", used.path, step.step), ..step };
                        field.steps.extend(lead.steps.into_iter().map(about));
                    }
                }
                edit.place = edit.place.map(|place| self.follow(index, &release, &place).place);
                if index > 0 {
                    edit.step = format!("{} ({})", edit.step, branch.id);
                }
                field.steps.push(edit);
            }
        }
        Ok(explanation)
    }

    fn follow(&mut self, index: usize, release: &Node, place: &str) -> Lead {
        let branch = &self.tree.branches[index];
        if !place.starts_with("spec.") {
            return self.follow_config(place).unwrap_or_else(|| Lead { steps: Vec::new(), place: branch.show(place) });
        }
        let lead = SpecField::at(release, place).and_then(|field| {
            // What is generated was written in its generator.
            let resource = self.tree.lineage(index).find(|it| self.holder(&it.id).is_some())?;
            lead(field.among(&self.fields(&resource.id))?, field.offset)
        });
        lead.unwrap_or_else(|| Lead { steps: Vec::new(), place: branch.document.origin.to_string() })
    }

    /// `place` is such as `ConfigMap shop/web, key values.yaml:3`.
    fn follow_config(&mut self, place: &str) -> Option<Lead> {
        let (object, rest) = place.strip_prefix("ConfigMap ")?.split_once(", key ")?;
        let (namespace, name) = object.split_once('/')?;
        let (key, line) = rest.split_once(':').unwrap_or((rest, "0"));
        let path = Path(vec![Segment::Key("data".to_owned()), Segment::Key(key.to_owned())]).to_string();
        let fields = self.fields(&ObjectId::new("", "ConfigMap", namespace, name));
        lead(fields.iter().find(|field| field.path == path)?, line.parse().ok()?)
    }

    /// The branch that renders an object, and the object's id there.
    fn holder(&self, id: &ObjectId) -> Option<(usize, ObjectId)> {
        let mut objects = self.tree.all_objects();
        let found =
            objects.find(|(index, it)| it.id.name == id.name && self.tree.branches[*index].placed(&it.id) == *id);
        found.map(|(index, object)| (index, object.id.clone()))
    }

    fn fields(&mut self, id: &ObjectId) -> Rc<Vec<Field>> {
        if !self.known.contains_key(id) {
            // A resource can render itself.
            self.known.insert(id.clone(), Rc::default());
            let explained = self.holder(id).and_then(|(index, own)| self.explain(index, &own, None).ok());
            self.known.insert(id.clone(), Rc::new(explained.map(|it| it.fields).unwrap_or_default()));
        }
        self.known[id].clone()
    }
}

fn lead(field: &Field, offset: u32) -> Option<Lead> {
    let written = field.steps.iter().rfind(|step| step.place.is_some())?;
    let place = written.place.clone()?;
    // Only in a literal block is each line of the text a line of the file.
    let is_block = written.line.as_ref().is_some_and(|line| line.contains(": |") || line.starts_with("- |"));
    let line = place.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse::<u32>().ok()?)));
    let place = line.filter(|_| is_block).map_or(place.clone(), |(file, line)| format!("{file}:{}", line + offset));
    Some(Lead { steps: if offset == 0 { field.steps.clone() } else { Vec::new() }, place })
}

fn hide(json: &mut String, mask: &dyn Fn(&str) -> String) {
    let masked = mask(json);
    if masked != *json {
        *json = if masked.starts_with('"') { masked } else { json!(masked).to_string() };
    }
}
