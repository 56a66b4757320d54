//! Turns a release file, a folder or a live release into what the engine takes, with the user's own rights.

mod live;
mod set;
mod surroundings;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

pub use self::live::reads_secrets;
pub use self::surroundings::Surroundings;
use super::connection::{self, Connection};
use super::{input, style};
use crate::api::set::Member;
use crate::api::{Source, TemplateRelease, TemplateReleaseSet, parse_namespace};
use crate::engine::{self, Capabilities, Input, Key, Rendered};
use crate::fetch::{self, Disk, Fetcher, Fetching, Pins, Resolved};
use crate::files::{self, Files, Host};
use crate::sandbox::{Limits, Pool};
use crate::yaml::{Diagnostic, Node, Origin, Result};

#[derive(Clone, Default, clap::Args)]
#[group(skip)]
pub struct Args {
    /// The namespace of a release that names none, and of a folder's objects. Defaults to the kube context's if a
    /// cluster is read, and otherwise to "default"
    #[arg(short, long, value_parser = parse_namespace)]
    pub namespace: Option<String>,

    /// Take this source's files from a local folder instead of fetching them
    #[arg(long = "source", value_name = "NAME=DIR", value_parser = parse_source)]
    pub sources: Vec<(String, PathBuf)>,

    /// Take only this namespace of a set
    #[arg(long = "for", value_name = "NAMESPACE", value_parser = parse_namespace)]
    pub target: Option<String>,

    /// More objects to stand in for the cluster, such as the Namespaces of a set
    #[arg(long, value_name = "FILE")]
    with: Vec<String>,

    /// The Kubernetes version that charts see
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,

    /// Further APIs that charts see, each as group/version or group/version/Kind
    #[arg(long, value_name = "API", value_delimiter = ',')]
    api_versions: Vec<String>,

    #[command(flatten, next_help_heading = "Limits")]
    pub limits: Limits,
}

pub fn parse_source(text: &str) -> Result<(String, PathBuf), String> {
    match text.split_once('=') {
        Some((name, folder)) if Path::new(folder).is_dir() => Ok((name.to_owned(), folder.into())),
        Some((_, folder)) => Err(format!("`{folder}` is not a folder")),
        None => Err("expected NAME=DIR".to_owned()),
    }
}

/// A file or a folder, for the commands that need no cluster but can use one.
#[derive(clap::Args)]
#[group(skip)]
pub struct Given {
    /// A file that holds a TemplateRelease or a TemplateReleaseSet (- for standard input), or a folder to render as
    /// a single source
    #[arg(value_name = "FILE|DIR")]
    pub path: String,

    #[command(flatten)]
    pub cluster: connection::Optional,

    #[command(flatten, next_help_heading = None)]
    pub options: Args,
}

pub enum Subject {
    /// Its path, and a release that has only its name.
    Folder(String, Box<TemplateRelease>),
    Release(Box<TemplateRelease>),
    Set(Box<TemplateReleaseSet>),
}

pub struct Loader<'a> {
    pub subject: Subject,
    /// The subject as it was written, if it is from a file.
    pub document: Option<Node>,
    pub around: Surroundings<'a>,
    pub pool: Pool,
    args: &'a Args,
    fetcher: Fetcher,
    local: BTreeMap<String, PathBuf>,
    /// Every namespace of a set gets the versions that the first one got.
    pins: RefCell<Pins>,
}

/// One release, ready for the engine.
pub struct Unit {
    pub release: TemplateRelease,
    pub input: Input,
    pub files: Box<dyn Host>,
    pub pins: Pins,
}

impl<'a> Loader<'a> {
    pub fn open(path: &str, args: &'a Args, on: Option<&'a Connection>) -> Result<Self> {
        if !Path::new(path).is_dir() {
            return Self::of_documents(input::documents(path)?, path, args, on);
        }
        let real = Disk.locate(path)?.map(|entry| entry.path).unwrap_or_default();
        let release = TemplateRelease::new(files::name(&real), Default::default());
        Self::new(Subject::Folder(files::join(".", path), release.into()), Vec::new(), args, on)
    }

