//! Renders a chart with the real `helm template`, in a temporary folder.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use super::LARGEST_SOURCE;
use crate::files::{self, Chart, ChartLocation, ChartValues, Files};
use crate::sandbox::Tool;
use crate::yaml::{Diagnostic, Result};

pub struct Helm<'a> {
    pub program: &'a str,
    pub tool: Tool,
    /// Whether helm acts as the person at the command line, with their repositories and logins.
    pub is_personal: bool,
}

fn cannot_write(error: io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot write the chart to a temporary folder: {error}"))
}

impl Helm<'_> {
    pub fn template(&self, chart: &Chart, files: &dyn Files) -> Result<Vec<u8>> {
        // Values can be secret, so they are in files that only this user can reach, and never in arguments.
        let mut builder = tempfile::Builder::new();
        let home = builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700)).tempdir();
        let home = home.map_err(cannot_write)?;
        let folder = self.unpack(&chart.location, files, home.path())?;

        let mut command = self.command(home.path());
        command.arg("template");
        for (index, values) in chart.values.iter().enumerate() {
            let path = match values {
                ChartValues::Defaults => folder.join("values.yaml"),
                ChartValues::Text(text) => {
                    let path = home.path().join(format!("values-{index}.yaml"));
                    fs::write(&path, text).map_err(cannot_write)?;
                    path
                }
            };
            if path.is_file() {
                command.arg("--values").arg(path);
            }
        }
        let options = [
            ("namespace", &chart.namespace),
            ("name-template", &chart.name_template),
            ("kube-version", &chart.kube_version),
        ];
        command.args(options.iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?))));
        command.args(chart.api_versions.iter().map(|version| format!("--api-versions={version}")));
        let switches = [
            ("--include-crds", chart.include_crds),
            ("--no-hooks", chart.skip_hooks),
            ("--skip-tests", chart.skip_tests),
            ("--generate-name", chart.release_name.is_none()),
            // A schema's `$ref` makes helm read any file or address.
            ("--skip-schema-validation", !self.is_personal),
        ];
        command.args(switches.iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag));
        command.arg("--").args(&chart.release_name).arg(folder);
        self.tool.output(command, &[])
    }

    /// Puts the chart below `home`, and says where.
    fn unpack(&self, location: &ChartLocation, files: &dyn Files, home: &Path) -> Result<PathBuf> {
        let folder = home.join("chart");
        match location {
            ChartLocation::Folder(from) => {
                let mut size = 0;
                for path in files.walk(from)? {
                    let (bytes, to) = (files.read(&files::join(from, &path))?, folder.join(path));
                    size += bytes.len() as u64;
                    if size > LARGEST_SOURCE.0 {
                        return Err(Diagnostic::error(format!("the chart is past the limit of {LARGEST_SOURCE}")));
                    }
                    let parent = to.parent().unwrap_or(&folder);
                    fs::create_dir_all(parent).and_then(|()| fs::write(&to, bytes)).map_err(cannot_write)?;
                }
                Ok(folder)
            }
            ChartLocation::Repository { .. } if !self.is_personal => {
                Err(Diagnostic::error("the operator renders only charts whose files are in a source")
                    .help("commit the chart under the kustomization's `chartHome`"))
            }
            ChartLocation::Repository { url, name, version, devel } => {
                let mut command = self.command(home);
                command.args(["pull", "--untar", "--untardir"]).arg(&folder);
                command
                    .args(version.iter().map(|version| format!("--version={version}")))
                    .args(devel.then_some("--devel"));
                match url.starts_with("oci://") {
                    true => command.arg("--").arg(format!("{}/{name}", url.trim_end_matches('/'))),
                    false => command.arg(format!("--repo={url}")).args(["--", name]),
                };
                self.tool.run(command, &[])?;
                Ok(folder.join(files::name(name)))
            }
        }
    }

    fn command(&self, home: &Path) -> Command {
        let mut command = Command::new(self.program);
        if !self.is_personal {
            command
                .env_clear()
                .envs(env::var_os("PATH").map(|path| ("PATH", path)))
                .env("HOME", home)
                .current_dir(home);
        }
        // The namespace of the user's kube context must not change what is rendered.
        command.env("KUBECONFIG", home.join("no-cluster")).env("HELM_NAMESPACE", "default");
        command
    }
}
