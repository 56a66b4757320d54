//! What must hold of the translation to Starlark, for any input. The result is not run, since it need not end.

use std::sync::Arc;

use super::compile::{Template, YamlFile, YamlOptions};
use crate::yaml::fuzz::can_be_shown;
use crate::yaml::{Diagnostic, SourceFile};

pub fn ytt(text: &str) {
    let source = Arc::new(SourceFile::new("in", text));
    let options = YamlOptions { ignore_unknown_comments: true, ..YamlOptions::default() };
    let of_yaml = YamlFile::compile(source.clone(), options, true).map(|file| match file {
        YamlFile::Plain(_) => None,
        YamlFile::Template { template, .. } => Some(template),
    });
    let others = [
        Template::starlark(source.clone()),
        Template::text(source.clone(), true),
        Template::expression(source, "name", "values"),
    ];
    for result in others.into_iter().chain(of_yaml.transpose()) {
        match result {
            Ok(template) => maps_back(&template),
            Err(error) => can_be_shown(&error),
        }
    }
}

/// An error can arise at any place in the code, and must then point into the user's file.
fn maps_back(template: &Template) {
    for (offset, _) in template.code.char_indices() {
        assert!(template.origin(offset).offset() <= template.source.text.len());
    }
    can_be_shown(&Diagnostic::error("").at(&template.origin(template.code.len() / 2)));
}
