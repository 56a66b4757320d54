//! Images from local files, as archives that containerd imports.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::control_plane::process::Scratch;
use crate::{REPOSITORY, shell};

pub const TREL: &str = "localhost/trel";
pub const BUSYBOX: &str = "busybox:stable";

pub fn make(folder: &Scratch, trel: &Path, helm: &Path, tools: &Path) -> Result<()> {
    let [trel, helm, tools] = [trel, helm, tools].map(Path::display);
    let script = format!(
        "'{REPOSITORY}/image/assemble' trel '{trel}' '{helm}'
         install -D \"$(find '{tools}' -type f -path '*/bin/busybox')\" busybox/bin/busybox
         for name in sh echo httpd sleep; do ln -s busybox busybox/bin/$name; done"
    );
    shell::run(&folder.join(""), &format!("umask 022; {script}"))?;
    pack(folder, "trel", &format!("{TREL}:{}", env!("CARGO_PKG_VERSION")), settings_of_the_dockerfile()?)?;
    // It is the sandbox's image too, which only has to stay.
    pack(folder, "busybox", BUSYBOX, json!({"Env": ["PATH=/bin"], "Cmd": ["sleep", "86400"]}))
}

fn settings_of_the_dockerfile() -> Result<Value> {
    let dockerfile = fs::read_to_string(format!("{REPOSITORY}/Dockerfile"))?;
    let last = |word| dockerfile.lines().rev().find_map(|line| line.strip_prefix(word)).context(word);
    let [entrypoint, command] = [last("ENTRYPOINT ")?.parse::<Value>()?, last("CMD ")?.parse()?];
    Ok(json!({"Env": [last("ENV ")?], "User": last("USER ")?, "Entrypoint": entrypoint, "Cmd": command}))
}

/// Turns the folder `name` into `name.tar`.
fn pack(folder: &Scratch, name: &str, tag: &str, settings: Value) -> Result<()> {
    shell::run(&folder.join(""), &format!("tar --create --owner=0 --group=0 --file layer --directory {name} ."))?;
    let layer = fs::read(folder.join("layer"))?;
    let config = json!({
        "os": "linux",
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
        "config": settings,
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", hex::encode(Sha256::digest(&layer)))]},
    });
    folder.write("config", &config.to_string())?;
    folder
        .write("manifest.json", &json!([{"Config": "config", "RepoTags": [tag], "Layers": ["layer"]}]).to_string())?;
    shell::run(&folder.join(""), &format!("tar --create --remove-files --file {name}.tar manifest.json config layer"))?;
    println!("The image {tag} has {} MiB.", layer.len() >> 20);
    Ok(())
}
