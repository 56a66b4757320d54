//! A release, a set or a folder with all that it reads, from which each of its releases can be rendered.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};

use kube::ResourceExt;

use super::document::only_release;
use super::location::Location;
use super::options::Options;
use super::surroundings::Surroundings;
use super::unit::Unit;
use super::{members, renderer};
use crate::api::set::{Member, Place};
use crate::api::{GitSource, Source, SourceStatus, TemplateRelease, TemplateReleaseSet, TemplateReleaseSpec};
use crate::connection::Scoped;
use crate::engine::{self, Cluster, HealthCode, Input, Key, Rendered, Review};
use crate::fetch::{self, Disk, Fetcher, Fetching, Keys, Local, Pin, Pins};
use crate::files::{self, Files, Host};
use crate::sandbox::Pool;
use crate::state::Histories;
use crate::sync::locked;
use crate::view::blocking::blocking;
use crate::view::progress::Progress;
use crate::view::target::Target;
use crate::yaml::{Diagnostic, Node, Origin, Result};

#[derive(Clone)]
pub enum Loaded {
    /// Its path, and a release that has only its name.
    Folder(String, Box<TemplateRelease>),
    Release(Box<TemplateRelease>),
    Set(Box<TemplateReleaseSet>),
}

impl Loaded {
    /// For a set, that of its template.
    pub fn spec(&self) -> &TemplateReleaseSpec {
        match self {
            Self::Folder(_, release) | Self::Release(release) => &release.spec,
            Self::Set(set) => &set.spec.blueprint.template.spec,
        }
    }

    pub fn spec_mut(&mut self) -> &mut TemplateReleaseSpec {
        match self {
            Self::Folder(_, release) | Self::Release(release) => &mut release.spec,
            Self::Set(set) => &mut set.spec.blueprint.template.spec,
        }
    }
}

/// What the releases of a tree have in common.
#[derive(Clone)]
pub struct Shared {
    pub pool: Arc<Pool>,
    pub fetcher: Fetcher,
    pub review: Review,
}

pub struct Loader {
    loaded: Loaded,
    /// The release or set as it was written, if it is from a file.
    document: Option<Node>,
    surroundings: Arc<Surroundings>,
    pool: Arc<Pool>,
    options: Options,
    fetcher: Fetcher,
    local: BTreeMap<String, Local>,
    /// Every namespace of a set gets the versions that the first one got.
    pins: Mutex<Pins>,
    review: Option<Review>,
}

impl Loader {
    pub async fn open(client: Option<&Scoped>, location: &Location, options: &Options) -> Result<Self> {
        let path = location.name();
        if !location.is_folder().await {
            return Self::of_documents(client, location.documents().await?, path, options).await;
        }
        let real = Disk.locate(path)?.map(|entry| entry.path).unwrap_or_default();
        let release = TemplateRelease::new(files::name(&real), Default::default());
        Self::new(client, Loaded::Folder(files::join(".", path), release.into()), Vec::new(), options).await
    }

    pub(in crate::view) async fn of_documents(
        client: Option<&Scoped>,
        documents: Vec<Node>,
        path: &str,
        options: &Options,
    ) -> Result<Self> {
        let document = only_release(&documents, path)?.clone();
        let loaded = match document.str_at(&["kind"]) {
            Some("TemplateReleaseSet") => Loaded::Set(TemplateReleaseSet::from_document(&document)?.into()),
            _ => Loaded::Release(TemplateRelease::from_document(&document)?.into()),
        };
        Ok(Self { document: Some(document), ..Self::new(client, loaded, documents, options).await? })
    }

    /// A release of a set is loaded as that set, for its one namespace. `pin_to` chooses the versions.
    pub(in crate::view) async fn of_live(client: &Scoped, target: &Target, options: &Options) -> Result<Self> {
        let set = target.set(client).await?;
        let mut options = options.clone();
        if let Target::Release(release) = target
            && set.is_some()
        {
            options.member = Some(Place::of(release).name());
        }
        let loaded = match set.unwrap_or_else(|| target.clone()) {
            Target::Release(release) => Loaded::Release(release),
            Target::Set(set) => Loaded::Set(set),
        };
        Self::new(Some(client), loaded, Vec::new(), &options).await
    }

