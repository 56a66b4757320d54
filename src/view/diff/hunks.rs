//! The lines that differ between two YAML texts, in hunks that each say where they are.

use similar::TextDiff;

pub fn hunks(before: &str, after: &str) -> String {
    let diff = TextDiff::from_lines(before, after);
    let mut text = String::new();
    let [old, new] = [before, after].map(Outline::of);
    for hunk in diff.unified_diff().iter_hunks() {
        let first = hunk.iter_changes().find(|line| line.tag() != similar::ChangeTag::Equal);
        let path =
            first.and_then(|line| line.old_index().map(|at| old.path(at)).or(line.new_index().map(|at| new.path(at))));
        if !before.is_empty() && !after.is_empty() {
            text += &format!("@@ {} @@\n", path.unwrap_or_default());
        }
        text.extend(hunk.iter_changes().map(|line| format!("{}{}", line.tag(), line.value())));
    }
    text
}

/// Each line of YAML, with the number of the line that it is nested in.
struct Outline<'a>(Vec<(&'a str, Option<usize>)>);

impl<'a> Outline<'a> {
    fn of(yaml: &'a str) -> Self {
        let mut lines = Vec::new();
        let mut open = Vec::<(usize, usize)>::new();
        for (number, line) in yaml.lines().enumerate() {
            let text = line.trim_start_matches([' ', '-']);
            let depth = if line.trim().is_empty() { None } else { Some(line.len() - text.len()) };
            open.truncate(open.partition_point(|(own, _)| depth.is_none_or(|depth| *own < depth)));
            let parent = open.iter().rev().nth(usize::from(depth.is_none()));
            lines.push((text.split(':').next().unwrap_or_default(), parent.map(|(_, number)| *number)));
            open.extend(depth.map(|depth| (depth, number)));
        }
        Self(lines)
    }

    /// The keys that lead to a line.
    fn path(&self, line: usize) -> String {
        let parents = std::iter::successors(self.0.get(line), |(_, parent)| self.0.get((*parent)?));
        let mut keys: Vec<_> = parents.skip(1).map(|(key, _)| *key).collect();
        keys.reverse();
        if keys.is_empty() { ".".to_owned() } else { keys.join(".") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_placed_by_the_keys_above_it() {
        let outline = Outline::of("a:\n  b: 1\n  c:\n  - d: |\n      x\n\n      y\n    e: 2\nf: 3\n");
        assert_eq!(
            [0, 2, 3, 5, 6, 7, 8].map(|line| outline.path(line)),
            [".", "a", "a.c", "a.c.d", "a.c.d", "a.c", "."]
        );
    }
}
