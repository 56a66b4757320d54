//! `verify`. What counts as a signature is tried at the command line, and what follows from it in the operator.

mod charts;
mod cosign;
mod git;
mod keyless;
mod operator;
mod required;

use crate::support::{Value, assert_has, json};

#[track_caller]
fn assert_refused(result: Result<String, String>, words: &[&str]) {
    assert_has(&result.unwrap_err(), words);
}

/// The source of a reference, which can end in a digest.
fn artifact(reference: &str) -> Value {
    match reference.split_once('@') {
        Some((name, digest)) => json!({"oci": {"url": format!("oci://{name}"), "digest": digest, "plainHttp": true}}),
        None => json!({"oci": {"url": format!("oci://{reference}"), "plainHttp": true}}),
    }
}
