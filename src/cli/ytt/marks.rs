//! `--file-mark`: changes how the files that match a pattern are treated.

use regex::Regex;

use crate::yaml::{Diagnostic, Result};
use crate::ytt::{File, Kind};

const KINDS: [(&str, Kind); 6] = [
    ("yaml-template", Kind::Yaml),
    ("yaml-plain", Kind::PlainYaml),
    ("text-template", Kind::Text),
    ("text-plain", Kind::PlainText),
    ("starlark", Kind::Starlark),
    ("data", Kind::Data),
];

struct Marked {
    /// Patterns match the path from before any mark.
    original_path: String,
    file: File,
    is_excluded: bool,
    is_wanted: bool,
    is_exclusive: bool,
}

pub fn apply(files: Vec<File>, marks: &[String]) -> Result<Vec<File>> {
    let unmarked = |file: File| Marked {
        original_path: file.path.to_string(),
        file,
        is_excluded: false,
        is_wanted: false,
        is_exclusive: false,
    };
    let mut files: Vec<_> = files.into_iter().map(unmarked).collect();
    for mark in marks {
        apply_one(&mut files, mark).map_err(|error| error.context(format_args!("--file-mark {mark}")))?;
    }
    let any_exclusive = files.iter().any(|marked| marked.is_exclusive);
    let kept = files.into_iter().filter(|marked| !marked.is_excluded).map(
        |Marked { file, is_wanted, is_exclusive, .. }| {
            let is_output = if any_exclusive { is_exclusive } else { is_wanted || file.is_output_by_default() };
            File { is_output, ..file }
        },
    );
    Ok(kept.collect())
}

fn apply_one(files: &mut [Marked], mark: &str) -> Result<()> {
    let parts = mark.split_once(':').and_then(|(pattern, setting)| Some((pattern, setting.split_once('=')?)));
    let (pattern, setting) = parts.ok_or_else(|| Diagnostic::error("expected PATTERN:KEY=VALUE"))?;
    let wildcards = regex::escape(pattern).replace(r"\*\*/\*", ".+").replace(r"\*", "[^/]+");
    let pattern = Regex::new(&format!("^{wildcards}$")).map_err(|_| Diagnostic::error("the pattern is too long"))?;
    let mut matching = files.iter_mut().filter(|marked| pattern.is_match(&marked.original_path)).peekable();
    matching.peek().ok_or_else(|| Diagnostic::error("no file matches"))?;
    for marked in matching {
        match setting {
            ("path", path) => marked.file = File::new(path, marked.file.name.clone(), marked.file.bytes.clone()),
            ("exclude", "true") => marked.is_excluded = true,
            ("for-output", "true") => marked.is_wanted = true,
            ("exclusive-for-output", "true") => marked.is_exclusive = true,
            ("type", name) => {
                let kind = KINDS.iter().find(|(own, _)| *own == name).map(|(_, kind)| *kind);
                let names = KINDS.map(|(name, _)| name).join(", ");
                marked.file.kind = kind.ok_or_else(|| Diagnostic::error(format!("the type must be one of {names}")))?;
            }
            _ => {
                return Err(Diagnostic::error("unknown mark")
                    .help("use path=, type=, exclude=true, for-output=true or exclusive-for-output=true"));
            }
        }
    }
    Ok(())
}
