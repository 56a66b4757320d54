//! The checks. Each returns its problems as text. A folder is given by its path below `src/`, which is itself "".

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::imports::{Crate, Import};

/// Rows of names, from the bottom up.
pub type Layers = &'static [&'static [&'static str]];

/// Stands for the file of a folder's own module.
const OWN_FILE: &str = "mod.rs";

/// The file or sub-folder, directly in `folder`, that `file` is or is in.
fn part<'a>(folder: &str, file: &'a str) -> Option<&'a str> {
    let module = file.trim_end_matches(".rs");
    if module == folder || (folder.is_empty() && module == "lib") {
        return Some(OWN_FILE);
    }
    let inside = if folder.is_empty() { module } else { module.strip_prefix(folder)?.strip_prefix('/')? };
    inside.split('/').next().map(|name| if name == "mod" { OWN_FILE } else { name })
}

fn is_under(place: &str, file: &str) -> bool {
    part(place.trim_end_matches(".rs"), file).is_some()
}

/// A misspelt folder must not pass for a tidy one.
fn missing(code: &Crate, folder: &str) -> Option<String> {
    let exists = code.files().iter().any(|file| is_under(folder, file));
    (!exists).then(|| format!("src/{folder} does not exist"))
}

/// Every part of the folder is in the table, and uses only those in earlier rows.
pub fn layers(code: &Crate, folder: &str, layers: Layers) -> Vec<String> {
    let row = |part: &str| match part {
        OWN_FILE => Some(layers.len()),
        _ => layers.iter().position(|row| row.contains(&part)),
    };
    let mut problems = BTreeSet::from_iter(missing(code, folder));
    for name in code.files().into_iter().filter_map(|file| part(folder, file)) {
        if row(name).is_none() {
            problems.insert(format!("`{name}` in src/{folder} is not in the table of layers"));
        }
    }
    for import in &code.imports {
        let Some(from) = part(folder, &import.from) else { continue };
        // Naming the folder, or taking what it re-exports, uses nothing that its own file defines.
        let defining = part(folder, &import.to).filter(|to| *to != OWN_FILE || import.target.item.is_some());
        let asked = part(folder, &import.through).filter(|through| *through != OWN_FILE);
        for to in defining.into_iter().chain(asked).filter(|to| *to != from) {
            if row(from).zip(row(to)).is_some_and(|(from, to)| to >= from) {
                problems.insert(format!("{import}, but `{to}` is not below `{from}`"));
            }
        }
    }
    problems.into_iter().collect()
}

/// The circles between the parts of the folder, and of each folder in it.
///
/// That finds any circle of files too: it is one between the parts of the deepest folder that holds them all.
pub fn circles(code: &Crate, folder: &str) -> Vec<String> {
    let mut folders = BTreeSet::new();
    for file in code.files() {
        let parents = file.match_indices('/').map(|(end, _)| &file[..end]);
        folders.extend(parents.filter(|parent| is_under(folder, parent)));
    }
    let mut problems = Vec::from_iter(missing(code, folder));
    for folder in folders {
        let graph = graph(code, folder);
        let mut reported = BTreeSet::new();
        for start in graph.keys() {
            if reported.contains(start) {
                continue;
            }
            let Some(circle) = shortest_circle(&graph, start) else { continue };
            let parts: Vec<_> = circle.iter().map(|(part, _)| *part).collect();
            let imports: String = circle.iter().map(|(_, import)| format!("\n    {import}")).collect();
            problems.push(format!("a circle in src/{folder}: {start} -> {}{imports}", parts.join(" -> ")));
            reported.extend(parts);
        }
    }
    problems
}

/// For each part, the parts that it uses, with one import as the evidence.
type Graph<'a> = BTreeMap<&'a str, BTreeMap<&'a str, &'a Import>>;

fn graph<'a>(code: &'a Crate, folder: &str) -> Graph<'a> {
    let mut graph = Graph::new();
    for import in code.imports.iter().filter(|import| !import.is_re_export) {
        if let Some(from) = part(folder, &import.from)
            && let Some(to) = part(folder, &import.to)
            && from != to
        {
            graph.entry(from).or_default().entry(to).or_insert(import);
        }
    }
    graph
}

/// Each part on the way back to `start`, with the import that leads to it.
fn shortest_circle<'a>(graph: &Graph<'a>, start: &'a str) -> Option<Vec<(&'a str, &'a Import)>> {
    let mut seen = BTreeSet::new();
    let mut queue = VecDeque::from([(start, Vec::new())]);
    while let Some((at, way)) = queue.pop_front() {
        for (&next, &import) in graph.get(at).into_iter().flatten() {
            let way = [&way[..], &[(next, import)]].concat();
            if next == start {
                return Some(way);
            }
            if seen.insert(next) {
                queue.push_back((next, way));
            }
        }
    }
    None
}

/// The item, or anything in the module, is named only under `places`, and in the module that `path` takes it from.
pub fn restricted(code: &Crate, path: &str, places: &[&str]) -> Vec<String> {
    let Some(guarded) = code.find(path) else { return vec![format!("`{path}` names no item and no module")] };
    let home = path.rsplit_once("::").map_or(path, |(parent, _)| parent).replace("::", "/");
    let mut problems = BTreeSet::new();
    for import in &code.imports {
        let is_named = match guarded.item {
            Some(_) => import.target == guarded,
            None => import.target.module.starts_with(&guarded.module),
        };
        let is_allowed = is_under(&home, &import.from) || places.iter().any(|place| is_under(place, &import.from));
        if is_named && !is_allowed {
            problems.insert(format!("{import}, but `{path}` may be named only in {}", places.join(", ")));
        }
    }
    problems.into_iter().collect()
}

/// Another crate is named only under `places`, and in each of them.
pub fn restricted_crate(code: &Crate, other: &str, places: &[&str]) -> Vec<String> {
    let users = code.users_of(other);
    let strays = users.iter().filter(|file| !places.iter().any(|place| is_under(place, file)));
    let strays = strays.map(|file| format!("src/{file} uses `{other}`, which only {} may", places.join(", ")));
    let idle = places.iter().filter(|place| !users.iter().any(|file| is_under(place, file)));
    strays.chain(idle.map(|place| format!("nothing in {place} uses `{other}`"))).collect()
}
