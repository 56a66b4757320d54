//! `trel explain`: why a field has its value.

mod draw;
mod places;

use std::path::Path;
use std::process::ExitCode;

use super::connection::Connection;
use super::load::{self, Loader};
use super::output::{self, Shape};
use super::target::Target;
use crate::api::SourceStatus;
use crate::engine::{Explanation, Subject};
use crate::yaml::{Diagnostic, Result};

/// Show every step that set a field, with its file and line
///
/// In the place of a file, release/NAME or set/NAME takes the one in the cluster, at the versions of its sources that
/// are deployed. Without a path, the whole object is shown with the origin of each field.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trel explain release.yaml deployment/web spec.replicas
  trel explain deploy/ deploy/web 'spec.template.spec.containers[name=web].image'
  trel explain release/shop -n shop configmap/settings")]
pub struct Args {
    #[command(flatten)]
    given: load::Given,

    /// The object, by the name that it ends up with. KIND/NAMESPACE/NAME tells namesakes apart
    #[arg(value_name = "KIND/NAME", help_heading = None)]
    object: String,

    /// A field, such as a.b, a[0], a[name=web] or a["dotted.key"]
    #[arg(id = "field", value_name = "PATH", help_heading = None)]
    path: Option<String>,

    /// The format of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text", help_heading = None)]
    output: Shape,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (subject, load::Given { path, cluster, options }) = (subject(args)?, &args.given);
    let explanation = if Target::is_named_by(path) && !Path::new(path).exists() {
        let on = cluster.args.connect()?;
        live(&on, Target::find(&on, options.namespace.as_deref(), path)?, options, &subject)?
    } else {
        explain(&Loader::open(path, options, cluster.connect()?.as_ref())?, &subject, &[])?
    };
    let text = || if args.path.is_some() { draw::histories(&explanation) } else { draw::annotated(&explanation) };
    args.output.print(|| draw::data(&explanation), text).map(|()| ExitCode::SUCCESS)
}

fn subject(args: &Args) -> Result<Subject> {
    let (kind, namespace, name) = match args.object.split('/').collect::<Vec<_>>()[..] {
        [kind, name] => (kind, None, name),
        [kind, namespace, name] => (kind, Some(namespace.to_owned()), name),
        _ => {
            return Err(Diagnostic::error(format!("`{}` is not KIND/NAME", args.object)).help("such as deployment/web"));
        }
    };
    Ok(Subject { kind: kind.to_owned(), namespace, name: name.to_owned(), path: args.path.clone() })
}

fn live(on: &Connection, mut target: Target, options: &load::Args, subject: &Subject) -> Result<Explanation> {
    if !target.is("Ready") {
        let warning = format!("the {} is not Ready, so what is deployed may differ from this", target.title());
        output::report(&Diagnostic::warning(warning));
    }
    let (deployed, mut options) = (target.sources().to_vec(), options.clone());
    if let (Target::Release(release), Some(Target::Set(set))) = (&target, target.set(on)?) {
        if release.spec.pin.as_ref().map(|pin| &pin.digest) != set.status.as_ref().and_then(|it| it.digest.as_ref()) {
            output::report(&Diagnostic::warning("the release is on an earlier revision of its set than this shows"));
        }
        (options.target, target) = (release.spec.target_namespace.clone(), Target::Set(set));
    }
    explain(&Loader::of_live(target, &deployed, &options, on)?, subject, &deployed)
}

fn explain(loader: &Loader, subject: &Subject, deployed: &[SourceStatus]) -> Result<Explanation> {
    let (mut explanation, unit) = loader.one(subject.namespace.as_deref(), |unit| {
        Ok((loader.pool.explain(&unit.input, subject, &*unit.files, &loader.around)?, unit))
    })?;
    unit.doubts(deployed).iter().for_each(output::report);
    places::Places::new(&unit.input, loader.document.as_ref()).apply(&mut explanation);
    Ok(explanation)
}
