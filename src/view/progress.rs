//! What a view tells its caller before it returns.

use std::sync::Arc;

use crate::yaml::Diagnostic;

pub enum Progress {
    /// It holds even if the view then fails, and may explain why.
    Warning(Diagnostic),
    /// The view is of one namespace of a set, and the caller did not say which.
    PickedMember(String),
    /// This many releases will be rendered.
    Started(usize),
    RenderedOne,
    /// It follows each `Started`, also after a failure.
    Finished,
}

/// The default ignores everything.
#[derive(Clone, Default)]
pub struct OnProgress(Option<Arc<dyn Fn(Progress) + Send + Sync>>);

impl OnProgress {
    pub fn new(callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(callback)))
    }

    pub(super) fn send(&self, progress: Progress) {
        if let Some(callback) = &self.0 {
            callback(progress);
        }
    }

    pub(super) fn warn(&self, warning: Diagnostic) {
        self.send(Progress::Warning(warning));
    }

    pub(super) fn start(&self, releases: usize) -> FinishOnDrop<'_> {
        self.send(Progress::Started(releases));
        FinishOnDrop(self)
    }
}

pub(super) struct FinishOnDrop<'a>(&'a OnProgress);

impl Drop for FinishOnDrop<'_> {
    fn drop(&mut self) {
        self.0.send(Progress::Finished);
    }
}
