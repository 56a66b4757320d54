//! Shows on standard error that work is going on.

use std::sync::Mutex;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::output;
use super::style::{PLAIN, paint};
use crate::sync::locked;
use crate::view::progress::{OnProgress, Progress};

/// A bar on standard error, if that is a terminal, which is cleared when dropped. Without a total it only spins.
pub fn bar(doing: &str, total: Option<usize>) -> ProgressBar {
    let layout = if total.is_some() { "{spinner} [{bar:24}] {pos}/{len} {wide_msg}" } else { "{spinner} {wide_msg}" };
    let style = ProgressStyle::with_template(layout).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(total.unwrap_or(0) as u64).with_style(style.progress_chars("=> "));
    let bar = bar.with_message(doing.to_owned()).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

/// Shows what a command waits for: beside a bar on a terminal, and elsewhere as a line whenever it changes.
pub struct Waiting {
    pub bar: ProgressBar,
    said: String,
}

impl Waiting {
    pub fn new(total: Option<usize>) -> Self {
        Self { bar: bar("waiting for the operator", total), said: String::new() }
    }

    pub fn say(&mut self, news: String) {
        if self.bar.is_hidden() && news != self.said {
            output::remark(paint(PLAIN, &news));
        }
        self.bar.set_message(paint(PLAIN, &news));
        self.said = news;
    }
}

/// Shows what a view reports while it works.
pub fn of_views() -> OnProgress {
    let shown = Mutex::new(None);
    OnProgress::new(move |progress| match progress {
        Progress::Warning(warning) => output::report(&warning),
        Progress::PickedMember(place) => {
            output::remark(format_args!("this is for the {place}; --for picks another"));
        }
        Progress::Started(releases) => *locked(&shown) = Some(bar("rendering", (releases > 1).then_some(releases))),
        Progress::RenderedOne => {
            if let Some(bar) = &*locked(&shown) {
                bar.inc(1);
            }
        }
        Progress::Finished => *locked(&shown) = None,
    })
}
