//! Gets pinned programs, and prints a PATH that has them first.

// The cluster tests use the rest.
#[allow(dead_code)]
#[path = "control_plane/binaries/mod.rs"]
mod binaries;

use std::env;

use anyhow::Result;
use clap::Parser;

use binaries::Binaries;

#[derive(Parser)]
struct Options {
    /// Packages of conda-forge, as NAME=VERSION. Without any, it gets all that the tests run.
    packages: Vec<String>,
}

fn main() -> Result<()> {
    let packages = Options::parse().packages;
    let mut folders = Vec::new();
    if packages.is_empty() {
        let found = Binaries::find()?;
        folders.push(binaries::peers()?);
        for program in [&found.helm, &found.kubectl] {
            folders.extend(program.parent().map(ToOwned::to_owned));
        }
    } else {
        folders.push(binaries::from_conda_forge(&Vec::from_iter(packages.iter().map(String::as_str)))?);
    }
    folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    folders.dedup();
    println!("{}", env::join_paths(folders)?.display());
    Ok(())
}
