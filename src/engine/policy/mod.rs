//! Policies: rules that every object must pass, as rendered and as the API server has it.

mod builtin;

use serde::{Deserialize, Serialize};

pub use self::builtin::names as builtin_names;
use super::context::Context;
use super::object::{Draft, written_id};
use super::spec::{Action, KindPath, Policy, as_json};
use super::workloads::Workloads;
use crate::files;
use crate::k8s::ObjectId;
use crate::yaml::{Diagnostic, Node, Origin, Path, Result, Value};
use crate::ytt::{self, Kind};

/// Policies with all the files that they use, so that they can be run again with no source at hand.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Policies {
    checks: Vec<Check>,
    #[serde(with = "as_json")]
    workloads: Vec<KindPath>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Check {
    /// Where it is set, such as `spec.policies[0]`.
    label: String,
    #[serde(with = "as_json")]
    policy: Policy,
    /// The path, name and content of its script, and then of what that loads.
    files: Vec<(String, String, Vec<u8>)>,
}

/// What the policies found.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Verdict {
    pub denials: Vec<Diagnostic>,
    pub warnings: Vec<Diagnostic>,
    /// The same, as data.
    pub violations: Vec<Violation>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Violation {
    pub policy: String,
    pub object: ObjectId,
    /// Empty if it is about the whole object.
    pub path: String,
    pub message: String,
    pub is_denial: bool,
}

impl std::fmt::Display for Violation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let separator = if self.path.is_empty() { "" } else { ", " };
        write!(f, "policy {}: {}{separator}{}: {}", self.policy, self.object, self.path, self.message)
    }
}

/// The path of the field at fault, and what is wrong with it.
type Complaint = (Path, String);

impl Policies {
    /// Policies that use no source's file. `owner` says where they are set.
    pub fn standalone(owner: &str, policies: &[Policy]) -> Result<Self> {
        let checks =
            policies.iter().enumerate().map(|(index, policy)| Check::new(format!("{owner}[{index}]"), policy, None));
        Ok(Self { checks: checks.collect::<Result<_>>()?, workloads: Vec::new() })
    }

    /// The admin's policies, and then the release's own.
    pub(super) fn of_release(context: &Context<'_>, workloads: &[KindPath]) -> Result<Self> {
        let mut all = Self { workloads: workloads.to_vec(), ..context.input.admin_policies.clone() };
        for (index, policy) in context.input.pipeline.policies.iter().enumerate() {
            all.checks.push(Check::new(format!("spec.policies[{index}]"), policy, Some(context))?);
        }
        Ok(all)
    }

    pub fn is_empty(&self) -> bool {
        self.checks.is_empty()
    }

    /// Checks objects that are given as JSON, such as those that the API server returned.
    pub fn check_json(&self, objects: &[String]) -> Result<Verdict> {
        let objects = objects.iter().map(|json| {
            let root = Node::parse_json(json, &Origin::default())?;
            Ok(Draft { id: written_id(&root)?, root })
        });
        self.check(&objects.collect::<Result<Vec<_>>>()?)
    }

    pub(super) fn check(&self, objects: &[Draft]) -> Result<Verdict> {
        let workloads = Workloads::new(&self.workloads)?;
        let mut verdict = Verdict::default();
        for check in &self.checks {
            let found = check.run(objects, &workloads).map_err(|error| error.at(&Origin::named(&check.label)))?;
            let name = check.policy.name.as_ref().or(check.policy.builtin.as_ref()).unwrap_or(&check.label);
            for (object, violations) in objects.iter().zip(found) {
                for (path, problem) in violations {
                    let violation = Violation {
                        policy: name.clone(),
                        object: object.id.clone(),
                        path: path.to_string(),
                        message: problem,
                        is_denial: check.policy.action.unwrap_or_default() == Action::Deny,
                    };
                    let warning = Diagnostic::warning(violation.to_string()).at(nearest(&object.root, &path));
                    match violation.is_denial {
                        true => verdict.denials.push(warning.into_error()),
                        false => verdict.warnings.push(warning),
                    }
                    verdict.violations.push(violation);
                }
            }
        }
        Ok(verdict)
    }
}

