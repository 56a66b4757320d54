//! Renders a chart with the real `helm template`, in a temporary folder.

mod api_server;
mod discovery;
mod install;
mod output_dir;
mod unpack;

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::{env, io};

use super::AGE_VARIABLES;
use crate::files::{Chart, ChartLocation, ChartValues, Files};
use crate::sandbox::temp::{SecretFile, Workspace};
use crate::sandbox::{Limits, Profile, Tool};
use crate::yaml::{Diagnostic, Result};

pub struct Helm<'a> {
    pub program: &'a str,
    pub limits: Limits,
    /// Whether helm acts as the person at the command line, with their repositories and logins.
    pub is_personal: bool,
}

fn cannot_write(error: io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot write the chart to a temporary folder: {error}"))
}

/// helm ends every failure of a template so, and trel has no such flag.
fn without_debug_hint(error: Diagnostic) -> Diagnostic {
    let message = error.message().trim_end_matches("Use --debug flag to render out invalid YAML").trim_end().to_owned();
    error.with_message(message)
}

impl Helm<'_> {
    pub fn template(&self, chart: &Chart, files: &dyn Files) -> Result<Vec<u8>> {
        let home = Workspace::new().map_err(cannot_write)?;
        let folder = self.unpack(&chart.location, files, &home)?;
        let profile = if self.is_personal { Profile::PersonalHelm } else { Profile::Helm };
        self.tool(profile, &home)
            .output(self.template_command(chart, &folder, &home, &[])?, &[])
            .map_err(without_debug_hint)
    }

    fn template_command(&self, chart: &Chart, folder: &Path, home: &Workspace, flags: &[&OsStr]) -> Result<Command> {
        let mut command = self.command(home.path());
        command.arg("template").args(flags);
        let defaults = folder.join("values.yaml");
        for (index, values) in chart.values.iter().enumerate() {
            match values {
                ChartValues::Defaults if defaults.is_file() => {
                    command.arg("--values").arg(&defaults);
                }
                ChartValues::Defaults => {}
                ChartValues::Text(text) => {
                    let file = SecretFile::new(home, &format!("values-{index}.yaml"), text).map_err(cannot_write)?;
                    file.pass_to(&mut command);
                    command.arg("--values").arg(file.path());
                }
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
            ("--skip-schema-validation", !self.is_personal || matches!(chart.location, ChartLocation::Assembled(_))),
        ];
        command.args(switches.iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag));
        command.arg("--").args(&chart.release_name).arg(folder);
        Ok(command)
    }

    fn tool<'a>(&self, profile: Profile, home: &'a Workspace) -> Tool<'a> {
        let Limits { time, memory, output } = self.limits;
        Tool { time, memory, output, profile, workspace: Some(home) }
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
        for name in AGE_VARIABLES {
            command.env_remove(name);
        }
        // Go lets garbage grow as large as what is in use, unless it knows of a limit.
        command.env("GOMEMLIMIT", (self.limits.memory.0 / 4 * 3).to_string());
        // The namespace of the user's kube context must not change what is rendered.
        command.env("KUBECONFIG", home.join("no-cluster")).env("HELM_NAMESPACE", "default");
        command
    }
}