    async fn new(
        client: Option<&Scoped>,
        mut loaded: Loaded,
        mut beside: Vec<Node>,
        options: &Options,
    ) -> Result<Self> {
        for location in &options.with {
            beside.extend(location.documents().await?);
        }
        let (metadata, spec) = match &mut loaded {
            Loaded::Set(set) => (&mut set.metadata, &mut set.spec.blueprint.template.spec),
            _ if options.member.is_some() => return Err(Diagnostic::error("--for needs a TemplateReleaseSet")),
            Loaded::Folder(..) if !options.sources.is_empty() => {
                return Err(Diagnostic::error("--source needs a release file, not a folder"));
            }
            Loaded::Folder(_, release) | Loaded::Release(release) => (&mut release.metadata, &mut release.spec),
        };
        let written = metadata.namespace.as_deref().filter(|namespace| !namespace.is_empty());
        let given = options.namespace.as_deref().or(client.map(Scoped::default_namespace));
        let namespace = written.or(given).unwrap_or("default").to_owned();
        metadata.namespace = Some(namespace.clone());
        let local = take_local_sources(options, &mut spec.sources)?;
        let surroundings = Surroundings::new(beside, namespace, options.capabilities.clone(), client.cloned());
        Ok(Self {
            loaded,
            document: None,
            surroundings: Arc::new(surroundings),
            pool: Arc::new(Pool::new(options.limits, 1)),
            options: options.clone(),
            fetcher: options.fetcher.clone().unwrap_or_else(|| fetcher_for(client)),
            local,
            pins: Mutex::default(),
            review: None,
        })
    }

    /// One of a tree's. The sources that `local` names must have nothing to fetch.
    pub(in crate::view) fn of_tree(
        loaded: Loaded,
        surroundings: Surroundings,
        local: BTreeMap<String, Local>,
        Shared { pool, fetcher, review }: Shared,
    ) -> Self {
        Self {
            loaded,
            document: None,
            surroundings: Arc::new(surroundings),
            options: Options { limits: pool.limits(), ..Options::default() },
            pool,
            fetcher,
            local,
            pins: Mutex::default(),
            review: Some(review),
        }
    }

    pub fn loaded(&self) -> &Loaded {
        &self.loaded
    }

    pub fn surroundings(&self) -> &Surroundings {
        &self.surroundings
    }

    pub(in crate::view) fn document(&self) -> Option<&Node> {
        self.document.as_ref()
    }

    /// Gives a folder the name and namespace of another's release, since a chart names its objects after those.
    pub(in crate::view) fn name_folder_after(&mut self, other: &Self) {
        if let Loaded::Folder(_, own) = &mut self.loaded
            && let Loaded::Folder(_, other) | Loaded::Release(other) = &other.loaded
        {
            own.metadata = other.metadata.clone();
        }
    }

    /// Takes these versions of the git and OCI sources. No others can be fetched by a digest alone.
    pub(in crate::view) fn pin_to(&self, versions: &[SourceStatus]) {
        let sources = &self.loaded.spec().sources;
        let mut pins = Pins::new();
        for SourceStatus { name, revision } in versions {
            let can_pin = sources.iter().any(|it| it.name == *name && (it.git.is_some() || it.oci.is_some()));
            if can_pin && !self.local.contains_key(name) {
                pins.insert(name.clone(), Pin::of_revision(revision));
            }
        }
        *locked(&self.pins) = pins;
    }

