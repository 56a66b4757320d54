//! Reads the files that flags name.

use std::path::{Path, PathBuf};

use crate::yaml::{Diagnostic, Result};
use crate::ytt::File;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A file, a folder, or - for standard input. NAME=PATH gives a file another name
    #[arg(short = 'f', long = "file", value_name = "PATH", allow_hyphen_values = true)]
    files: Vec<String>,

    /// Follow symbolic links that lead to or below this path
    #[arg(long, value_name = "PATH", value_delimiter = ',')]
    allow_symlink_destination: Vec<PathBuf>,

    /// Follow all symbolic links
    #[arg(long)]
    dangerous_allow_all_symlink_destinations: bool,
}

pub struct Reader<'a> {
    args: &'a Args,
    has_read_stdin: bool,
}

impl<'a> Reader<'a> {
    pub fn new(args: &'a Args) -> Self {
        Self { args, has_read_stdin: false }
    }

    /// The files of `-f`, in order.
    pub fn files(&mut self) -> Result<Vec<File>> {
        let mut files = Vec::new();
        for flag in &self.args.files {
            match flag.split_once('=').filter(|_| !Path::new(flag).exists()) {
                Some((_, path)) if Path::new(path).is_dir() => files.extend(self.expand(path)?),
                Some((alias, path)) => {
                    files.extend(self.expand(path)?.into_iter().map(|file| File::new(alias, file.name, file.bytes)))
                }
                None => files.extend(self.expand(flag)?),
            }
        }
        Ok(files)
    }

    /// One file, or those below a folder in the order of their paths.
    pub fn expand(&mut self, path: &str) -> Result<Vec<File>> {
        if path == "-" {
            return Ok(vec![File::new("stdin.yml", "stdin", self.stdin()?)]);
        }
        if path.starts_with("http://") || path.starts_with("https://") {
            return Err(Diagnostic::error(format!("cannot read `{path}`: trel ytt uses no network"))
                .help("download it first, or pipe it in with -f -"));
        }
        let mut files = Vec::new();
        let mut entries = walkdir::WalkDir::new(path).follow_links(true).into_iter();
        while let Some(entry) = entries.next() {
            let entry = entry.map_err(|error| {
                unreadable(path, &error.io_error().map_or_else(|| error.to_string(), ToString::to_string))
            })?;
            if entry.path_is_symlink() || (entry.depth() == 0 && Path::new(path).is_symlink()) {
                self.check_link(entry.path())?;
            }
            if entry.file_name() == ".git" && entry.file_type().is_dir() && entry.depth() > 0 {
                entries.skip_current_dir();
            } else if !entry.file_type().is_dir() {
                let name = entry.path().strip_prefix(".").unwrap_or(entry.path()).to_string_lossy();
                let relative = if entry.depth() == 0 {
                    entry.file_name().as_ref()
                } else {
                    entry.path().strip_prefix(path).unwrap_or(entry.path())
                };
                let bytes = std::fs::read(entry.path()).map_err(|error| unreadable(&name, &error))?;
                files.push(File::new(&relative.to_string_lossy(), name, bytes));
            }
        }
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    fn stdin(&mut self) -> Result<Vec<u8>> {
        if std::mem::replace(&mut self.has_read_stdin, true) {
            return Err(Diagnostic::error("standard input is named twice, and can be read only once"));
        }
        crate::cli::input::stdin()
    }

    /// A link in someone else's templates could otherwise hand them any file of the user's.
    fn check_link(&self, link: &Path) -> Result<()> {
        // A pipe from the shell's `<(...)` is a link to no file.
        let Ok(target) = link.canonicalize() else { return Ok(()) };
        let mut allowed = self.args.allow_symlink_destination.iter().filter_map(|path| path.canonicalize().ok());
        if self.args.dangerous_allow_all_symlink_destinations
            || link.starts_with("/dev")
            || allowed.any(|path| target.starts_with(path))
        {
            return Ok(());
        }
        Err(Diagnostic::error(format!("`{}` is a symbolic link to `{}`", link.display(), target.display()))
            .help("allow it with --allow-symlink-destination"))
    }
}

fn unreadable(path: &str, cause: &dyn std::fmt::Display) -> Diagnostic {
    Diagnostic::error(format!("cannot read `{path}`: {cause}"))
}
