//! Compiles text with `(@ code @)` and `(@= value @)` in it.

use super::{Script, Step};
use crate::yaml::{Diagnostic, Origin, Result};

const OPEN: &str = "(@";
const CLOSE: &str = "@)";

pub fn has_code(text: &str) -> bool {
    text.contains(OPEN)
}

/// `locate` gives the offset in the file of a piece of `text`, from its offset there and its content.
pub(super) fn compile(script: &mut Script, text: &str, mut locate: impl FnMut(usize, &str) -> usize) -> Result<()> {
    let mut position = 0;
    let mut trim_start = false;
    loop {
        let rest = &text[position..];
        let (literal, code) = rest.split_once(OPEN).map_or((rest, None), |(literal, code)| (literal, Some(code)));
        if let Some(stray) = literal.find(CLOSE) {
            let origin = Origin::at_offset(&script.source, locate(position + stray, CLOSE));
            return Err(Diagnostic::error("this `@)` has no `(@`")
                .at(&origin)
                .help(r#"to print it, write (@= "@" + ")" @)"#));
        }
        let mut kept = if trim_start { literal.trim_start() } else { literal };
        if code.is_some_and(|code| code.starts_with('-')) {
            kept = kept.trim_end();
        }
        script.step(Step::Text(kept.to_owned()), locate(position, ""));
        let Some(code) = code else { return Ok(()) };
        position += literal.len() + OPEN.len();
        let Some((code, _)) = code.split_once(CLOSE) else {
            let origin = Origin::at_offset(&script.source, locate(position - OPEN.len(), OPEN));
            return Err(Diagnostic::error("this `(@` is not closed by `@)`").at(&origin));
        };
        let end = position + code.len();
        let code = code.strip_prefix('-').unwrap_or(code);
        let (is_value, code) = code.strip_prefix('=').map_or((false, code), |code| (true, code));
        let offset = locate(end - code.len(), code.lines().next().unwrap_or_default());
        trim_start = code.ends_with('-');
        let code = code.strip_suffix('-').unwrap_or(code);
        if is_value {
            script.step_with(Step::ComputedText, code, offset)
        } else {
            script.code(code, offset)
        }
        position = end + CLOSE.len();
    }
}
