//! Errors and warnings as plain data: a snippet in a terminal, one line in a condition.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde::{Deserialize, Serialize};

use super::Origin;
use super::text::printable;

pub type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// A longer line, such as minified JSON, is named but not quoted.
const LONGEST_QUOTE: usize = 400;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnostic(Box<Details>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Details {
    is_warning: bool,
    message: String,
    primary: Option<Label>,
    related: Vec<Label>,
    notes: Vec<String>,
    help: Option<String>,
    /// Further problems found in the same pass.
    others: Vec<Diagnostic>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Label {
    file: String,
    line: u32,
    /// The quoted line, and the byte in it to point at.
    quote: Option<(String, usize)>,
    text: String,
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Self {
        Self(Box::new(Details { message: message.into(), ..Details::default() }))
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self(Box::new(Details { is_warning: true, message: message.into(), ..Details::default() }))
    }

    /// Fails with all of these problems at once, or succeeds if there are none.
    pub fn all(problems: impl IntoIterator<Item = Diagnostic>) -> Result<()> {
        let mut problems = problems.into_iter();
        let Some(mut first) = problems.next() else { return Ok(()) };
        for mut problem in problems {
            let nested = std::mem::take(&mut problem.0.others);
            first.0.others.push(problem);
            first.0.others.extend(nested);
        }
        Err(first)
    }

    /// Says where the problem is, unless an inner stage, which knows better, already has.
    pub fn at(mut self, origin: &Origin) -> Self {
        if self.0.primary.is_none() {
            self.0.primary = Label::new(origin, String::new());
        }
        self
    }

    /// Points at a second place, such as the other definition or a caller, unless its line is shown already.
    pub fn related(mut self, origin: &Origin, text: impl Into<String>) -> Self {
        let label = Label::new(origin, text.into());
        let mut shown = self.0.primary.iter().chain(&self.0.related);
        let is_new = |label: &Label| !shown.any(|own| (own.line, &own.file) == (label.line, &label.file));
        let label = label.filter(is_new);
        self.0.related.extend(label);
        self
    }

    pub fn into_error(mut self) -> Self {
        self.0.is_warning = false;
        self
    }

    pub fn into_warning(mut self) -> Self {
        self.0.is_warning = true;
        self.0.others = self.0.others.into_iter().map(Self::into_warning).collect();
        self
    }

    pub fn with_message(mut self, message: impl Into<String>) -> Self {
        self.0.message = message.into();
        self
    }

    pub fn is_warning(&self) -> bool {
        self.0.is_warning
    }

    pub fn is_placed(&self) -> bool {
        self.0.primary.is_some()
    }

    /// Adds a detail that only the terminal shows.
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.0.notes.push(note.into());
        self
    }

    /// Says what to do about it.
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }

    /// Suggests the candidate that `name` is most likely a misspelling of.
    pub fn suggest<S: AsRef<str>>(self, name: &str, candidates: impl IntoIterator<Item = S>) -> Self {
        match did_you_mean(name, candidates) {
            Some(likely) => self.help(format!("did you mean `{likely}`?")),
            None => self,
        }
    }

    /// Puts what was being done in front of the message.
    pub fn context(mut self, doing: impl fmt::Display) -> Self {
        self.0.message = format!("{doing}: {}", self.0.message);
        self
    }

    /// Keeps the place and replaces all that is said about it.
    pub fn reworded(self, message: impl Into<String>) -> Self {
        Self(Box::new(Details { message: message.into(), primary: self.0.primary, ..Details::default() }))
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// Rewrites the message of each of its problems.
    pub fn reword(&mut self, rewrite: &dyn Fn(&str) -> String) {
        self.0.message = rewrite(&self.0.message);
        for other in &mut self.0.others {
            other.reword(rewrite);
        }
    }

    /// Gives the files that it points at other names.
    pub fn rename_files(&mut self, rename: &dyn Fn(&str) -> String) {
        for label in self.0.primary.iter_mut().chain(&mut self.0.related) {
            label.file = rename(&label.file);
        }
        for other in &mut self.0.others {
            other.rename_files(rename);
        }
    }

    /// Rewrites every text that could hold a value, to mask secrets. A quote that it changes is dropped.
    pub fn scrub(&mut self, mask: &dyn Fn(&str) -> String) {
        let Details { message, primary, related, notes, help, others, is_warning: _ } = &mut *self.0;
        for text in std::iter::once(message).chain(notes).chain(help) {
            *text = mask(text);
        }
        for label in primary.iter_mut().chain(related) {
            label.text = mask(&label.text);
            label.quote.take_if(|(line, _)| mask(line) != *line);
        }
        others.iter_mut().for_each(|other| other.scrub(mask));
    }

    /// Names the lines for which `is_private` holds, and does not quote them.
    pub fn unquote(&mut self, is_private: &dyn Fn(&str) -> bool) {
        for label in self.0.primary.iter_mut().chain(&mut self.0.related) {
            label.quote.take_if(|(line, _)| is_private(line));
        }
        self.0.others.iter_mut().for_each(|other| other.unquote(is_private));
    }

    /// The long form, with the user's lines quoted. Its only control sequences are its own colours.
    pub fn render(&self, colour: bool) -> String {
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        let problems = std::iter::once(self).chain(&self.0.others);
        problems.map(|problem| renderer.render(&[problem.printable().group()])).collect::<Vec<_>>().join("\n\n")
    }

    /// This problem alone, with its control characters escaped.
    fn printable(&self) -> Self {
        let Details { is_warning, message, primary, related, notes, help, others: _ } = &*self.0;
        Self(Box::new(Details {
            is_warning: *is_warning,
            message: printable(message),
            primary: primary.as_ref().map(Label::printable),
            related: related.iter().map(Label::printable).collect(),
            notes: notes.iter().map(|note| printable(note)).collect(),
            help: help.as_deref().map(printable),
            others: Vec::new(),
        }))
    }

    fn group(&self) -> Group<'_> {
        let details = &self.0;
        let level = if details.is_warning { Level::WARNING } else { Level::ERROR };
        let mut group = Group::with_title(level.primary_title(&details.message));
        let primary = details.primary.iter().map(|label| (label, AnnotationKind::Primary));
        for (label, kind) in primary.chain(details.related.iter().map(|label| (label, AnnotationKind::Context))) {
            group = match &label.quote {
                Some((line, column)) => {
                    let text = Some(label.text.as_str()).filter(|text| !text.is_empty());
                    let span = kind.span(*column..line.trim_end().len().max(*column)).label(text);
                    let snippet = Snippet::source(line).path(&label.file).line_start(label.line as usize);
                    group.element(snippet.annotation(span))
                }
                None if label.text.is_empty() => group.element(annotate_snippets::Origin::path(label.place())),
                None => group.element(Level::NOTE.message(format!("{}: {}", label.place(), label.text))),
            };
        }
        group
            .elements(details.notes.iter().map(|note| Level::NOTE.message(note)))
            .elements(details.help.iter().map(|help| Level::HELP.message(help)))
    }
}

