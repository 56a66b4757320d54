//! The APIs that a chart's `crds/` add. helm installs those before it renders, so the templates see them.

use std::collections::BTreeSet;

use crate::engine::context::Context;
use crate::files;
use crate::yaml::{self, Result, SourceFile, text};

/// In what helm printed, which leaves out the subcharts that are switched off.
pub fn in_output(printed: &[u8]) -> BTreeSet<String> {
    let mut served = BTreeSet::new();
    let mut is_definition = false;
    let mut chart = None;
    let printed = format!("\n{}", text::from_bytes(printed));
    for piece in printed.split("\n---\n# Source: ").skip(1) {
        let (path, body) = piece.split_once('\n').unwrap_or((piece, ""));
        let (first, within) = path.split_once('/').unwrap_or((path, ""));
        // A definition that was made with `helm template` has a header of some other chart.
        if *chart.get_or_insert(first) == first {
            is_definition = is_in_crds(within);
        }
        if is_definition {
            served.extend(served_by(body.as_bytes()));
        }
    }
    served
}

/// In the chart's files, for when helm has printed nothing.
pub fn in_files(context: &Context<'_>, folder: &str) -> Result<BTreeSet<String>> {
    let mut served = BTreeSet::new();
    for path in context.host.walk(folder)?.iter().filter(|path| is_in_crds(path)) {
        served.extend(served_by(&context.host.read(&files::join(folder, path))?));
    }
    Ok(served)
}

fn is_in_crds(path: &str) -> bool {
    match path.splitn(3, '/').collect::<Vec<_>>()[..] {
        ["charts", _, within] => is_in_crds(within),
        ["crds", _, ..] => true,
        _ => false,
    }
}

/// Each `group/version` and `group/version/Kind`. A file that cannot be read is reported where it is applied.
fn served_by(file: &[u8]) -> Vec<String> {
    let documents = SourceFile::decode("", file).and_then(|file| yaml::read(&file.into())).unwrap_or_default();
    let mut served = Vec::new();
    for spec in documents.iter().filter_map(|document| document.get("spec")) {
        let (Some(group), Some(kind)) = (spec.str_at(&["group"]), spec.str_at(&["names", "kind"])) else { continue };
        let versions = spec.get("versions").into_iter().flat_map(|versions| versions.items());
        let versions = versions.filter(|version| version.get("served").and_then(|it| it.as_bool()) == Some(true));
        for version in versions.filter_map(|version| version.str_at(&["name"])) {
            served.extend([format!("{group}/{version}"), format!("{group}/{version}/{kind}")]);
        }
    }
    served
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_served_versions_of_crds_folders_count() {
        let definition = |path: &str, kind: &str| {
            let versions = "[{name: v1, served: true}, {name: v0, served: false}]";
            format!("---\n# Source: {path}\nspec: {{group: a.io, names: {{kind: {kind}}}, versions: {versions}}}\n")
        };
        let printed = [
            definition("app/crds/a.yaml", "Own"),
            definition("other/templates/a.yaml", "Copied"),
            definition("app/charts/sub/crds/a.yaml", "Sub"),
            definition("app/templates/crds/a.yaml", "Templated"),
        ];
        let served = Vec::from_iter(in_output(printed.concat().as_bytes()));
        assert_eq!(served, ["a.io/v1", "a.io/v1/Copied", "a.io/v1/Own", "a.io/v1/Sub"]);
    }
}
