//! Lays a chart out on disk for helm.

use std::path::PathBuf;
use std::time::Instant;

use super::{Helm, cannot_write};
use crate::fetch::MAX_SOURCE_SIZE;
use crate::files::{self, ChartLocation, Files};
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
                let started = Instant::now();
                let mut size = 0;
                for path in files.walk(from)? {
                    self.limits.check_time(started.elapsed())?;
                    let bytes = files.read(&files::join(from, &path))?;
                    size += bytes.len() as u64;
                    if size > MAX_SOURCE_SIZE.0 {
                        return Err(Diagnostic::error(format!("the chart is past the limit of {MAX_SOURCE_SIZE}")));
                    }
                    home.write(&format!("{CHART_FOLDER}/{path}"), &bytes).map_err(cannot_write)?;
                }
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
}
