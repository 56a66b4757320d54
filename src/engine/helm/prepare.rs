//! A host that completes each chart and checks its values before helm runs, whether a source or a kustomization
//! names it.

use std::cell::RefCell;

use serde::{Deserialize, Serialize};

use super::coalesce::{self, Table};
use super::dependencies;
use super::outline::Outline;
use super::schema::Findings;
use crate::engine::digest::{Digest, Key};
use crate::files::{
    self, Answer, Chart, ChartLocation, ChartPart, ChartValues, Dependency, Entry, Files, Host, Installed, Target,
};
use crate::yaml::{Diagnostic, Result};

/// Values that a chart's schema refuses. It is for the caller to fail, since the first release accepted them.
#[derive(Clone, Serialize, Deserialize)]
pub struct SchemaViolation {
    pub error: Diagnostic,
    /// Covers the chart's files and the values. It has no key, so it is neither stored nor shown as it is.
    pub subject: Digest,
}

pub struct Preparing<'a> {
    host: &'a dyn Host,
    pub violations: RefCell<Vec<SchemaViolation>>,
    pub warnings: RefCell<Vec<Diagnostic>>,
}

impl<'a> Preparing<'a> {
    pub fn new(host: &'a dyn Host) -> Self {
        Self { host, violations: RefCell::default(), warnings: RefCell::default() }
    }

    fn warn(&self, warning: Diagnostic) {
        let mut warnings = self.warnings.borrow_mut();
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    fn complete(&self, chart: &Chart) -> Result<(Chart, Option<SchemaViolation>)> {
        let ChartLocation::Folder(folder) = &chart.location else { return Ok((chart.clone(), None)) };
        let (parts, violation) = self.prepare(folder, &chart.values)?;
        Ok((Chart { location: ChartLocation::Assembled(parts), ..chart.clone() }, violation))
    }

    fn judge(&self, output: Result<Vec<u8>>, violation: Option<SchemaViolation>) -> Result<Vec<u8>> {
        let Some(violation) = violation else { return output };
        // A template that fails on such values says less than the schema does.
        if output.is_err() {
            return Err(violation.error);
        }
        let mut violations = self.violations.borrow_mut();
        if violations.iter().all(|known| known.subject != violation.subject) {
            violations.push(violation);
        }
        output
    }

    fn prepare(&self, folder: &str, values: &[ChartValues]) -> Result<(Vec<ChartPart>, Option<SchemaViolation>)> {
        let mut outline = match Outline::read(self.host, folder) {
            Ok(outline) => outline,
            // helm has the last word on what a chart is. If it fails too, it says why.
            Err(error) => {
                self.warn(unchecked(&error));
                return Ok((vec![ChartPart::new(folder, ".")], None));
            }
        };
        // A packed subchart is someone else's, and lacks only what they took out.
        for subchart in outline.subcharts.iter().filter(|subchart| !subchart.folder.ends_with(".tgz")) {
            for (_, wanted) in subchart.missing() {
                let message = format!("the subchart is rendered without its dependency `{}`, as by helm", wanted.name);
                let help = "run `helm dependency build` there, or move it out of charts/ and name it with file://";
                self.warn(Diagnostic::warning(message).at(&wanted.origin).help(help));
            }
        }
        let parts = dependencies::assemble(self.host, &mut outline)?;
        let violation = if outline.has_schema() { self.check(&outline, &parts, values)? } else { None };
        Ok((parts, violation))
    }

    fn check(&self, chart: &Outline, parts: &[ChartPart], layers: &[ChartValues]) -> Result<Option<SchemaViolation>> {
        let mut findings = Findings::default();
        let mut given = Table::new();
        let merged = layers.iter().try_for_each(|layer| match layer {
            ChartValues::Defaults => {
                coalesce::merge_file(&mut given, "values.yaml", chart.values.as_deref().unwrap_or(&[]))
            }
            ChartValues::Text(text) => coalesce::merge_file(&mut given, "what is given", text),
        });
        match merged.and_then(|()| coalesce::scopes(chart, &given)) {
            Ok(scopes) => scopes.into_iter().for_each(|scope| findings.check(scope)),
            Err(error) => self.warn(unchecked(&error)),
        }
        findings.warnings.into_iter().for_each(|warning| self.warn(warning));
        let Err(error) = Diagnostic::all(findings.errors) else { return Ok(None) };
        Ok(Some(SchemaViolation { error, subject: self.subject(parts, given)? }))
    }

    /// It is stored under a key, and must come out the same in every later version.
    fn subject(&self, parts: &[ChartPart], given: Table) -> Result<Digest> {
        let key = Key::new([]);
        let mut given = serde_json::Value::Object(given);
        given.sort_all_objects();
        let mut digests = vec![key.digest([given.to_string()])];
        for ChartPart { folder, place, .. } in parts {
            for path in self.host.walk_chart(folder)? {
                let bytes = self.host.read(&files::join(folder, &path))?;
                digests.push(key.digest([files::join(place, &path).into_bytes(), bytes]));
            }
        }
        Ok(key.digest(digests))
    }
}

fn unchecked(cause: &Diagnostic) -> Diagnostic {
    Diagnostic::warning(format!("the chart's values are checked against no schema: {cause}"))
}

impl Files for Preparing<'_> {
    fn locate(&self, path: &str) -> Result<Option<Entry>> {
        self.host.locate(path)
    }

    fn read(&self, path: &str) -> Result<Vec<u8>> {
        self.host.read(path)
    }

    fn walk(&self, folder: &str) -> Result<Vec<String>> {
        self.host.walk(folder)
    }

    fn walk_chart(&self, folder: &str) -> Result<Vec<String>> {
        self.host.walk_chart(folder)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.host.list(folder)
    }
}

impl Host for Preparing<'_> {
    fn checkout(&self, url: &str, reference: &str) -> Result<String> {
        self.host.checkout(url, reference)
    }

    fn dependency(&self, dependency: &Dependency) -> Result<String> {
        self.host.dependency(dependency)
    }

    fn unwrap_keys(&self, request: &crate::files::KeyRequest) -> Result<crate::files::Unwrapped> {
        self.host.unwrap_keys(request)
    }

    fn download(&self, url: &str) -> Result<Vec<u8>> {
        self.host.download(url)
    }

    fn template(&self, chart: &Chart) -> Result<Vec<u8>> {
        let (chart, violation) = self.complete(chart)?;
        self.judge(self.host.template(&chart), violation)
    }

    fn install(&self, chart: &Chart, target: &Target, answer: &Answer<'_>) -> Result<Installed> {
        let (chart, violation) = self.complete(chart)?;
        let Installed { output, lookups } = self.host.install(&chart, target, answer)?;
        Ok(Installed { output: self.judge(output, violation), lookups })
    }

    fn running(&self, file: &str) {
        self.host.running(file);
    }
}