    pub fn of_documents(documents: Vec<Node>, path: &str, args: &'a Args, on: Option<&'a Connection>) -> Result<Self> {
        let document = only_release(&documents, path)?.clone();
        let subject = match document.str_at(&["kind"]) {
            Some("TemplateReleaseSet") => Subject::Set(TemplateReleaseSet::from_document(&document)?.into()),
            _ => Subject::Release(TemplateRelease::from_document(&document)?.into()),
        };
        Ok(Self { document: Some(document), ..Self::new(subject, documents, args, on)? })
    }

    fn new(mut subject: Subject, mut beside: Vec<Node>, args: &'a Args, on: Option<&'a Connection>) -> Result<Self> {
        for path in &args.with {
            beside.extend(input::documents(path)?);
        }
        let (metadata, spec) = match &mut subject {
            Subject::Set(set) => (&mut set.metadata, &mut set.spec.blueprint.template.spec),
            _ if args.target.is_some() => return Err(Diagnostic::error("--for needs a TemplateReleaseSet")),
            Subject::Folder(..) if !args.sources.is_empty() => {
                return Err(Diagnostic::error("--source needs a release file, not a folder"));
            }
            Subject::Folder(_, release) | Subject::Release(release) => (&mut release.metadata, &mut release.spec),
        };
        let given = args.namespace.as_deref().or(on.map(|on| on.client.default_namespace()));
        metadata.namespace.take_if(|namespace| namespace.is_empty());
        let namespace = metadata.namespace.get_or_insert_with(|| given.unwrap_or("default").to_owned()).clone();
        let told = Capabilities { kube_version: args.kube_version.clone(), api_versions: args.api_versions.clone() };
        Ok(Self {
            local: take_local_sources(args, &mut spec.sources)?,
            subject,
            document: None,
            around: Surroundings::new(beside, namespace, told, on)?,
            pool: Pool::new(args.limits, 1),
            args,
            fetcher: Fetcher::personal(),
            pins: RefCell::default(),
        })
    }

    /// A set's namespaces, in the order of its waves. A release is its own only member, `None`.
    pub fn members(&self) -> Result<Vec<Option<Member>>> {
        match &self.subject {
            Subject::Set(set) => Ok(self.members_of(set)?.into_iter().map(Some).collect()),
            _ => Ok(vec![None]),
        }
    }

    /// Works on each release in turn.
    pub fn each<T>(&self, mut work: impl FnMut(Unit, Option<&Member>) -> Result<T>) -> Result<Vec<T>> {
        let members = self.members()?;
        let bar = style::progress("rendering", (members.len() > 1).then_some(members.len()));
        let one = |member: &Option<Member>| {
            let result = self.unit(member.as_ref()).and_then(|unit| work(unit, member.as_ref()));
            bar.inc(1);
            result.map_err(|error| {
                member.iter().fold(error, |error, it| error.context(format!("namespace {}", it.namespace)))
            })
        };
        members.iter().map(one).collect()
    }

    /// Works on the release, or on one namespace of a set: `preferred` if that is a member, or else the first.
    pub fn one<T>(&self, preferred: Option<&str>, work: impl FnOnce(Unit) -> Result<T>) -> Result<T> {
        let members = self.members()?;
        let chosen = members.iter().flatten().min_by_key(|member| Some(&*member.namespace) != preferred);
        if let Some(member) = chosen.filter(|member| members.len() > 1 && Some(&*member.namespace) != preferred) {
            super::output::remark(format_args!("this is for the namespace {}; --for picks another", member.namespace));
        }
        let _spinner = style::progress("rendering", None);
        work(self.unit(chosen)?)
    }

    pub fn render(&self, unit: &Unit) -> Result<Rendered> {
        self.pool.render(&unit.input, &*unit.files, &self.around)
    }

    /// The objects of every release, and the warnings, each once.
    pub fn objects(&self) -> Result<(Vec<Node>, Vec<Diagnostic>)> {
        let all = self.each(|unit, _| self.render(&unit))?;
        let objects = all.iter().flat_map(|rendered| &rendered.objects);
        let objects =
            objects.map(|object| Node::parse_json(&object.json, &Origin::default())).collect::<Result<_>>()?;
        Ok((objects, distinct(all.into_iter().flat_map(|rendered| rendered.warnings))))
    }

