//! Shell patterns as Go reads them: `*`, `?`, `[a-z]`, `[^a]` and `\`. Nothing is compiled, so a pattern costs nothing
//! until it is used.

/// Whether all of the text matches. `*` crosses a `/`. A malformed pattern matches nothing.
pub fn matches(mut pattern: &str, mut text: &str) -> bool {
    // What follows the last `*`, and the text at which that was last tried.
    let mut retry = None;
    loop {
        if let Some(rest) = pattern.strip_prefix('*') {
            pattern = rest;
            retry = Some((pattern, text));
            continue;
        }
        let mut characters = text.chars();
        let Some(next) = characters.next() else { return pattern.is_empty() };
        if let Some(rest) = take(pattern, next) {
            pattern = rest;
            text = characters.as_str();
            continue;
        }
        let Some((after_star, tried)) = retry else { return false };
        let mut later = tried.chars();
        later.next();
        pattern = after_star;
        text = later.as_str();
        retry = Some((pattern, text));
    }
}

/// The rest of the pattern, if its first element matches the character.
fn take(pattern: &str, character: char) -> Option<&str> {
    if let Some(rest) = pattern.strip_prefix('?') {
        return Some(rest);
    }
    let Some(class) = pattern.strip_prefix('[') else {
        return literal(pattern).filter(|(own, _)| *own == character).map(|(_, rest)| rest);
    };
    let is_negated = class.starts_with('^');
    let mut rest = &class[usize::from(is_negated)..];
    let mut is_member = false;
    loop {
        let (low, after) = literal(rest)?;
        let (high, after) = after.strip_prefix('-').map_or(Some((low, after)), literal)?;
        is_member |= (low..=high).contains(&character);
        match after.strip_prefix(']') {
            Some(after) => return (is_member != is_negated).then_some(after),
            None => rest = after,
        }
    }
}

fn literal(pattern: &str) -> Option<(char, &str)> {
    let mut characters = pattern.strip_prefix('\\').unwrap_or(pattern).chars();
    Some((characters.next()?, characters.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_whole_texts() {
        for (pattern, text) in [("*.y?ml", "a.b.yaml"), ("*a*b", "xaxab"), ("[^a-c]é", "dé"), (r"\*", "*"), ("*", "")]
        {
            assert!(matches(pattern, text), "{pattern}");
        }
        for (pattern, text) in [("*.yml", "a.yml.bak"), ("[a-c]", "d"), ("[a", "a"), (r"\*", "a"), ("?", ""), ("", "a")]
        {
            assert!(!matches(pattern, text), "{pattern}");
        }
    }
}
