//! `trel init`: writes a release for files that exist.

mod folder;
mod login;

use std::path::Path;
use std::process::ExitCode;

use serde_json::{Value, json};

pub(super) use self::folder::{MAX_INLINE, source as folder_source};
pub(super) use self::login::without_login;
use super::output::{self, Format};
use crate::api::TemplateRelease;
use crate::kustomize::Remote;
use crate::yaml::{Diagnostic, Node, Origin, Result};

const DOWNLOADS: [&str; 7] = [".tar.gz", ".tgz", ".tar", ".zip", ".yaml", ".yml", ".json"];
/// Helm's limit, which a chart gets the release's name under.
const MAX_NAME: usize = 53;

/// Print a release for a folder, a chart, or a URL
///
/// A folder in a git repository that has an `origin` becomes a git source. The files of any other folder go into the
/// release itself.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel init overlays/prod -n shop > release.yaml
  trel init 'https://example.com/shop.git//deploy?ref=main'
  trel init oci://registry.example.com/charts --chart redis --version '^20'")]
pub struct Args {
    /// A folder; a git URL, with //DIR and ?ref=BRANCH as kustomize takes them; an oci:// URL; an archive's URL; or
    /// with --chart, a chart repository
    #[arg(value_name = "DIR|URL")]
    place: String,

    /// The release's name, instead of one made from the folder, the chart or the URL
    #[arg(long)]
    name: Option<String>,

    /// The release's namespace
    #[arg(short, long, value_parser = crate::api::parse_namespace)]
    namespace: Option<String>,

    /// The chart to take from the repository
    #[arg(long, value_name = "NAME")]
    chart: Option<String>,

    /// A version or a range: of the chart, or among the tags of a git or OCI repository
    #[arg(long, value_name = "RANGE")]
    version: Option<String>,

    /// Put a folder's files into the release, even if it is in a git repository
    #[arg(long, conflicts_with_all = ["chart", "version"])]
    inline: bool,

    /// The format of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (title, fields) = match Path::new(&args.place).is_dir() {
        true if args.chart.is_some() || args.version.is_some() => {
            return Err(Diagnostic::error("--chart and --version need a URL, not a folder"));
        }
        true => folder::source(&args.place, args.inline)?,
        false => remote(args)?,
    };
    let name = args.name.clone().unwrap_or_else(|| as_name(&title));
    let mut source = json!({"name": "app"});
    json_patch::merge(&mut source, &fields);
    let mut release = json!({"apiVersion": "trel.dev/v1alpha1", "kind": "TemplateRelease"});
    let metadata = json!({"name": name, "namespace": args.namespace});
    let account = format!("{name}-deployer");
    json_patch::merge(
        &mut release,
        &json!({"metadata": metadata, "spec": {"serviceAccountName": account, "sources": [source]}}),
    );
    let document = Node::from_json(&release, &Origin::default());
    TemplateRelease::from_document(&document)?;
    output::print_data(match args.output {
        Format::Yaml => output::to_yaml(&release),
        Format::Json => format!("{release:#}\n"),
    })?;
    output::remark("Save it as release.yaml, give it its rights, and apply it:");
    output::remark("  trel rbac release.yaml | kubectl apply -f -\n  kubectl apply --server-side -f release.yaml");
    Ok(ExitCode::SUCCESS)
}

/// What to name the release after, and the source's fields.
fn remote(Args { place, chart, version, .. }: &Args) -> Result<(String, Value)> {
    let place = &without_login(place);
    let last = |url: &str| url.trim_end_matches('/').rsplit(['/', ':']).next().unwrap_or_default().to_owned();
    if let Some(name) = chart {
        return Ok((name.clone(), json!({"chart": {"repository": place, "name": name, "version": version}})));
    }
    if place.starts_with("oci://") {
        let (tagged, digest) = place.split_once('@').map_or((place.as_str(), None), |(url, it)| (url, Some(it)));
        let split = tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        // Beside a digest, a tag is only a remark.
        let (url, tag) = split.map_or((tagged, None), |(url, tag)| (url, digest.is_none().then_some(tag)));
        return Ok((last(url), json!({"oci": {"url": url, "tag": tag, "digest": digest, "semver": version}})));
    }
    let file = last(place.split('?').next().unwrap_or_default());
    if let Some(stem) =
        DOWNLOADS.iter().find_map(|suffix| file.strip_suffix(suffix)).filter(|_| place.starts_with("http"))
    {
        if version.is_some() {
            return Err(Diagnostic::error("--version needs a repository, and this is the address of one file"));
        }
        if place.contains('?') {
            let warning = Diagnostic::warning("anyone who can read the release can read the query of its address");
            output::report(&warning.help("if that holds a token, give the source a secretName instead"));
        }
        return Ok((stem.to_owned(), json!({"http": {"url": place}})));
    }
    let Remote { url, reference, path } =
        Remote::parse(place).ok_or_else(|| Diagnostic::error(format!("`{place}` is neither a folder nor a URL")))?;
    let mut git = json!({"url": url, "semver": version});
    if !reference.is_empty() {
        let is_commit = reference.len() == 40 && reference.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_version = semver::Version::parse(reference.trim_start_matches('v')).is_ok();
        git[if is_commit {
            "commit"
        } else if is_version {
            "tag"
        } else {
            "branch"
        }] = reference.into();
    }
    Ok((
        last(&url).trim_end_matches(".git").to_owned(),
        json!({"git": git, "path": Some(path).filter(|it| !it.is_empty())}),
    ))
}

fn as_name(title: &str) -> String {
    let title = title.to_lowercase();
    let words: Vec<_> = title.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name: String = words.join("-").chars().take(MAX_NAME).collect();
    if name.is_empty() { "app".to_owned() } else { name.trim_end_matches('-').to_owned() }
}
