//! Adds the dependencies that `charts/` lacks, as `helm dependency build` would.
//!
//! What is in `charts/` stays as it is, since helm renders that without complaint. What is added is completed in turn.

use super::outline::{DEEPEST_SUBCHART, Outline, Requirement};
use crate::files::{self, ChartPart, Dependency, Host};
use crate::range::is_in_range;
use crate::yaml::{Diagnostic, Result};

/// For one chart, with those of its dependencies.
const MAX_ADDED: usize = 64;

/// Where a dependency is to be had.
#[derive(PartialEq)]
enum Supply {
    /// Relative to the chart that needs it.
    Folder(String),
    Repository(Dependency),
}

/// Completes the outline, and returns the folders that make up the whole chart.
pub fn assemble(host: &dyn Host, chart: &mut Outline) -> Result<Vec<ChartPart>> {
    let mut assembly = Assembly { host, parts: vec![ChartPart::new(&chart.folder, ".")] };
    assembly.complete(chart, ".", None, 0)?;
    Ok(assembly.parts)
}

struct Assembly<'a> {
    host: &'a dyn Host,
    parts: Vec<ChartPart>,
}

impl Assembly<'_> {
    /// `package` is the fetched folder that the chart is in, if it is in one.
    fn complete(&mut self, chart: &mut Outline, place: &str, package: Option<&str>, depth: usize) -> Result<()> {
        let missing: Vec<_> = chart.missing().map(|(index, wanted)| (index, wanted.clone())).collect();
        if let Some((_, first)) = missing.first().filter(|_| depth == DEEPEST_SUBCHART) {
            let message = format!("it is past the limit of {DEEPEST_SUBCHART} nested charts");
            return Err(about(first, Diagnostic::error(message).help("does it depend on itself?")));
        }
        let mut supplies = Vec::new();
        for (index, wanted) in &missing {
            let supply = supply(wanted, *index, chart.lock.as_ref()).map_err(|error| about(wanted, error))?;
            // Aliases of one version share one copy.
            if supplies.iter().all(|(known, _)| *known != supply) {
                supplies.push((supply, wanted));
            }
            self.check_count(supplies.len())?;
        }
        // All are asked for before any failure counts, so that the operator can fetch them in one go.
        let folders: Vec<_> =
            supplies.iter().map(|(supply, _)| self.folder_of(supply, &chart.folder, package)).collect();
        for ((supply, wanted), folder) in supplies.iter().zip(folders) {
            let folder = folder.map_err(|error| about(wanted, error))?;
            let mut subchart = Outline::read(self.host, &folder).map_err(|error| about(wanted, error))?;
            check(wanted, &subchart).map_err(|error| about(wanted, error))?;
            if chart.subcharts.iter().any(|known| (&known.name, &known.version) == (&subchart.name, &subchart.version))
            {
                continue;
            }
            self.check_count(1)?;
            // helm takes a subchart's name from its Chart.yaml, whatever its folder is called.
            let place = files::join(place, &format!("charts/dependency@{}", self.parts.len()));
            self.parts.push(ChartPart::new(&folder, &place));
            let package = if matches!(supply, Supply::Repository(_)) { Some(&*folder) } else { package };
            self.complete(&mut subchart, &place, package, depth + 1)?;
            chart.subcharts.push(subchart);
        }
        Ok(())
    }

    fn check_count(&self, more: usize) -> Result<()> {
        if self.parts.len() - 1 + more > MAX_ADDED {
            return Err(Diagnostic::error(format!("the chart is past the limit of {MAX_ADDED} dependencies to add")));
        }
        Ok(())
    }

    fn folder_of(&self, supply: &Supply, parent: &str, package: Option<&str>) -> Result<String> {
        let path = match supply {
            Supply::Repository(dependency) => return self.host.dependency(dependency),
            Supply::Folder(path) => path,
        };
        let folder = files::join(parent, path);
        // A stranger's chart must not read the release's other sources, or the disk of the person who renders it.
        if package.is_some_and(|package| !files::is_within(&folder, package)) {
            return Err(Diagnostic::error(format!("`{path}` leads out of the fetched chart")));
        }
        match self.host.locate(&folder)? {
            Some(entry) if entry.is_folder => Ok(folder),
            _ => Err(Diagnostic::error(format!("there is no folder `{folder}`"))),
        }
    }
}

fn about(wanted: &Requirement, error: Diagnostic) -> Diagnostic {
    error.context(format_args!("dependency `{}`", wanted.name)).at(&wanted.origin)
}