impl Label {
    fn new(origin: &Origin, text: String) -> Option<Self> {
        let quote = origin
            .public_quote()
            .filter(|(line, column)| line.len() <= LONGEST_QUOTE && line.is_char_boundary(*column));
        Some(Self {
            file: origin.file()?.name.clone(),
            line: origin.line(),
            quote: quote.map(|(line, column)| (line.to_owned(), column)),
            text,
        })
    }

    fn printable(&self) -> Self {
        let quote = |(line, column): &(String, usize)| {
            let (before, after) = line.split_at_checked(*column)?;
            let before = printable(before);
            Some((format!("{before}{}", printable(after)), before.len()))
        };
        Self {
            file: printable(&self.file).replace('\n', "\\n"),
            line: self.line,
            quote: self.quote.as_ref().and_then(quote),
            text: printable(&self.text),
        }
    }

    fn place(&self) -> String {
        if self.line == 0 { self.file.clone() } else { format!("{}:{}", self.file, self.line) }
    }
}

/// The one-line form: `file:line: cause (other places); what to do`.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(label) = &self.0.primary {
            write!(f, "{}: ", label.place())?;
        }
        f.write_str(&self.0.message.lines().map(str::trim).collect::<Vec<_>>().join(" "))?;
        for label in &self.0.related {
            write!(f, " ({}: {})", label.place(), label.text)?;
        }
        if let Some(help) = &self.0.help {
            write!(f, "; {help}")?;
        }
        self.0.others.iter().try_for_each(|other| write!(f, "; {other}"))
    }
}

impl std::error::Error for Diagnostic {}

/// The candidate closest to `name`, if it is close enough to be a misspelling.
pub fn did_you_mean<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<String> {
    let tolerance = (name.len() / 3).clamp(1, 4);
    let folded = name.to_lowercase();
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref() != name && candidate.as_ref().len().abs_diff(name.len()) <= tolerance)
        .map(|candidate| (strsim::osa_distance(&folded, &candidate.as_ref().to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= tolerance && *distance < name.len())
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate.as_ref().to_owned())
}
