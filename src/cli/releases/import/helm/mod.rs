//! `trel import helm/NAME`: a release that takes over one that helm has installed.

mod chart;
mod record;
mod values;

use std::path::Path;

use serde_json::{Value, json};

use self::record::Record;
use self::values::{SecretValues, Split};
use crate::api::{TemplateRelease, parse_namespace};
use crate::cli::output;
use crate::cli::releases::connection::{self, Connection};
use crate::cli::releases::init;
use crate::convert::without_blanks;
use crate::fetch::Disk;
use crate::view::load::{Loader, Location, Options};
use crate::wording::abridged;
use crate::yaml::{Diagnostic, Node, Origin, Result, SourceFile};

const SOURCE: &str = "app";
/// No name under `.invalid` resolves, so a release that still has it changes nothing.
const UNKNOWN_REPOSITORY: &str = "https://repository.invalid";
const NAME_THE_CHART: &str = "say where the chart is with --repository URL or --folder DIR";

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "For helm/NAME")]
pub struct Args {
    /// The namespace of helm's release, instead of the kube context's
    #[arg(short, long, value_parser = parse_namespace)]
    pub namespace: Option<String>,

    /// The chart's repository, without the chart's name. helm does not record it
    #[arg(long, value_name = "URL")]
    repository: Option<String>,

    /// A Secret in the release's namespace with the repository's credentials
    #[arg(long, value_name = "NAME", requires = "repository")]
    secret_name: Option<String>,

    /// Talk to the registry without TLS
    #[arg(long, requires = "repository")]
    plain_http: bool,

    /// The chart's folder, which becomes a source as with `trel init`
    #[arg(long, value_name = "DIR", conflicts_with = "repository")]
    folder: Option<String>,

    /// The revision in `helm history` to take, instead of the deployed one
    #[arg(long, value_name = "NUMBER")]
    revision: Option<u32>,

    /// Which values go into a Secret beside the release [default: likely]
    #[arg(long, value_name = "WHICH")]
    secret_values: Option<SecretValues>,

    #[command(flatten)]
    cluster: connection::Args,
}

impl Args {
    /// Whether any says something about helm's release.
    pub fn are_given(&self) -> bool {
        let places = [&self.namespace, &self.repository, &self.folder];
        places.iter().any(|it| it.is_some()) || self.revision.is_some() || self.secret_values.is_some()
    }
}

/// The release that an argument names, unless it is a path.
pub fn release_name(argument: &str) -> Option<&str> {
    let name = argument.strip_prefix("helm/")?;
    let is_file_name = name.contains('/') || [".yaml", ".yml", ".json"].iter().any(|end| name.ends_with(end));
    (!is_file_name && Path::new(argument).symlink_metadata().is_err()).then_some(name)
}

/// The release, after the Secret with its values if it has one, and the warnings.
pub fn convert(name: &str, args: &Args) -> Result<(Vec<Node>, Vec<Diagnostic>)> {
    if name.is_empty() || name.split('.').any(|label| parse_namespace(label).is_err()) {
        return Err(Diagnostic::error("there is no such file, and no release of helm can have that name"));
    }
    let on = args.cluster.connect()?;
    let namespace = on.namespace(args.namespace.as_deref());
    let (choice, record) = on.wait(record::read(&on.client, &namespace, name, args.revision))?;
    let mut warnings = Vec::from_iter(choice.warning);

    let mut source = json!({"name": SOURCE, "releaseName": name});
    json_patch::merge(&mut source, &chart_source(args, &record, &mut warnings)?);
    let mut release = without_blanks(json!({
        "apiVersion": "trel.dev/v1alpha1",
        "kind": "TemplateRelease",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"serviceAccountName": format!("{name}-deployer"), "sources": [source]},
    }));
    if args.repository.is_some() {
        warnings.extend(compare_with_repository(&on, &release, &record)?);
    }

    let large = abridged(values::large_numbers(&record.config, &record.manifest), 10, ", ");
    if !large.is_empty() {
        let message = format!("a large number from --set can now be printed like 1e+06: {large}");
        warnings.push(Diagnostic::warning(message).help("if `trel diff` shows that, put the number in quotes"));
    }
    let Split { open, secret, likely } = values::split(&record, args.secret_values.unwrap_or(SecretValues::Likely));
    let likely = abridged(likely, 10, ", ");
    let mut objects = Vec::new();
    if !secret.is_empty() {
        let secret_name = format!("{name}-trel-values");
        let which = if open.is_empty() { "all values" } else { &likely };
        let message = format!("the output has the Secret {secret_name} in plain text, with {which}");
        warnings.push(Diagnostic::warning(message).help("apply it, and keep it out of git unless it is encrypted"));
        release["spec"]["valuesFrom"] = json!([{"secret": {"name": secret_name}}]);
        objects.push(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": secret_name, "namespace": namespace},
            "stringData": {"values.yaml": output::to_yaml(&secret.into())},
        }));
    } else if !likely.is_empty() {
        warnings.push(Diagnostic::warning(format!("anyone who can read the release can read {likely}")));
    }
    if values::has_null(&open) {
        let warning = Diagnostic::warning("the values have a null, which a client-side `kubectl apply` drops");
        warnings.push(warning.help("apply the release with --server-side"));
    }
    if !open.is_empty() {
        release["spec"]["values"] = open.into();
    }
    TemplateRelease::from_document(&Node::from_json(&release, &Origin::default()))?;
    objects.push(release);
    Ok((objects.iter().map(|object| Node::from_json(object, &Origin::default())).collect(), warnings))
}

/// The fields that give a source its files.
fn chart_source(args: &Args, record: &Record, warnings: &mut Vec<Diagnostic>) -> Result<Value> {
    let in_repository = |url: &str| {
        json!({"chart": {
            "repository": url,
            "name": record.chart.field("name"),
            "version": record.chart.field("version"),
            "secretName": args.secret_name,
            "plainHttp": args.plain_http.then_some(true),
        }})
    };
    if let Some(url) = &args.repository {
        return Ok(in_repository(&init::without_login(url)));
    }
    if let Some(folder) = &args.folder {
        warnings.extend(chart::compare(&record.chart, &Disk, folder).map_err(|error| error.context("--folder"))?);
        return Ok(init::folder_source(folder, false)?.1);
    }
    let (source, outcome) = match chart::inline(record) {
        Ok(texts) => {
            (json!({"inline": texts}), "so the release holds the chart's files, for all who can read it".to_owned())
        }
        Err(why) => (in_repository(UNKNOWN_REPOSITORY), format!("and {why}, so {UNKNOWN_REPOSITORY} stands in for it")),
    };
    warnings.push(Diagnostic::warning(format!("helm's record names no repository, {outcome}")).help(NAME_THE_CHART));
    Ok(source)
}

/// Fetches the chart as `trel diff` would.
fn compare_with_repository(on: &Connection, release: &Value, record: &Record) -> Result<Option<Diagnostic>> {
    let name = "--repository";
    let file = SourceFile::decode(name, output::to_yaml(release).as_bytes())?.into();
    let location = Location::Text { name: name.to_owned(), file };
    let fetched = on.wait(async {
        let loader = Loader::open(Some(&on.client), &location, &Options::default()).await?;
        loader.one(None, async |unit| Ok(unit.files)).await
    });
    fetched.and_then(|files| chart::compare(&record.chart, &*files, SOURCE)).map_err(|error| error.context(name))
}