    pub fn unit(&self, member: Option<&Member>) -> Result<Unit> {
        let (pins, key) = (self.pins.borrow().clone(), Key::offline());
        let (release, resolved) = match (&self.subject, member) {
            (Subject::Folder(path, release), _) => {
                let files = Box::new(Fetching::new(Disk, &self.fetcher, self.args.limits));
                return Ok(Unit { input: folder_input(path, release), release: *release.clone(), files, pins });
            }
            (Subject::Release(release), _) => (
                *release.clone(),
                self.around.wait(fetch::resolve_pinned(release, &self.around, &self.fetcher, &key, &pins)),
            ),
            (Subject::Set(set), Some(member)) => {
                (set.release(&member.namespace), self.around.wait(self.resolve_member(set, member, &pins)))
            }
            (Subject::Set(_), None) => return Err(Diagnostic::error("the set matches no namespace")),
        };
        let resolved: Resolved =
            resolved.map_err(|(fetch::Error::Source(error) | fetch::Error::Values(error))| error)?;
        self.pins.replace(resolved.pins.clone());
        let files = Box::new(self.around.wait(resolved.files(&self.fetcher, self.args.limits, &self.local))?);
        Ok(Unit { release, files, input: resolved.input, pins: resolved.pins })
    }
}

pub fn distinct(warnings: impl IntoIterator<Item = Diagnostic>) -> Vec<Diagnostic> {
    let mut seen = HashSet::new();
    warnings.into_iter().filter(|warning| seen.insert(warning.to_string())).collect()
}

/// The folders that `--source` names. Those sources then fetch nothing.
fn take_local_sources(args: &Args, sources: &mut [Source]) -> Result<BTreeMap<String, PathBuf>> {
    let names: Vec<_> = sources.iter().map(|source| source.name.clone()).collect();
    for (name, _) in &args.sources {
        let source = sources.iter_mut().find(|source| source.name == *name);
        let missing =
            || Diagnostic::error(format!("--source: the release has no source `{name}`")).suggest(name, &names);
        source.ok_or_else(missing)?.clear_files();
    }
    Ok(args.sources.iter().cloned().collect())
}

fn folder_input(path: &str, release: &TemplateRelease) -> Input {
    let [name, namespace] =
        [&release.metadata.name, &release.metadata.namespace].map(|it| it.clone().unwrap_or_default());
    Input {
        sources: vec![engine::Source {
            name: name.clone(),
            root: path.to_owned(),
            path: ".".into(),
            ..Default::default()
        }],
        name,
        target_namespace: namespace.clone(),
        namespace,
        values: Vec::new(),
        pipeline: Default::default(),
        admin_policies: Default::default(),
        key: Key::offline(),
        age_keys: fetch::age_keys(),
    }
}

pub fn is_release(document: &Node) -> bool {
    matches!(document.str_at(&["kind"]), Some("TemplateRelease" | "TemplateReleaseSet"))
}

fn only_release<'a>(documents: &'a [Node], path: &str) -> Result<&'a Node> {
    let mut releases = documents.iter().filter(|document| is_release(document));
    match (releases.next(), releases.next()) {
        (Some(only), None) => Ok(only),
        (Some(first), Some(second)) => Err(Diagnostic::error("the file holds more than one TemplateRelease or set")
            .at(&second.origin)
            .related(&first.origin, "the first one")),
        (None, _) => {
            // A release whose kind is missing or misspelt is the likelier mistake.
            let is_own =
                |document: &&Node| document.str_at(&["apiVersion"]).is_some_and(|it| it.starts_with("trel.dev/"));
            let error = Diagnostic::error(format!("`{path}` holds no TemplateRelease or set"));
            Err(match documents.iter().find(is_own).map(|document| (document, document.get("kind"))) {
                Some((document, None)) => Diagnostic::error("the document has no `kind`").at(&document.origin),
                Some((_, Some(kind))) => {
                    error.at(&kind.origin).suggest(&kind.to_string(), ["TemplateRelease", "TemplateReleaseSet"])
                }
                None => error.help("to render manifests or templates without a release, name their folder"),
            })
        }
    }
}
