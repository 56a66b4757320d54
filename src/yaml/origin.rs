//! Where a node came from: a file, a line in it, and the step of the pipeline that brought the file in.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::{Diagnostic, Result, private, text};

const QUOTE_REACH: usize = 2 << 10;

/// One input, kept whole so that diagnostics can quote it.
#[derive(Debug)]
pub struct SourceFile {
    /// The name that messages show.
    pub name: String,
    pub text: String,
    /// The source or overlay that this file belongs to, in the user's words. Empty outside a release.
    pub step: String,
    /// The text of a secret file is never quoted.
    pub secret: bool,
    /// For text that is embedded in the named file, the number of lines above it there.
    pub lines_before: u32,
    private_lines: OnceLock<Vec<usize>>,
}

impl SourceFile {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            text: text.into(),
            step: String::new(),
            secret: false,
            lines_before: 0,
            private_lines: OnceLock::new(),
        }
    }

    /// Decodes UTF-8, or UTF-16 that starts with a byte order mark.
    pub fn decode(name: impl Into<String>, bytes: &[u8]) -> Result<Self> {
        let name = name.into();
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        let first_malformed = if malformed { text.find(char::REPLACEMENT_CHARACTER) } else { None };
        let file = Self::new(name, text);
        match first_malformed {
            None => Ok(file),
            Some(offset) => Err(Diagnostic::error("the file is not valid UTF-8")
                .at(&Origin::at_offset(&Arc::new(Self { secret: true, ..file }), offset))
                .help("save it as UTF-8")),
        }
    }

    pub fn in_step(self, step: impl Into<String>) -> Self {
        Self { step: step.into(), ..self }
    }

    pub fn below_lines(self, lines_before: u32) -> Self {
        Self { lines_before, ..self }
    }

    pub fn with_secret(self, secret: bool) -> Self {
        Self { secret, ..self }
    }
}

/// A position in a file. The default is no position, for nodes that trel makes up.
#[derive(Clone, Default)]
pub struct Origin {
    file: Option<Arc<SourceFile>>,
    line: u32,
    offset: u32,
}

impl Origin {
    /// `line` counts from 1, and `offset` in bytes from the start of the file.
    pub fn new(file: &Arc<SourceFile>, line: u32, offset: u32) -> Self {
        Self { file: Some(file.clone()), line: line + file.lines_before, offset }
    }

    /// Counts lines to find the position, so it is for errors and not for every node.
    pub fn at_offset(file: &Arc<SourceFile>, offset: usize) -> Self {
        let before = file.text.as_bytes().get(..offset).unwrap_or(file.text.as_bytes());
        let line = before.iter().filter(|&&byte| byte == b'\n').count() + 1;
        Self::new(file, line as u32, before.len() as u32)
    }

    /// Something that has a name but no text, such as a flag or a generated field.
    pub fn named(name: impl Into<String>) -> Self {
        Self::new(&Arc::new(SourceFile::new(name, "")), 0, 0)
    }

    pub fn file(&self) -> Option<&Arc<SourceFile>> {
        self.file.as_ref()
    }

    /// The line from 1, or 0 where there is none.
    pub fn line(&self) -> u32 {
        self.line
    }

    pub fn offset(&self) -> usize {
        self.offset as usize
    }

    pub fn is_known(&self) -> bool {
        self.file.is_some()
    }

    /// This position if it is known, else the other.
    pub fn or<'a>(&'a self, other: &'a Origin) -> &'a Origin {
        if self.is_known() { self } else { other }
    }

    /// Whether both are the very same place in the very same input.
    pub fn is_same(&self, other: &Self) -> bool {
        self.offset == other.offset && self.file.as_ref().map(Arc::as_ptr) == other.file.as_ref().map(Arc::as_ptr)
    }

    /// The same position, in a copy of just its line.
    pub(super) fn excerpt(&self) -> Option<Self> {
        let ((line, column), file) = (self.quote()?, self.file.as_ref()?);
        let copy = SourceFile { lines_before: self.line - 1, ..SourceFile::new(&file.name, line).in_step(&file.step) };
        Some(Self::new(&Arc::new(copy), 1, column as u32))
    }

    /// The whole line, and the byte in it at which the node starts. A very long line is not quoted.
    pub fn quote(&self) -> Option<(&str, usize)> {
        let file = self.file.as_ref().filter(|file| !file.secret && self.line > 0)?;
        let line = text::line_around(&file.text, self.offset(), QUOTE_REACH)?;
        Some((file.text.get(line.clone())?, self.offset().checked_sub(line.start)?))
    }

    /// The same, unless the line may hold a value of a plain Secret.
    pub(super) fn public_quote(&self) -> Option<(&str, usize)> {
        let ((line, column), file) = (self.quote()?, self.file.as_ref()?);
        let private_lines = file.private_lines.get_or_init(|| private::line_starts(&file.text));
        private_lines.binary_search(&(self.offset() - column)).is_err().then_some((line, column))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            None => f.write_str("(generated)"),
            Some(file) if self.line == 0 => f.write_str(&file.name),
            Some(file) => write!(f, "{}:{}", file.name, self.line),
        }
    }
}

impl fmt::Debug for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
