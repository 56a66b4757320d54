//! Renders a chart as an install or an upgrade would. helm gets a cluster of trel's own, and no credential.

use std::ffi::OsStr;
use std::path::Path;
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;

use super::api_server::ApiServer;
use super::discovery::Discovery;
use super::{Helm, cannot_write, output_dir};
use crate::files::{Answer, Chart, Files, Installed, Lookup, Target};
use crate::sandbox::Profile;
use crate::sandbox::temp::{SecretFile, Workspace};
use crate::yaml::{Diagnostic, Result, text};

/// These would lead a person's helm to their own cluster.
const CLUSTER_VARIABLES: [&str; 3] = ["HELM_KUBEAPISERVER", "HELM_KUBECONTEXT", "HELM_KUBETOKEN"];
/// helm runs the templates with the most folders in their path first.
const DEEPER_THAN_ANY_TEMPLATE: usize = 48;

impl Helm<'_> {
    pub fn install(&self, chart: &Chart, target: &Target, files: &dyn Files, answer: &Answer<'_>) -> Result<Installed> {
        if target.needs_new_second {
            let passed = UNIX_EPOCH.elapsed().unwrap_or_default().subsec_nanos();
            thread::sleep(Duration::from_secs(1) - Duration::from_nanos(passed.into()));
        }
        let home = Workspace::new().map_err(cannot_write)?;
        let folder = self.unpack(&chart.location, files, &home)?;
        set_revision(&home, &folder, target.revision)?;
        let discovery = match &chart.kube_version {
            Some(version) if target.is_exact => Discovery::new(version, &chart.api_versions, target),
            _ => self.with_own_capabilities(chart, target, &home)?,
        };
        let server = ApiServer::bind(discovery).map_err(cannot_serve)?;

        // With its objects on standard output, helm would go on to check them against the cluster. It would refuse a
        // kind that the release itself defines, and any object that exists.
        let output = home.path().join("output/charts");
        let mut flags = vec![OsStr::new("--dry-run=server"), "--disable-openapi-validation".as_ref()];
        flags.extend(["--output-dir".as_ref(), output.as_os_str()]);
        flags.extend((!target.is_install).then_some(OsStr::new("--is-upgrade")));
        let mut command = self.template_command(chart, &folder, &home, &flags)?;
        let kubeconfig = SecretFile::new(&home, "kubeconfig", kubeconfig(&server.url()).as_bytes());
        let kubeconfig = kubeconfig.map_err(cannot_write)?;
        kubeconfig.pass_to(&mut command);
        command.env("KUBECONFIG", kubeconfig.path()).env("KUBECACHEDIR", home.path().join("cache"));
        command.env("HELM_DRIVER", "secret");
        for name in CLUSTER_VARIABLES {
            command.env_remove(name);
        }

        let profile = if self.is_personal { Profile::PersonalHelm } else { Profile::HelmWithPort(server.port()) };
        let tool = self.tool(profile, &home);
        let (printed, served) = thread::scope(|scope| {
            let helm = scope.spawn(|| {
                let _stop = server.stopper();
                tool.output(command, &[]).map_err(super::without_debug_hint)
            });
            let served = server.serve(&|lookup| Ok(answer(lookup)?.and_then(|json| withhold(target, lookup, json))));
            (helm.join().unwrap_or_else(|_| Err(Diagnostic::error("helm could not be run"))), served)
        });
        let output = match served.failure {
            Some(failure) => Err(failure),
            None => printed.and_then(|printed| output_dir::read(&output, &printed, &self.limits)),
        };
        Ok(Installed { output, lookups: served.lookups })
    }

    /// Without a cluster, a chart sees the version and the APIs that `helm template` shows it.
    fn with_own_capabilities(&self, chart: &Chart, target: &Target, home: &Workspace) -> Result<Discovery> {
        const CHART: &[u8] = b"{apiVersion: v2, name: probe, version: 1.0.0}";
        const TEMPLATE: &[u8] =
            b"found: {{ list .Capabilities.KubeVersion.Version .Capabilities.APIVersions | toJson }}";
        home.write("probe/Chart.yaml", CHART).map_err(cannot_write)?;
        home.write("probe/templates/found.yaml", TEMPLATE).map_err(cannot_write)?;
        let probe = Chart { values: Vec::new(), ..chart.clone() };
        let command = self.template_command(&probe, &home.path().join("probe"), home, &[])?;
        let profile = if self.is_personal { Profile::PersonalHelm } else { Profile::Helm };
        let printed = self.tool(profile, home).output(command, &[])?;
        let found = text::from_bytes(&printed);
        let found = found.lines().find_map(|line| serde_json::from_str(line.strip_prefix("found: ")?).ok());
        let (version, api_versions): (String, Vec<String>) =
            found.ok_or_else(|| Diagnostic::error("helm did not say which APIs it knows"))?;
        Ok(Discovery::new(&version, &api_versions, target))
    }
}

/// `helm template` has no flag for it. But all templates share one `.Release`, which the first to run can change.
fn set_revision(home: &Workspace, folder: &Path, revision: u32) -> Result<()> {
    if revision > 1 {
        let path = format!("{}/templates/{}revision", folder.display(), "0/".repeat(DEEPER_THAN_ANY_TEMPLATE));
        let template = format!(r#"{{{{ $_ := set .Release "Revision" {revision} }}}}"#);
        home.write(&path, template.as_bytes()).map_err(cannot_write)?;
    }
    Ok(())
}

fn withhold(target: &Target, lookup: &Lookup, mut json: String) -> Option<String> {
    let is_secret = lookup.api_version == "v1" && lookup.kind == "Secret";
    for one in
        target.withheld.iter().filter(|one| is_secret && one.namespace == lookup.namespace && one.name == lookup.name)
    {
        let mut secret: serde_json::Value = json.parse().ok()?;
        let data = secret["data"].as_object_mut()?;
        if one.is_scrambled {
            // Four more digits at the start leave it valid base64.
            data.values_mut().for_each(|value| *value = format!("eHh4{}", value.as_str().unwrap_or_default()).into());
        } else {
            data.shift_remove(one.key.as_ref()?);
        }
        json = secret.to_string();
    }
    Some(json)
}

fn kubeconfig(server: &str) -> String {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "trel", "cluster": {"server": server}}],
        "contexts": [{"name": "trel", "context": {"cluster": "trel"}}],
        "current-context": "trel",
    });
    config.to_string()
}

fn cannot_serve(error: std::io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot listen on loopback for helm's lookups: {error}"))
}
