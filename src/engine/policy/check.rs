//! Loads policies, and runs them over objects.

use serde::{Deserialize, Serialize};

use super::builtin;
use super::report::{Complaint, PolicyReport, Violation};
use crate::engine::object::{self, Draft, written_id};
use crate::engine::spec::{Action, KindPath, Policy, PolicyFile, as_json};
use crate::engine::workloads::Workloads;
use crate::yaml::{Diagnostic, Node, Origin, Path, Result, Value};
use crate::ytt::{self, Kind};

const RELEASE_OWNER: &str = "spec.policies";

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

/// Where a release's policies get their Starlark from.
pub trait Scripts {
    /// The script, and the folder that it is in.
    fn read(&self, file: &PolicyFile) -> Result<(ytt::File, String)>;

    /// The files that a script in `folder` loads.
    fn loaded_by(&self, script: &ytt::File, folder: &str, label: &str, settings: &Node) -> Result<Vec<ytt::File>>;
}

impl Policies {
    /// Policies that use no source's file. `owner` says where they are set.
    pub fn standalone(owner: &str, policies: &[Policy]) -> Result<Self> {
        let checks =
            policies.iter().enumerate().map(|(index, policy)| Check::new(format!("{owner}[{index}]"), policy, None));
        Ok(Self { checks: checks.collect::<Result<_>>()?, workloads: Vec::new() })
    }

    /// These, which are the admin's, and then a release's own.
    pub(in crate::engine) fn with_release(
        &self,
        own: &[Policy],
        workloads: &[KindPath],
        scripts: &dyn Scripts,
    ) -> Result<Self> {
        let mut checks = self.checks.clone();
        for (index, policy) in own.iter().enumerate() {
            checks.push(Check::new(format!("{RELEASE_OWNER}[{index}]"), policy, Some(scripts))?);
        }
        Ok(Self { checks, workloads: workloads.to_vec() })
    }

    /// These, which are the admin's of today, and then the release's own among those that were `stored`.
    pub fn with_stored(&self, stored: &Self) -> Self {
        let own = stored.checks.iter().filter(|check| check.label.starts_with(RELEASE_OWNER));
        Self { checks: self.checks.iter().chain(own).cloned().collect(), workloads: stored.workloads.clone() }
    }

    pub fn is_empty(&self) -> bool {
        self.checks.is_empty()
    }

    /// Checks objects that are given as JSON, such as those that the API server returned.
    pub fn check_json(&self, objects: &[String]) -> Result<PolicyReport> {
        let objects = objects.iter().map(|json| {
            let root = Node::parse_json(json, &Origin::default())?;
            Ok(Draft { id: written_id(&root)?, root })
        });
        self.check(&objects.collect::<Result<Vec<_>>>()?)
    }

    pub(in crate::engine) fn check(&self, objects: &[Draft]) -> Result<PolicyReport> {
        let workloads = Workloads::new(&self.workloads)?;
        let mut report = PolicyReport::default();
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
                        is_denial: check.policy.action.unwrap_or_default() == Action::Deny
                            && !(check.policy.builtin.is_some() && workloads.is_advisory(&object.id)),
                    };
                    let warning = Diagnostic::warning(violation.to_string()).at(nearest(&object.root, &path));
                    match violation.is_denial {
                        true => report.denials.push(warning.into_error()),
                        false => report.warnings.push(warning),
                    }
                    report.violations.push(violation);
                }
            }
        }
        Ok(report)
    }
}

/// The origin of the field, or if it is absent, of the last one on the way to it.
fn nearest<'a>(root: &'a Node, path: &Path) -> &'a Origin {
    let on_the_way = (1..=path.0.len()).rev().find_map(|length| Path(path.0[..length].to_vec()).select(root).pop());
    on_the_way.map_or_else(|| object::start(root), |node| node.origin.or(&root.origin))
}

impl Check {
    fn new(label: String, policy: &Policy, scripts: Option<&dyn Scripts>) -> Result<Self> {
        let mut check = Self { label, policy: policy.clone(), files: Vec::new() };
        let files = check.files(scripts).map_err(|error| error.at(&Origin::named(&check.label)))?;
        check.files = files.into_iter().map(|file| (file.path.into(), file.name, file.bytes.to_vec())).collect();
        Ok(check)
    }

    fn settings(&self) -> Result<Node> {
        self.policy.with.clone().unwrap_or_default().to_node(&format!("{}.with", self.label), "")
    }

    fn files(&self, scripts: Option<&dyn Scripts>) -> Result<Vec<ytt::File>> {
        let (script, folder) = match (&self.policy.builtin, &self.policy.starlark, &self.policy.file, scripts) {
            (Some(name), None, None, _) => return builtin::find(name, &self.settings()?).map(|_| Vec::new()),
            (None, Some(text), None, _) => {
                (ytt::script::inline(&format!("{}.starlark", self.label), text), ".".to_owned())
            }
            (None, None, Some(file), Some(scripts)) => scripts.read(file)?,
            (None, None, Some(_), None) => {
                return Err(Diagnostic::error("only a release's policy can come from a file"));
            }
            _ => return Err(Diagnostic::error("set exactly one of builtin, starlark and file")),
        };
        let Some(scripts) = scripts else { return Ok(vec![script]) };
        let loaded = scripts.loaded_by(&script, &folder, &self.label, &self.settings()?)?;
        Ok([script].into_iter().chain(loaded).collect())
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
        if let Some(script) = files.first_mut() {
            script.kind = Kind::Starlark;
        }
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
