//! `trel explain`: why a field has its value.

mod draw;

use std::path::Path;
use std::process::ExitCode;

use serde_json::json;

use super::output::Shape;
use super::{connection, load, tree};
use crate::engine::Subject;
use crate::view::explain::{self, Provenance};
use crate::view::target::Target;
use crate::yaml::{Diagnostic, Result};

/// Show every step that set a field, with its file and line
///
/// In the place of a file, release/NAME or set/NAME takes the one in the cluster, at the versions of its sources that
/// are deployed. Without a path, the whole object is shown with the origin of each field.
#[derive(clap::Args)]
#[command(mut_arg("path", |path| path.index(1).required(false).required_unless_present("tree")), after_help = "Examples:
  trel explain release.yaml deployment/web spec.replicas
  trel explain deploy/ deploy/web 'spec.template.spec.containers[name=web].image'
  trel explain release/shop -n shop configmap/settings
  trel explain --tree clusters/prod deploy/shop/web spec.replicas")]
pub struct Args {
    #[command(flatten)]
    given: load::Given,

    /// The object, by the name that it ends up with. KIND/NAMESPACE/NAME tells namesakes apart
    #[arg(index = 2, value_name = "KIND/NAME", help_heading = None, required_unless_present = "tree")]
    object: Option<String>,

    /// A field, such as a.b, a[0], a[name=web] or a["dotted.key"]
    #[arg(index = 3, id = "field", value_name = "PATH", help_heading = None)]
    path: Option<String>,

    /// The format of the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text", help_heading = None)]
    output: Shape,

    #[command(flatten)]
    tree: tree::Args,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let load::Given { path, cluster, options } = &args.given;
    if let Some(request) = args.tree.request(options)? {
        // With no file to name, the arguments are one place further left.
        if args.path.is_some() {
            return Err(Diagnostic::error("with --tree, give only KIND/NAME and perhaps a PATH"));
        }
        let subject = subject(path.as_deref().unwrap_or_default(), &args.object)?;
        let on = cluster.connect()?;
        let found = connection::wait(on.as_ref(), async |client| explain::in_tree(client, &request, &subject).await)?;
        return print(args.output, &found, &subject);
    }
    let subject = subject(args.object.as_deref().unwrap_or_default(), &args.path)?;
    let path = args.given.path();
    let provenance = if Target::is_named_by(path) && !Path::new(path).exists() {
        let on = cluster.args.connect()?;
        let target = on.wait(Target::find(&on.client, options.namespace.as_deref(), path))?;
        on.wait(explain::live(&on.client, &target, &options.read()?, &subject))?
    } else {
        let on = cluster.connect()?;
        let location = load::location(path)?;
        let options = options.read()?;
        connection::wait(on.as_ref(), async |client| explain::local(client, &location, &options, &subject).await)?
    };
    print(args.output, &provenance, &subject)
}

fn print(shape: Shape, provenance: &Provenance, subject: &Subject) -> Result<ExitCode> {
    let text = || if subject.path.is_some() { draw::histories(provenance) } else { draw::annotated(provenance) };
    shape.print(|| json!(provenance), text).map(|()| ExitCode::SUCCESS)
}

fn subject(object: &str, path: &Option<String>) -> Result<Subject> {
    let (kind, namespace, name) = match object.split('/').collect::<Vec<_>>()[..] {
        [kind, name] => (kind, None, name),
        [kind, namespace, name] => (kind, Some(namespace.to_owned()), name),
        _ => {
            return Err(Diagnostic::error(format!("`{object}` is not KIND/NAME")).help("such as deployment/web"));
        }
    };
    Ok(Subject { kind: kind.to_owned(), namespace, name: name.to_owned(), path: path.clone() })
}
