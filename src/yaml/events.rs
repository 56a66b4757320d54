//! The parser's events. For a large file a second thread can make them, while the first builds the tree.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, Scope};
use std::vec;

use granit_parser::{Event, Parser, ScanError, Span, StrInput};

/// A smaller file is read before a thread would have started.
const MIN_BYTES_AHEAD: usize = 32 << 10;
const BATCH: usize = 256;
const BATCHES_AHEAD: usize = 4;
/// The parser does not recurse, and a stack counts against the limit on memory.
const STACK_BYTES: usize = 256 << 10;

static MAY_READ_AHEAD: AtomicBool = AtomicBool::new(false);

/// For a process that does one render, and so leaves a core idle. The results are the same.
pub fn allow_reading_ahead() {
    MAY_READ_AHEAD.store(true, Ordering::Relaxed);
}

type Outcome<'a> = Result<(Event<'a>, Span), ScanError>;

pub struct Events<'a> {
    text: &'a str,
    keep_comments: bool,
    supply: Supply<'a>,
}

enum Supply<'a> {
    Direct(Box<Parser<'a, StrInput<'a>>>),
    Ahead { current: vec::IntoIter<Outcome<'a>>, later: Receiver<Vec<Outcome<'a>>> },
}

fn parser(text: &str, keep_comments: bool) -> Parser<'_, StrInput<'_>> {
    let options = granit_parser::options! {
        block_scalar_eof_without_line_feed: true,
        block_scalar_indent_at_least_one: true,
        bom_inside_document_as_content: true,
        emit_comments: keep_comments,
        max_buffered_comment_events: usize::MAX,
    };
    Parser::new_from_str_with_options(text, options)
}

impl<'a> Events<'a> {
    pub fn new(text: &'a str, keep_comments: bool) -> Self {
        Self { text, keep_comments, supply: Supply::Direct(Box::new(parser(text, keep_comments))) }
    }

    pub fn gain_from_reading_ahead(&self) -> bool {
        self.text.len() >= MIN_BYTES_AHEAD && MAY_READ_AHEAD.load(Ordering::Relaxed)
    }

    /// Call it before the first event. The thread ends with the text, or when these are dropped.
    pub fn read_ahead<'scope>(&mut self, scope: &'scope Scope<'scope, '_>)
    where
        'a: 'scope,
    {
        let Self { text, keep_comments, .. } = *self;
        let (sender, later) = mpsc::sync_channel(BATCHES_AHEAD);
        let send_all = move || {
            let mut parser = parser(text, keep_comments);
            loop {
                let mut batch = Vec::with_capacity(BATCH);
                batch.extend(std::iter::from_fn(|| parser.next_event()).take(BATCH));
                let is_last = batch.len() < BATCH;
                if sender.send(batch).is_err() || is_last {
                    return;
                }
            }
        };
        if thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, send_all).is_ok() {
            self.supply = Supply::Ahead { current: vec::IntoIter::default(), later };
        }
    }
}

impl<'a> Iterator for Events<'a> {
    type Item = Outcome<'a>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match &mut self.supply {
            Supply::Direct(parser) => parser.next_event(),
            Supply::Ahead { current, later } => {
                if current.len() == 0 {
                    *current = later.recv().ok()?.into_iter();
                }
                current.next()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reading_ahead_gives_the_same_events_wherever_a_batch_ends_and_stops_with_its_reader() {
        for items in (0..20).chain(BATCH - 10..BATCH + 10).chain([BATCH * (BATCHES_AHEAD + 5)]) {
            for ending in ["", "- [\n"] {
                let text = "- a # note\n".repeat(items % 2) + &"- b\n".repeat(items) + ending;
                let read = |count, is_ahead| {
                    thread::scope(|scope| {
                        let mut events = Events::new(&text, true);
                        if is_ahead {
                            events.read_ahead(scope);
                        }
                        format!("{:?}", events.take(count).collect::<Vec<_>>())
                    })
                };
                assert_eq!(read(usize::MAX, true), read(usize::MAX, false));
                assert_eq!(read(3, true), read(3, false));
            }
        }
    }
}
