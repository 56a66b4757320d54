//! Renders local work again whenever one of its files is saved.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::{Notify, watch};

use crate::connection::Scoped;
use crate::sync::Task;
use crate::view::diff::Diff;
use crate::view::draft::{Draft, Reach, Work};
use crate::yaml::{Diagnostic, Result};

/// An editor saves in several steps.
const SETTLE: Duration = Duration::from_millis(60);
const NOTICEABLE: Duration = Duration::from_millis(400);
const MAX_FOLDERS: usize = 10_000;

#[derive(Clone, Default)]
pub struct Progress {
    /// The last render that succeeded.
    pub draft: Option<Arc<Draft>>,
    /// Counts those.
    pub serial: u64,
    /// What the last save that changed an object has changed.
    pub changes: Option<Arc<Diff>>,
    /// Why the latest render has failed.
    pub error: Option<Diagnostic>,
    /// Why some saves go unnoticed.
    pub unwatched: Option<Diagnostic>,
    pub took: Duration,
    /// A newer render is under way, and takes long.
    pub is_outdated: bool,
}

pub struct Workspace {
    pub work: Work,
    pub progress: watch::Receiver<Progress>,
    _task: Task,
}

impl Workspace {
    pub fn start(work: Work, client: Option<Scoped>) -> Result<Self> {
        let saved = Arc::new(Notify::new());
        let folders = Folders::new(saved.clone())?;
        let (sender, progress) = watch::channel(Progress::default());
        let task = Task::spawn(follow(work.clone(), client, folders, saved, sender));
        Ok(Self { work, progress, _task: task })
    }
}

async fn follow(
    work: Work,
    client: Option<Scoped>,
    mut folders: Folders,
    saved: Arc<Notify>,
    sender: watch::Sender<Progress>,
) {
    let mut progress = Progress::default();
    let mut read = BTreeSet::new();
    loop {
        // Each time, since a save can make a folder.
        progress.unwatched = tokio::task::block_in_place(|| folders.watch(work.reach(), &read)).err();
        let start = Instant::now();
        let mut drafting = std::pin::pin!(work.draft(client.as_ref()));
        let (draft, now_read) = match tokio::time::timeout(NOTICEABLE, &mut drafting).await {
            Ok(drafted) => drafted,
            Err(_) => {
                sender.send_modify(|shown| shown.is_outdated = true);
                drafting.await
            }
        };
        progress.took = start.elapsed();
        progress.record(draft);
        sender.send_replace(progress.clone());
        // A file in a folder that was not watched yet may have been saved meanwhile.
        if now_read.is_subset(&read) {
            saved.notified().await;
            tokio::time::sleep(SETTLE).await;
            saved.notified().now_or_never();
        }
        read.extend(now_read);
    }
}

impl Progress {
    fn record(&mut self, draft: Result<Draft>) {
        self.error = draft.as_ref().err().cloned();
        let Ok(draft) = draft else { return };
        let changes = self.draft.as_ref().and_then(|older| draft.snapshot.changes_since(&older.snapshot).ok());
        if let Some(changes) = changes.filter(Diff::has_changes) {
            self.changes = Some(changes.into());
        }
        self.draft = Some(draft.into());
        self.serial += 1;
    }
}

/// Watches folders and not files, since an editor saves by putting a new file in the place of the old.
struct Folders(RecommendedWatcher);

impl Folders {
    fn new(saved: Arc<Notify>) -> Result<Self> {
        let on_event = move |event: notify::Result<notify::Event>| {
            // A render's own reads are events too.
            if !event.is_ok_and(|event| matches!(event.kind, EventKind::Access(_))) {
                saved.notify_one();
            }
        };
        notify::recommended_watcher(on_event).map(Self).map_err(cannot_watch)
    }

    fn watch(&mut self, Reach { trees, mut folders }: Reach, read: &BTreeSet<PathBuf>) -> Result<()> {
        folders.extend(read.iter().cloned());
        for tree in &trees {
            folders.extend(folders_below(tree).take(MAX_FOLDERS + 1));
        }
        let real: BTreeSet<_> = folders.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
        for folder in real.iter().take(MAX_FOLDERS) {
            self.0.watch(folder, RecursiveMode::NonRecursive).map_err(cannot_watch)?;
        }
        if real.len() > MAX_FOLDERS {
            return Err(Diagnostic::warning(format!("only the first {MAX_FOLDERS} folders are watched for saves")));
        }
        Ok(())
    }
}

/// Without the hidden ones, and those that git ignores.
fn folders_below(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = ignore::Walk::new(root).flatten();
    entries.filter(|entry| entry.file_type().is_some_and(|kind| kind.is_dir())).map(ignore::DirEntry::into_path)
}

fn cannot_watch(error: notify::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot watch for saves: {error}"))
}
