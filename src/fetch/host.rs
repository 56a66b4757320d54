//! A render's host: its own files, plus the repositories and charts that it finds it needs.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::base::{Logins, RemoteBase, Wanted};
use super::folder::{Base, Tree};
use super::footprint::{Answer, Footprint, Question, Verb};
#[cfg(feature = "cli")]
use super::keys::{Keys, Requests};
use super::vouched::Vouched;
use super::{Fetcher, Folder, LARGEST_FILE, helm};
use crate::files::{self, Chart, Dependency, Entry, Files, Host};
use crate::sandbox::Limits;
use crate::sync::locked;
use crate::yaml::{Diagnostic, Result};

/// The most repositories and revisions that one render may take bases from.
const MAX_REMOTE_BASES: usize = 32;
/// The same for the charts that it fetches.
const MAX_DEPENDENCIES: usize = 64;

pub struct Fetching<F> {
    pub(super) own: F,
    fetcher: Fetcher,
    logins: Logins,
    /// Set if the operator requires signatures.
    pub(super) vouched: Option<Vouched>,
    limits: Limits,
    /// The helm program.
    pub helm: String,
    /// If set, remote bases and dependencies stay on these versions, and any other must name its own.
    pub pinned_bases: Option<Vec<RemoteBase>>,
    /// Each remote base with the name of its folder in `checkouts`.
    bases: Mutex<BTreeMap<String, RemoteBase>>,
    checkouts: Mutex<Folder>,
    /// What the operator has yet to fetch.
    wanted: Mutex<Vec<Wanted>>,
    #[cfg(feature = "cli")]
    keys: Requests,
    /// What has been asked since [`Self::record`].
    footprint: Mutex<Option<Footprint>>,
}

impl<F: Files> Fetching<F> {
    pub fn new(own: F, fetcher: &Fetcher, limits: Limits) -> Self {
        Self {
            own,
            fetcher: fetcher.clone(),
            logins: Logins::default(),
            vouched: None,
            limits,
            helm: "helm".to_owned(),
            pinned_bases: None,
            bases: Mutex::default(),
            checkouts: Mutex::default(),
            wanted: Mutex::default(),
            #[cfg(feature = "cli")]
            keys: Requests::default(),
            footprint: Mutex::default(),
        }
    }

    pub(super) fn with_logins(self, logins: Logins) -> Self {
        Self { logins, ..self }
    }

    #[cfg(feature = "cli")]
    pub fn with_keys(self, keys: Keys) -> Self {
        Self { keys: Requests::new(keys), ..self }
    }

    /// Those that were fetched so far, by address, since their order counts in stored digests.
    pub fn remote_bases(&self) -> Vec<RemoteBase> {
        let mut bases: Vec<_> = locked(&self.bases).values().cloned().collect();
        bases.sort();
        bases
    }

    /// Fails if the last render stopped for something that no signature covers, and one must.
    pub fn check_wanted(&self) -> Result<()> {
        let Some(vouched) = &self.vouched else { return Ok(()) };
        locked(&self.wanted).iter().try_for_each(|wanted| vouched.check(wanted))
    }