/// The origin of the field, or if it is absent, of the last one on the way to it.
fn nearest<'a>(root: &'a Node, path: &Path) -> &'a Origin {
    let on_the_way = (1..=path.0.len()).rev().find_map(|length| Path(path.0[..length].to_vec()).select(root).pop());
    on_the_way.map_or_else(|| super::object::start(root), |node| node.origin.or(&root.origin))
}

impl Check {
    fn new(label: String, policy: &Policy, context: Option<&Context<'_>>) -> Result<Self> {
        let mut check = Self { label, policy: policy.clone(), files: Vec::new() };
        let files = check.files(context).map_err(|error| error.at(&Origin::named(&check.label)))?;
        check.files = files.into_iter().map(|file| (file.path.into(), file.name, file.bytes.to_vec())).collect();
        Ok(check)
    }

    fn settings(&self) -> Result<Node> {
        self.policy.with.clone().unwrap_or_default().to_node(&format!("{}.with", self.label), "")
    }

    fn files(&self, context: Option<&Context<'_>>) -> Result<Vec<ytt::File>> {
        let (script, folder) = match (&self.policy.builtin, &self.policy.starlark, &self.policy.file, context) {
            (Some(name), None, None, _) => return builtin::find(name, &self.settings()?).map(|_| Vec::new()),
            (None, Some(text), None, _) => {
                (ytt::script::inline(&format!("{}.starlark", self.label), text), ".".to_owned())
            }
            (None, None, Some(file), Some(context)) => {
                let path = context.locate(&file.source, &file.path)?;
                let folder = files::join(&path, "..");
                (ytt::File { kind: Kind::Starlark, ..context.file(&folder, files::name(&path))? }, folder)
            }
            (None, None, Some(_), None) => {
                return Err(Diagnostic::error("only a release's policy can come from a file"));
            }
            _ => return Err(Diagnostic::error("set exactly one of builtin, starlark and file")),
        };
        let Some(context) = context else { return Ok(vec![script]) };
        // Running it once shows what it loads.
        let place = context.at(&folder);
        ytt::script::with(vec![script.clone()], &self.label, &self.settings()?, &place, |_| Ok(()))?;
        Ok([script].into_iter().chain(place.fetched.take()).collect())
    }

    /// The violations of each object.
    fn run(&self, objects: &[Draft], workloads: &Workloads) -> Result<Vec<Vec<Complaint>>> {
        let settings = self.settings()?;
        if let Some(name) = &self.policy.builtin {
            let rule = builtin::find(name, &settings)?;
            return Ok(objects.iter().map(|object| rule.check(object, workloads, &settings)).collect());
        }
        let mut files: Vec<_> =
            self.files.iter().map(|(path, name, bytes)| ytt::File::new(path, name, &bytes[..])).collect();
        files.iter_mut().take(1).for_each(|script| script.kind = Kind::Starlark);
        ytt::script::with(files, &self.label, &settings, &ytt::Silent, |script| {
            let check = |object: &Draft| {
                script
                    .call("check", &[&object.root])
                    .and_then(|result| violations(&result))
                    .map_err(|error| error.context(&object.id))
            };
            objects.iter().map(check).collect()
        })
    }
}

fn violations(result: &Node) -> Result<Vec<Complaint>> {
    let unfit = || {
        Diagnostic::error("check must return a list of violations")
            .at(&result.origin)
            .help(r#"each is a message, or a dict with "message" and "path""#)
    };
    let violation = |item: &Node| match (&item.value, item.str_at(&["message"])) {
        (Value::Str(message), _) => Ok((Path::default(), message.to_string())),
        (_, Some(message)) => {
            Ok((item.str_at(&["path"]).map(str::parse).transpose()?.unwrap_or_default(), message.to_owned()))
        }
        _ => Err(unfit()),
    };
    result.as_seq().ok_or_else(unfit)?.iter().map(violation).collect()
}
