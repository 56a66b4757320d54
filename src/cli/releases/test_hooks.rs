//! `trel test --hooks`: has the operator run a live release's test hooks, and shows how they ended.

use std::process::ExitCode;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::connection::Connection;
use super::request::{self, report};
use crate::api::TestStatus;
use crate::view::request::Request;
use crate::view::target::Target;
use crate::yaml::{Diagnostic, Result};

pub fn run(on: &Connection, namespace: Option<&str>, name: &str, timeout: Duration) -> Result<ExitCode> {
    let mut target = on.wait(Target::find(&on.client, namespace, name))?;
    if matches!(target, Target::Set(_)) {
        let error = Diagnostic::error(format!("the {} has no hooks of its own", target.title()));
        return Err(error.help("name one of its releases, which `trel status` lists"));
    }
    let token = Timestamp::now().to_string();
    on.wait(Request::Test(token.clone()).send(&on.client, &target))?;
    request::until(on, &mut target, timeout, |target| ended(target, &token).is_some())?;
    let Some(TestStatus { revision, succeeded, message, .. }) = ended(&target, &token) else {
        return Ok(ExitCode::FAILURE);
    };
    if succeeded.is_empty() && message.is_none() {
        return report(format_args!("revision {revision} of the {} has no test hooks", target.title()));
    }
    for hook in succeeded {
        report(format_args!("ok      {hook}"))?;
    }
    let Some(failure) = message else { return report(format_args!("the tests of revision {revision} have passed")) };
    report(format_args!("FAILED  {failure}")).map(|_| ExitCode::FAILURE)
}

fn ended<'a>(target: &'a Target, request: &str) -> Option<&'a TestStatus> {
    let Target::Release(release) = target else { return None };
    let test = release.status.as_ref()?.test.as_deref()?;
    (test.request == request && test.outcome != "Running").then_some(test)
}
