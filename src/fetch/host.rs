//! A render's host: its own files, plus the repositories and charts that it finds it needs.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::address::Address;
use super::credentials::Credentials;
use super::folder::{Base, Tree};
use super::footprint::{Answer, Footprint, Question, Verb};
use super::git::{Git, Reference, SCHEMES};
use super::{Fetcher, Folder, LARGEST_FILE, helm};
use crate::engine::Fields;
use crate::files::{self, Chart, Entry, Files, Host};
use crate::sandbox::Limits;
use crate::sync::locked;
use crate::yaml::{Diagnostic, Result};

/// The most repositories and revisions that one render may take bases from.
const MAX_REMOTE_BASES: usize = 32;

pub struct Fetching<F> {
    own: F,
    fetcher: Fetcher,
    logins: Logins,
    limits: Limits,
    /// The helm program.
    pub helm: String,
    /// If set, remote bases stay on these commits, and any other must name its own.
    pub pinned_bases: Option<Vec<RemoteBase>>,
    /// Each remote base with the name of its folder in `checkouts`.
    bases: Mutex<BTreeMap<String, RemoteBase>>,
    checkouts: Mutex<Folder>,
    /// The address and reference of a base that the operator has yet to fetch.
    wanted: Mutex<Option<(String, String)>>,
    /// What has been asked since [`Self::record`].
    footprint: Mutex<Option<Footprint>>,
}

/// A repository that a kustomization named, and the commit that was taken.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RemoteBase {
    url: String,
    reference: String,
    commit: String,
}

impl RemoteBase {
    pub fn fields(&self) -> Fields {
        let Self { url, reference, commit } = self;
        Fields::default().with("url", url).with("reference", reference).with("commit", commit)
    }

    /// What a kustomization calls it, whatever the commit.
    pub fn name(&self) -> (&str, &str) {
        (&self.url, &self.reference)
    }

    /// Whether a new render would take another commit. It blocks for one `ls-remote`.
    pub(super) fn has_moved(&self, fetcher: &Fetcher, logins: &Logins) -> Result<bool> {
        let git = Git { fetcher, url: &self.url, credentials: &logins.at(&self.url) };
        Ok(git.pin(&Reference::named(&self.reference))?.digest != self.commit)
    }
}

/// The addresses of a release's git sources, with their credentials.
#[derive(Default)]
pub(super) struct Logins(pub Vec<(String, Credentials)>);

impl Logins {
    /// A remote base is fetched with the credentials of the first source on its server that has any.
    fn at(&self, url: &str) -> Credentials {
        let server = |url: &str| Address::parse(url, SCHEMES).ok();
        let is_there = |own: &str| server(own).zip(server(url)).is_some_and(|(own, base)| own.is_same_server(&base));
        let found = self.0.iter().find(|(own, credentials)| !credentials.is_empty() && is_there(own));
        found.map(|(_, credentials)| credentials.clone()).unwrap_or_default()
    }
}

impl<F: Files> Fetching<F> {
    pub fn new(own: F, fetcher: &Fetcher, limits: Limits) -> Self {
        Self {
            own,
            fetcher: fetcher.clone(),
            logins: Logins::default(),
            limits,
            helm: "helm".to_owned(),
            pinned_bases: None,
            bases: Mutex::default(),
            checkouts: Mutex::default(),
            wanted: Mutex::default(),
            footprint: Mutex::default(),
        }
    }

    pub(super) fn with_logins(self, logins: Logins) -> Self {
        Self { logins, ..self }
    }

    /// Those that were fetched so far, by address, since their order counts in stored digests.
    pub fn remote_bases(&self) -> Vec<RemoteBase> {
        let mut bases: Vec<_> = locked(&self.bases).values().cloned().collect();
        bases.sort();
        bases
    }

    /// Fetches the base at which the last render stopped, if it did. Then it must run again.
    ///
    /// The operator's workers are shared, so none of them waits for a server.
    #[cfg(feature = "operator")]
    pub async fn fetch_wanted(self: &std::sync::Arc<Self>, namespace: &str) -> Result<()>
    where
        F: Send + Sync + 'static,
    {
        let this = self.clone();
        let wanted = locked(&self.wanted).take();
        let Some((url, reference)) = wanted else { return Ok(()) };
        let fetched = self.fetcher.run(namespace, move |_| this.fetch_base(&url, &reference)).await;
        fetched.map(drop).map_err(|error| error.context("remote base"))
    }

    /// Notes every question about a file from now on, until [`Self::take_footprint`].
    pub fn record(&self) {
        *locked(&self.footprint) = Some(Footprint::default());
    }

    pub fn take_footprint(&self) -> Footprint {
        locked(&self.footprint).take().unwrap_or_default()
    }

    fn note(&self, verb: Verb, path: &str, answer: impl FnOnce() -> Answer) {
        let mut footprint = locked(&self.footprint);
        let Some(footprint) = footprint.as_mut() else { return };
        let path = files::join(".", path);
        let (folder, within) = path.split_once('/').unwrap_or((&path, "."));
        let question = match locked(&self.bases).get(folder) {
            Some(base) => {
                let base = Box::new((base.url.clone(), base.reference.clone()));
                Question { base: Some(base), path: within.into(), verb }
            }
            None => Question { base: None, path: path.into(), verb },
        };
        footprint.0.entry(question).or_insert_with(answer);
    }

