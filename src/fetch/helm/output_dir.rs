//! Puts together what `helm template --output-dir` wrote, as it would have printed it.

use std::collections::{HashMap, VecDeque};
use std::fs;
use std::path::Path;

use crate::sandbox::Limits;
use crate::yaml::{Diagnostic, Result, text};

/// `printed` has a line `wrote FOLDER/PATH` for each document, in order.
pub fn read(folder: &Path, printed: &[u8], limits: &Limits) -> Result<Vec<u8>> {
    let prefix = format!("wrote {}/", folder.display());
    let printed = text::from_bytes(printed);
    let paths: Vec<_> = printed.lines().filter_map(|line| line.strip_prefix(&prefix)).collect();
    let mut size = 0;
    let joined = join(&paths, |path| {
        // A chart chooses its files' names, and a line break in one could name any other.
        if path.split('/').any(|part| part == "..") || path.starts_with('/') {
            return Err(Diagnostic::error(format!("the chart's file `{path}` has a name that is not allowed")));
        }
        let bytes = fs::read(folder.join(path));
        let bytes =
            bytes.map_err(|error| Diagnostic::error(format!("cannot read helm's output for {path}: {error}")))?;
        size += bytes.len();
        limits.check_output(size)?;
        Ok(text::from_bytes(&bytes).into_owned())
    })?;
    Ok(text::to_bytes(&joined).into_owned())
}

fn join(paths: &[&str], mut read: impl FnMut(&str) -> Result<String>) -> Result<String> {
    let mut counts = HashMap::<_, usize>::new();
    for path in paths {
        *counts.entry(*path).or_default() += 1;
    }
    let mut documents = HashMap::<_, VecDeque<String>>::new();
    let mut joined = String::new();
    for path in paths {
        let header = format!("---\n# Source: {path}\n");
        if !documents.contains_key(path) {
            // A file of crds/ is written whole, and can hold such headers of its own.
            let pieces = read(path)?.splitn(counts[path] + 1, &header).skip(1).map(str::to_owned).collect();
            documents.insert(path, pieces);
        }
        if let Some(document) = documents.get_mut(path).and_then(VecDeque::pop_front) {
            joined.extend([header, document]);
        }
    }
    Ok(joined)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn documents_come_in_the_order_in_which_they_were_written() {
        let document = |path: &str, body: &str| format!("---\n# Source: {path}\n{body}\n");
        let definitions = document("crds", &document("crds", "inner"));
        let read = |path: &str| match path {
            "a" => Ok(document("a", "first") + &document("a", "third")),
            "b" => Ok(document("b", "second")),
            _ => Ok(definitions.clone()),
        };
        let expected = [definitions.clone(), document("a", "first"), document("b", "second"), document("a", "third")];
        assert_eq!(join(&["crds", "a", "b", "a"], read).unwrap(), expected.concat());
    }

    #[test]
    fn no_file_outside_the_folder_is_read() {
        for path in ["../secret", "/etc/passwd"] {
            let error = read(Path::new("/out"), format!("wrote /out/{path}").as_bytes(), &Limits::default());
            assert!(error.unwrap_err().message().contains("not allowed"), "{path}");
        }
    }
}