    /// The git sources that follow a branch and have been fetched, each with its commit.
    pub(in crate::view) fn fetched_branches(&self) -> Vec<(Source, String)> {
        let follows = |git: &GitSource| git.tag.is_none() && git.semver.is_none() && git.commit.is_none();
        let sources = self.loaded.spec().sources.iter().filter(|source| source.git.as_deref().is_some_and(follows));
        sources.filter_map(|it| Some((it.clone(), locked(&self.pins).get(&it.name)?.digest.clone()))).collect()
    }

    /// A set's namespaces, in the order of its waves. A release is its own only member, `None`.
    async fn members(&self) -> Result<Vec<Option<Member>>> {
        let Loaded::Set(set) = &self.loaded else { return Ok(vec![None]) };
        Ok(members::find(set, &self.surroundings, &self.options).await?.into_iter().map(Some).collect())
    }

    /// One namespace of a set: `preferred` if that is a member, or else the first.
    pub(in crate::view) async fn pick_member(&self, preferred: Option<&str>) -> Result<Option<Member>> {
        let mut members: Vec<_> = self.members().await?.into_iter().flatten().collect();
        if let Some(index) =
            members.iter().position(|member| preferred.is_some() && member.place.namespace() == preferred)
        {
            return Ok(Some(members.swap_remove(index)));
        }
        if members.len() > 1 {
            self.options.on_progress.send(Progress::PickedMember(members[0].place.to_string()));
        }
        Ok(members.into_iter().next())
    }

    /// Works on the release, or on one member of a set.
    pub async fn one<T, F>(&self, member: Option<Member>, work: impl FnOnce(Unit) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let _progress = self.options.on_progress.start(1);
        work(self.unit(member).await?).await
    }

    /// Works on each release in turn.
    pub async fn each<T, F>(&self, mut work: impl FnMut(Unit) -> F) -> Result<Vec<T>>
    where
        F: Future<Output = Result<T>>,
    {
        let members = self.members().await?;
        let _progress = self.options.on_progress.start(members.len());
        let mut results = Vec::new();
        for member in members {
            let place = member.as_ref().map(|member| member.place.to_string());
            let in_place = |error: Diagnostic| match &place {
                Some(place) => error.context(place.clone()),
                None => error,
            };
            let unit = self.unit(member).await.map_err(in_place)?;
            results.push(work(unit).await.map_err(in_place)?);
            self.options.on_progress.send(Progress::RenderedOne);
        }
        Ok(results)
    }

