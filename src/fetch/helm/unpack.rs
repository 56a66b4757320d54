//! Lays a chart out on disk for helm.

use std::path::PathBuf;
use std::time::Instant;

use super::{Helm, cannot_write};
use crate::fetch::MAX_SOURCE_SIZE;
use crate::fetch::helmignore::{IGNORE_FILE, IgnoreRules};
use crate::files::{self, ChartLocation, ChartPart, Files};
use crate::sandbox::Profile;
use crate::sandbox::temp::Workspace;
use crate::yaml::{Diagnostic, Result};

const CHART_FOLDER: &str = "chart";

impl Helm<'_> {
    /// Puts the chart below `home`, and says where.
    pub(super) fn unpack(&self, location: &ChartLocation, files: &dyn Files, home: &Workspace) -> Result<PathBuf> {
        let folder = home.path().join(CHART_FOLDER);
        match location {
            ChartLocation::Folder(from) => {
                self.write(&[ChartPart::new(from, ".")], files, home)?;
                Ok(folder)
            }
            ChartLocation::Assembled(parts) => {
                self.write(parts, files, home)?;
                Ok(folder)
            }
            ChartLocation::Repository { .. } if !self.is_personal => {
                Err(Diagnostic::error("the operator renders only charts whose files are in a source")
                    .help("commit the chart under the kustomization's `chartHome`"))
            }
            ChartLocation::Repository { url, name, version, devel } => {
                let mut command = self.command(home.path());
                command.args(["pull", "--untar", "--untardir"]).arg(&folder);
                command
                    .args(version.iter().map(|version| format!("--version={version}")))
                    .args(devel.then_some("--devel"));
                match url.starts_with("oci://") {
                    true => command.arg("--").arg(format!("{}/{name}", url.trim_end_matches('/'))),
                    false => command.arg(format!("--repo={url}")).args(["--", name]),
                };
                self.tool(Profile::Personal, home).run(command, &[])?;
                Ok(folder.join(files::name(name)))
            }
        }
    }

    fn write(&self, parts: &[ChartPart], files: &dyn Files, home: &Workspace) -> Result<()> {
        let started = Instant::now();
        let mut size = 0;
        let mut written = Vec::new();
        let mut ignore_file = None;
        for ChartPart { folder, place, hidden } in parts {
            for path in files.walk_chart(folder)?.into_iter().filter(|path| !hidden.contains(path)) {
                self.limits.check_time(started.elapsed())?;
                let target = files::join(place, &path);
                // A worker names the place, and is not trusted.
                if !files::is_within(&target, ".") {
                    return Err(Diagnostic::error(format!("`{place}` is not a place in the chart")));
                }
                let bytes = files.read(&files::join(folder, &path))?;
                size += bytes.len() as u64;
                if size > MAX_SOURCE_SIZE.0 {
                    return Err(Diagnostic::error(format!("the chart is past the limit of {MAX_SOURCE_SIZE}")));
                }
                home.write(&format!("{CHART_FOLDER}/{target}"), &bytes).map_err(cannot_write)?;
                if target == IGNORE_FILE {
                    ignore_file = Some(bytes);
                }
                written.push(target);
            }
        }
        // helm applies the rules to all of a folder, where they are not meant for a package or a dependency.
        let Some(bytes) = ignore_file else { return Ok(()) };
        let rules = IgnoreRules::parse(&bytes);
        for path in &written {
            self.limits.check_time(started.elapsed())?;
            if !rules.as_ref().is_ok_and(|rules| !rules.hides(path)) {
                return home.write(&format!("{CHART_FOLDER}/{IGNORE_FILE}"), &[]).map(drop).map_err(cannot_write);
            }
        }
        Ok(())
    }
}