    /// Fetches what the last render stopped for, if it did. Then it must run again.
    ///
    /// The operator's workers are shared, so none of them waits for a server.
    #[cfg(feature = "cli")]
    pub async fn fetch_wanted(self: &std::sync::Arc<Self>, namespace: &str) -> Result<()>
    where
        F: Send + Sync + 'static,
    {
        let this = self.clone();
        let all = std::mem::take(&mut *locked(&self.wanted));
        let fetch = move |fetcher: &Fetcher| {
            this.keys.answer_pending(fetcher)?;
            for wanted in all {
                this.fetch_base(&wanted).map_err(|error| match &wanted {
                    Wanted::Git { .. } => error.context("remote base"),
                    Wanted::Chart(chart) => error.context(format_args!("dependency `{}`", chart.name)),
                })?;
            }
            Ok(())
        };
        self.fetcher.run(namespace, fetch).await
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
                let base = Box::new(base.wanted().name());
                Question { base: Some(base), path: within.into(), verb }
            }
            None => Question { base: None, path: path.into(), verb },
        };
        footprint.0.entry(question).or_insert_with(answer);
    }

    /// What these files say to the questions of an earlier render. It fetches the bases that they are about.
    #[cfg(feature = "cli")]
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
                        let wanted = Wanted::named(url, reference);
                        this.folder_of(&wanted).map_or_else(|| this.fetch_base(&wanted), Ok)?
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

    fn folder_of(&self, wanted: &Wanted) -> Option<String> {
        locked(&self.bases).iter().find(|(_, base)| base.wanted() == *wanted).map(|(folder, _)| folder.clone())
    }

    /// Whether the last render lacked something that [`Self::fetch_wanted`] gets.
    #[cfg(feature = "cli")]
    pub fn wants_more(&self) -> bool {
        !locked(&self.wanted).is_empty() || self.keys.has_pending()
    }

    /// Whether a render was refused a key by a service, which may give it the next time.
    #[cfg(feature = "cli")]
    pub fn has_key_service_failed(&self) -> bool {
        self.keys.has_service_failed()
    }

    /// The folder that holds it. Only the command line waits here for the server.
    fn require(&self, wanted: Wanted) -> Result<String> {
        // What would be fetched and then not found again under its name would be asked for without end.
        let (url, reference) = wanted.name();
        if Wanted::named(&url, &reference) != wanted {
            return Err(Diagnostic::error("its address or its name is not allowed"));
        }
        if let Some(folder) = self.folder_of(&wanted) {
            return Ok(folder);
        }
        let mut waiting = locked(&self.wanted);
        let known: Vec<_> = locked(&self.bases).values().map(RemoteBase::wanted).collect();
        let others = known.iter().chain(&*waiting).filter(|it| it.is_chart() == wanted.is_chart() && **it != wanted);
        let (limit, what) =
            if wanted.is_chart() { (MAX_DEPENDENCIES, "dependencies") } else { (MAX_REMOTE_BASES, "remote bases") };
        if others.count() >= limit {
            return Err(Diagnostic::error(format!("the render is past its limit of {limit} {what}")));
        }
        if self.fetcher.is_personal() {
            drop(waiting);
            return self.fetch_base(&wanted);
        }
        if !waiting.contains(&wanted) {
            waiting.push(wanted);
        }
        Err(Diagnostic::error("it is not fetched yet"))
    }

    fn fetch_base(&self, wanted: &Wanted) -> Result<String> {
        let pinned = self.pinned_bases.as_ref().map(|pinned| pinned.iter().find(|base| base.wanted() == *wanted));
        let base = match pinned {
            Some(Some(base)) => base.clone(),
            Some(None) if !wanted.is_fixed() => {
                let what = if wanted.is_chart() { "version" } else { "commit" };
                return Err(Diagnostic::error("it is not in the set's revision").help(format!(
                    "name its {what}, or change the set's annotation trel.dev/reconcile to look for bases again"
                )));
            }
            _ => wanted.look_up(&self.fetcher, &self.logins)?,
        };
        let tree = Tree { base: Base::Snapshot(base.files(&self.fetcher, &self.logins)?), ..Tree::default() };
        let mut bases = locked(&self.bases);
        let mut folder = base.folder();
        while bases.contains_key(&folder) {
            folder.push('+');
        }
        locked(&self.checkouts).insert(&folder, tree)?;
        bases.insert(folder.clone(), base);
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
        if let (Some(vouched), Ok(content)) = (&self.vouched, &answer) {
            vouched.note(path, content);
        }
        answer
    }

    fn walk(&self, folder: &str) -> Result<Vec<String>> {
        let answer = self.ask(folder, |files| files.walk(folder));
        self.note(Verb::Walk, folder, || Answer::walked(&answer));
        answer
    }

    fn walk_chart(&self, folder: &str) -> Result<Vec<String>> {
        let answer = self.ask(folder, |files| files.walk_chart(folder));
        self.note(Verb::WalkChart, folder, || Answer::walked(&answer));
        answer
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let answer = self.ask(folder, |files| files.list(folder));
        self.note(Verb::List, folder, || Answer::walked(&answer));
        answer
    }
}

impl<F: Files> Host for Fetching<F> {
    fn checkout(&self, url: &str, reference: &str) -> Result<String> {
        self.require(Wanted::Git { url: url.to_owned(), reference: reference.to_owned() })
    }

    fn dependency(&self, dependency: &Dependency) -> Result<String> {
        self.require(Wanted::Chart(dependency.clone()))
    }

    #[cfg(feature = "cli")]
    fn unwrap_keys(&self, request: &files::KeyRequest) -> Result<files::Unwrapped> {
        self.keys.ask(&self.fetcher, request)
    }

    fn download(&self, url: &str) -> Result<Vec<u8>> {
        if !self.fetcher.is_personal() {
            return Err(Diagnostic::error("the operator does not download single files, which have no revision")
                .help("add it as an `http` source, or name its git repository as a base"));
        }
        #[cfg(feature = "cli")]
        return super::web::file(&self.fetcher, url, LARGEST_FILE);
        #[cfg(not(feature = "cli"))]
        Err(Diagnostic::error(format!("this build of trel has no HTTP client to download {url} with")))
    }

    fn template(&self, chart: &Chart) -> Result<Vec<u8>> {
        self.helm().template(chart, self)
    }

    fn install(&self, chart: &Chart, target: &files::Target, answer: &files::Answer<'_>) -> Result<files::Installed> {
        self.helm().install(chart, target, self, answer)
    }
}