    pub(in crate::view) async fn run<T: Send + 'static>(
        &self,
        unit: &Unit,
        job: impl FnOnce(&Pool, &Input, &dyn Host, &dyn Cluster) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        renderer::run(self.pool.clone(), unit.away.as_ref().unwrap_or(&self.surroundings).clone(), unit, job).await
    }

    pub async fn render(&self, unit: &Unit) -> Result<Rendered> {
        let rendered = self.run(unit, |pool, input, files, cluster| pool.render(input, files, cluster)).await?;
        Diagnostic::all(rendered.schema_violations.iter().map(|violation| violation.error.clone()))?;
        Ok(rendered)
    }

    /// The objects of every release, with their secrets, and the warnings, each once.
    pub async fn objects(&self) -> Result<(Vec<Node>, Vec<Diagnostic>)> {
        self.check_health_rules().await?;
        let all = self.each(|unit| async move { self.render(&unit).await }).await?;
        let mut objects = Vec::new();
        for object in all.iter().flat_map(|rendered| &rendered.objects) {
            objects.push(Node::parse_json(&object.json, &Origin::default())?);
        }
        Ok((objects, distinct(all.into_iter().flat_map(|rendered| rendered.warnings))))
    }

    /// A rule runs only once its object is applied, which is late to learn of a syntax error.
    async fn check_health_rules(&self) -> Result<()> {
        for rule in &self.loaded.spec().health.rules {
            if let HealthCode::Cel(rule) = rule.code() {
                let pool = self.pool.clone();
                blocking(move || pool.parse_cel(rule)).await?;
            }
        }
        Ok(())
    }

    async fn unit(&self, member: Option<Member>) -> Result<Unit> {
        let pins = locked(&self.pins).clone();
        let surroundings = &*self.surroundings;
        let (release, away, resolved) = match (&self.loaded, &member) {
            (Loaded::Folder(path, release), _) => {
                let keys = Keys::personal().for_folder();
                let input = folder_input(path, release, &keys);
                let files = Arc::new(Fetching::new(Disk, &self.fetcher, self.options.limits).with_keys(keys));
                return Ok(Unit { input, release: *release.clone(), member, files, sources: None, pins, away: None });
            }
            (Loaded::Release(release), _) => {
                let resolved =
                    fetch::resolve_pinned(release, surroundings, &self.fetcher, &Key::offline(), &pins).await;
                (*release.clone(), surroundings.away(release).await?, resolved)
            }
            (Loaded::Set(set), Some(member)) => {
                let release = set.release(&member.place);
                let away = surroundings.away(&release).await?;
                let resolved = members::resolve(set, member, (surroundings, away.as_ref()), &self.fetcher, &pins).await;
                (release, away, resolved)
            }
            (Loaded::Set(set), None) => {
                return Err(Diagnostic::error(format!("the set matches no {}", set.spec.noun())));
            }
        };
        let resolved = resolved?;
        locked(&self.pins).clone_from(&resolved.pins);
        let files = Arc::new(resolved.files(&self.fetcher, self.options.limits, &self.local).await?);
        let mut input = Input { review: self.review, ..resolved.input };
        // Only a release that was read from the cluster is shown as it is deployed.
        if let Some(status) = release.status.as_ref().filter(|_| self.document.is_none()) {
            input.history = Histories::of_status(status, true).current.unwrap_or_default();
        }
        let away = away.map(Arc::new);
        Ok(Unit { release, member, files: files.clone(), sources: Some(files), input, pins: resolved.pins, away })
    }
}

/// Someone who does not own this machine gets none of its logins, and only the addresses that its guard allows.
pub fn fetcher_for(client: Option<&Scoped>) -> Fetcher {
    client.and_then(Scoped::guard).map_or_else(Fetcher::personal, |guard| Fetcher::guarded((**guard).clone()))
}

pub fn distinct(warnings: impl IntoIterator<Item = Diagnostic>) -> Vec<Diagnostic> {
    let mut seen = HashSet::new();
    let mut kept = Vec::new();
    for warning in warnings {
        let is_new = seen.insert(warning.to_string());
        if is_new {
            kept.push(warning);
        }
    }
    kept
}

/// The folders that take the place of sources. Those sources then fetch nothing.
fn take_local_sources(options: &Options, sources: &mut [Source]) -> Result<BTreeMap<String, Local>> {
    let names: Vec<_> = sources.iter().map(|source| source.name.clone()).collect();
    for (name, _) in &options.sources {
        let Some(source) = sources.iter_mut().find(|source| source.name == *name) else {
            return Err(
                Diagnostic::error(format!("--source: the release has no source `{name}`")).suggest(name, &names)
            );
        };
        source.clear_files();
    }
    Ok(options.sources.iter().map(|(name, folder)| (name.clone(), Local::folder(folder.clone()))).collect())
}

fn folder_input(path: &str, release: &TemplateRelease, keys: &Keys) -> Input {
    let name = release.metadata.name.clone().unwrap_or_default();
    let namespace = release.namespace().unwrap_or_default();
    let source = engine::Source { name: name.clone(), root: path.to_owned(), path: ".".into(), ..Default::default() };
    Input {
        sources: vec![source],
        name,
        target_namespace: namespace.clone(),
        cluster: None,
        namespace,
        values: Vec::new(),
        pipeline: Default::default(),
        admin_policies: Default::default(),
        key: Key::offline(),
        age_keys: Some(keys.age_identities()),
        history: Default::default(),
        review: None,
        variables: Vec::new(),
    }
}
