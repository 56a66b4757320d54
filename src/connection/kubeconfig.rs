//! Finds the cluster as kubectl does.

use std::path::{Path, PathBuf};
use std::{env, fs};

use kube::config::{KubeConfigOptions, Kubeconfig};

/// Without any kubeconfig, it is the cluster that the process runs in.
pub async fn find_cluster(file: Option<&Path>, context: Option<&str>) -> Result<kube::Config, String> {
    let found = async {
        let files = file.map_or_else(usual_files, |file| vec![file.to_owned()]);
        if files.is_empty() && context.is_none() {
            return kube::Config::incluster().map_err(|_| "there is no kubeconfig, and this is no pod".to_owned());
        }
        let options = KubeConfigOptions { context: context.map(str::to_owned), ..Default::default() };
        let config = kube::Config::from_custom_kubeconfig(merged(&files)?, &options).await;
        config.map_err(|error| error.to_string()).and_then(usable)
    };
    found.await.map_err(|error| format!("cannot find the cluster: {error}"))
}

pub fn current_context(file: Option<&Path>) -> Option<String> {
    merged(&file.map_or_else(usual_files, |file| vec![file.to_owned()])).ok()?.current_context
}

/// Those that do not exist are passed over.
fn usual_files() -> Vec<PathBuf> {
    let mut files: Vec<_> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    files.retain(|file| file.exists());
    files
}

fn merged(files: &[PathBuf]) -> Result<Kubeconfig, String> {
    let mut all = Kubeconfig::default();
    for file in files {
        let in_file = |error| format!("{}: {error}", file.display());
        let mut one = Kubeconfig::read_from(file).map_err(in_file)?;
        // kubectl writes an empty text for none.
        one.current_context.take_if(|name| name.is_empty());
        all = all.merge(one).map_err(in_file)?;
    }
    Ok(all)
}

fn usable(mut config: kube::Config) -> Result<kube::Config, String> {
    if config.cluster_url.scheme().is_none() {
        return Err(format!("the server `{}` does not start with https://", config.cluster_url));
    }
    let login = &mut config.auth_info;
    // The client sends a token's file as it is. One that it can use stays a file, since it may be rotated.
    if let Some(text) = login.token_file.as_ref().and_then(|file| fs::read_to_string(file).ok())
        && text.trim() != text
    {
        login.token = Some(text.trim().into());
        login.token_file = None;
    }
    Ok(config)
}