fn check(wanted: &Requirement, found: &Outline) -> Result<()> {
    if found.name != wanted.name {
        return Err(Diagnostic::error(format!("the chart there is called `{}`", found.name)));
    }
    // helm would take it for another chart, and so ignore the alias and the condition.
    if !wanted.version.is_empty() && !is_in_range(&found.version, &wanted.version) {
        return Err(Diagnostic::error(format!("its version {} does not match `{}`", found.version, wanted.version)));
    }
    Ok(())
}

/// `index` is its place among the dependencies, which a lock file keeps.
fn supply(wanted: &Requirement, index: usize, lock: Option<&(&str, Vec<Requirement>)>) -> Result<Supply> {
    if let Some(path) = wanted.repository.strip_prefix("file://") {
        return Ok(Supply::Folder(path.to_owned()));
    }
    if wanted.repository.is_empty() {
        return Err(Diagnostic::error("it is not in charts/, and names no repository"));
    }
    let range = if wanted.version.is_empty() { "*" } else { &wanted.version };
    // It stands for an address in someone's `helm repo list`, which a lock file spells out.
    let is_nickname = |repository: &str| repository.starts_with('@') || repository.starts_with("alias:");
    let mut found = (&wanted.repository, range);
    if let Some((file, entries)) = lock {
        let fits = |entry: &&Requirement| {
            let is_there = entry.repository.trim_end_matches('/') == wanted.repository.trim_end_matches('/');
            entry.name == wanted.name
                && (is_there || is_nickname(&wanted.repository))
                && (entry.version == range || is_in_range(&entry.version, range))
        };
        let entry = entries.get(index).into_iter().chain(entries).find(fits);
        let entry = entry.ok_or_else(|| {
            Diagnostic::error(format!("{file} is out of sync with it")).help("run `helm dependency update`")
        })?;
        found = (&entry.repository, &entry.version);
    }
    let (repository, version) = found;
    if is_nickname(repository) {
        return Err(Diagnostic::error(format!("`{repository}` is a name that only your helm knows"))
            .help("write the repository's address, or commit the lock file"));
    }
    let dependency = Dependency { repository: repository.clone(), name: wanted.name.clone(), version: version.into() };
    Ok(Supply::Repository(dependency))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A name, a version and a repository, with `;` between them.
    fn requirement(text: &str) -> Requirement {
        let [name, version, repository] = text.split(';').map(str::to_owned).collect::<Vec<_>>().try_into().unwrap();
        Requirement { name, version, repository, ..Requirement::default() }
    }

    #[test]
    fn a_lock_decides_the_version_unless_it_is_out_of_sync() {
        for (wanted, locked, expected) in [
            ("db;^1;oci://r", None, "^1 from oci://r"),
            ("db;;oci://r", None, "* from oci://r"),
            ("db;^1;oci://r/", Some("db;1.2.0;oci://r"), "1.2.0 from oci://r"),
            ("db;^1;oci://r", Some("db;^1;oci://r"), "^1 from oci://r"),
            ("db;*;oci://r", Some("db;1.2.0;oci://r db;2.0.0;oci://r"), "2.0.0 from oci://r"),
            ("db;^1;oci://r", Some("db;1.2.0;oci://r db;2.0.0;oci://r"), "1.2.0 from oci://r"),
            ("db;^2;oci://r", Some("db;1.2.0;oci://r"), "Chart.lock is out of sync"),
            ("db;^1;oci://moved", Some("db;1.2.0;oci://r"), "Chart.lock is out of sync"),
            ("db;^1;oci://r", Some("cache;1.2.0;oci://r"), "Chart.lock is out of sync"),
            ("db;^1;@ours", Some("db;1.2.0;https://r"), "1.2.0 from https://r"),
            ("db;^1;alias:ours", None, "only your helm knows"),
            ("db;^1;", None, "names no repository"),
            ("db;^1;file://../db", Some("cache;1.2.0;oci://r"), "the folder ../db"),
        ] {
            let lock = locked.map(|text| ("Chart.lock", text.split(' ').map(requirement).collect()));
            let found = match supply(&requirement(wanted), 1, lock.as_ref()) {
                Ok(Supply::Folder(path)) => format!("the folder {path}"),
                Ok(Supply::Repository(it)) => format!("{} from {}", it.version, it.repository),
                Err(error) => error.to_string(),
            };
            assert!(found.contains(expected), "{wanted} {locked:?}: {found}");
        }
    }
}
