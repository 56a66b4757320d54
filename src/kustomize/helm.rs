//! `helmCharts`: asks the host to render a chart.

use super::build::Build;
use super::fields::Fields;
use super::place::Place;
use super::resource::Resource;
use crate::files::{self, Chart, ChartLocation, ChartValues};
use crate::yaml::{self, Result, SourceFile};

const FIELDS: &str = "name version repo releaseName namespace additionalValuesFiles valuesFile valuesInline valuesMerge \
    includeCRDs skipHooks skipTests apiVersions kubeVersion nameTemplate debug devel \
    chartName chartVersion chartRepoUrl chartHome chartRepoName helmBin helmHome values valuesLocal releaseNamespace";

impl Build<'_> {
    /// `globals` says where charts are kept.
    pub fn chart(&mut self, entry: Fields<'_>, globals: Option<Fields<'_>>, place: &Place) -> Result<Vec<Resource>> {
        let Some(helm) = &self.options.helm else {
            return Err(entry.error("rendering a chart needs --enable-helm"));
        };
        entry.only(FIELDS)?;
        // The second of each pair is the spelling of `helmChartInflationGenerator`.
        let either = |key, old_key| entry.get(key).or(entry.get(old_key));
        let text = |key, old_key| either(key, old_key).map(|field| field.as_text().map(String::from)).transpose();
        let name = text("name", "chartName")?.ok_or_else(|| entry.error("`name` is missing"))?;
        let version = text("version", "chartVersion")?;
        let repository = text("repo", "chartRepoUrl")?;

        let home = globals.and_then(|globals| globals.get("chartHome")).or(entry.get("chartHome"));
        let mut path = home.map_or(Ok("charts".into()), Fields::as_text)?.to_string();
        if let (Some(version), Some(_)) = (&version, &repository) {
            path = format!("{path}/{name}-{version}");
        }
        let path = files::join(&path, &name);
        let location = match (place.locate(&path, self.host)?, repository) {
            (Some(found), _) => {
                self.check_reach(place, &path, &found).map_err(|error| error.at(entry.origin()))?;
                ChartLocation::Folder(found.path)
            }
            (None, Some(url)) => {
                ChartLocation::Repository { url, name: name.clone(), version, devel: entry.flag("devel")? }
            }
            (None, None) => {
                return Err(entry.error(format!("there is no chart at `{}`, and no `repo`", place.show(&path))));
            }
        };

        let file = |field: Fields<'_>| {
            self.bytes(place, &field.as_text()?).map(ChartValues::Text).map_err(|error| error.at(field.origin()))
        };
        let base = either("valuesFile", "values").map_or(Ok(ChartValues::Defaults), file)?;
        let inline = either("valuesInline", "valuesLocal").filter(|inline| !inline.node.is_blank());
        let inline = inline.map(|inline| ChartValues::Text(yaml::write_documents([&inline.node.value]).into_bytes()));
        let mut values = match (inline, entry.text("valuesMerge")?.as_str()) {
            (None, _) => vec![base],
            (Some(inline), "" | "override") => vec![base, inline],
            (Some(inline), "merge") => vec![inline, base],
            (Some(inline), "replace") => vec![inline],
            _ => return Err(entry.error("`valuesMerge` must be override, merge or replace")),
        };
        values.extend(entry.list("additionalValuesFiles")?.into_iter().map(file).collect::<Result<Vec<_>>>()?);

        let inherited = Some(place.namespace.clone()).filter(|namespace| !namespace.is_empty());
        let chart = Chart {
            location,
            values,
            release_name: text("releaseName", "releaseName")?,
            name_template: text("nameTemplate", "nameTemplate")?,
            namespace: text("namespace", "releaseNamespace")?.or(inherited),
            kube_version: helm.kube_version.clone().or(text("kubeVersion", "kubeVersion")?),
            api_versions: if helm.api_versions.is_empty() {
                entry.texts("apiVersions")?
            } else {
                helm.api_versions.clone()
            },
            include_crds: entry.flag("includeCRDs")?,
            skip_hooks: entry.flag("skipHooks")?,
            skip_tests: entry.flag("skipTests")?,
        };
        self.has_charts = true;
        let output = self.host.template(&chart).map_err(|error| error.at(entry.origin()))?;
        let output =
            SourceFile::decode(format!("the output of the chart {name}"), &output)?.in_step(&self.options.step);
        Ok(Resource::read(output)?.into_iter().map(|resource| Resource { is_from_chart: true, ..resource }).collect())
    }
}