    /// What these files say to the questions of an earlier render. It fetches the bases that they are about.
    #[cfg(feature = "operator")]
    pub async fn replay(self: &std::sync::Arc<Self>, namespace: &str, questions: Vec<Question>) -> Result<Footprint>
    where
        F: Send + Sync + 'static,
    {
        let this = self.clone();
        let replay = move |_: &Fetcher| {
            let mut footprint = Footprint::default();
            let mut spent = std::time::Duration::ZERO;
            for question in questions {
                let folder = match question.base.as_deref() {
                    Some((url, reference)) => {
                        this.folder_of(url, reference).map_or_else(|| this.fetch_base(url, reference), Ok)?
                    }
                    None => ".".to_owned(),
                };
                let path = files::join(&folder, &question.path);
                // The same questions can take far longer of other files than they did in the render.
                let asked = std::time::Instant::now();
                let answer = this.ask(&path, |files| Answer::ask(files, question.verb, &path));
                spent += asked.elapsed();
                this.limits.check_time(spent)?;
                footprint.0.insert(question, answer);
            }
            Ok(footprint)
        };
        self.fetcher.run(namespace, replay).await
    }

    fn folder_of(&self, url: &str, reference: &str) -> Option<String> {
        locked(&self.bases).iter().find(|(_, base)| base.name() == (url, reference)).map(|(folder, _)| folder.clone())
    }

    pub fn wants_base(&self) -> bool {
        locked(&self.wanted).is_some()
    }

    fn fetch_base(&self, url: &str, reference: &str) -> Result<String> {
        let git = Git { fetcher: &self.fetcher, url, credentials: &self.logins.at(url) };
        let is_it = |base: &&RemoteBase| base.url == url && base.reference == reference;
        let commit =
            match (self.pinned_bases.as_ref().map(|pinned| pinned.iter().find(is_it)), Reference::named(reference)) {
                (Some(Some(pinned)), _) => pinned.commit.clone(),
                (None, named) | (_, named @ Reference::Commit(_)) => git.pin(&named)?.digest,
                (Some(None), _) => {
                    return Err(Diagnostic::error("it is not in the set's revision").help(
                        "name its commit, or change the set's annotation trel.dev/reconcile to look for bases again",
                    ));
                }
            };
        let tree = Tree { base: Base::Snapshot(git.snapshot(&commit)?), ..Tree::default() };
        let mut bases = locked(&self.bases);
        // No source can have an `@` in its name.
        let name = url.trim_end_matches('/').rsplit(['/', ':', '@']).next().unwrap_or_default();
        let mut folder = format!("{}@{}", name.trim_end_matches(".git"), &commit[..12]);
        while bases.contains_key(&folder) {
            folder.push('+');
        }
        locked(&self.checkouts).insert(&folder, tree)?;
        bases.insert(folder.clone(), RemoteBase { url: url.to_owned(), reference: reference.to_owned(), commit });
        Ok(folder)
    }

    fn helm(&self) -> helm::Helm<'_> {
        helm::Helm { program: &self.helm, limits: self.limits, is_personal: self.fetcher.is_personal() }
    }

    fn ask<T>(&self, path: &str, question: impl FnOnce(&dyn Files) -> T) -> T {
        let checkouts = locked(&self.checkouts);
        let is_fetched = path.split('/').next().is_some_and(|first| checkouts.by_name.contains_key(first));
        question(if is_fetched { &*checkouts } else { &self.own })
    }
}

impl<F: Files> Files for Fetching<F> {
    fn locate(&self, path: &str) -> Result<Option<Entry>> {
        let answer = self.ask(path, |files| files.locate(path));
        self.note(Verb::Locate, path, || Answer::located(&answer));
        answer
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        let answer = self.ask(path, |files| files.read(path));
        self.note(Verb::Read, path, || Answer::read(&answer));
        answer
    }

    fn walk(&self, folder: &str) -> Result<Vec<String>> {
        let answer = self.ask(folder, |files| files.walk(folder));
        self.note(Verb::Walk, folder, || Answer::walked(&answer));
        answer
    }
}

impl<F: Files> Host for Fetching<F> {
    fn checkout(&self, url: &str, reference: &str) -> Result<String> {
        if let Some(folder) = self.folder_of(url, reference) {
            return Ok(folder);
        }
        if locked(&self.bases).len() == MAX_REMOTE_BASES {
            return Err(Diagnostic::error(format!("the render is past its limit of {MAX_REMOTE_BASES} remote bases")));
        }
        if self.fetcher.is_personal() {
            return self.fetch_base(url, reference);
        }
        *locked(&self.wanted) = Some((url.to_owned(), reference.to_owned()));
        Err(Diagnostic::error("the base is not fetched yet"))
    }

    fn download(&self, url: &str) -> Result<Vec<u8>> {
        if !self.fetcher.is_personal() {
            return Err(Diagnostic::error("the operator does not download single files, which have no revision")
                .help("add it as an `http` source, or name its git repository as a base"));
        }
        #[cfg(feature = "operator")]
        return super::web::file(&self.fetcher, url, LARGEST_FILE);
        #[cfg(not(feature = "operator"))]
        Err(Diagnostic::error(format!("this build of trel has no HTTP client to download {url} with")))
    }

    fn template(&self, chart: &Chart) -> Result<Vec<u8>> {
        self.helm().template(chart, self)
    }

    fn install(&self, chart: &Chart, target: &files::Target, answer: &files::Answer<'_>) -> Result<files::Installed> {
        self.helm().install(chart, target, self, answer)
    }
}
