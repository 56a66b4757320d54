//! Where a field is in one version of an object, and where it was in the version before.

use crate::yaml::{Node, Path, Segment, Value};

#[derive(Clone, Default)]
pub struct Position(Vec<Turn>);

#[derive(Clone)]
enum Turn {
    Key(Value),
    Item(usize),
}

fn name(item: &Node) -> Option<&str> {
    item.str_at(&["name"])
}

/// The one item with this name.
fn named(items: &[Node], wanted: &str) -> Option<usize> {
    let mut found = items.iter().enumerate().filter(|(_, item)| name(item) == Some(wanted));
    found.next().filter(|_| found.next().is_none()).map(|(index, _)| index)
}

impl Turn {
    fn take<'a>(&self, node: &'a Node) -> Option<&'a Node> {
        match self {
            Self::Key(key) => node.as_map()?.get(key),
            Self::Item(index) => node.items().get(*index),
        }
    }
}

impl Position {
    /// The scalars and empty containers at or below what `pattern` selects.
    pub fn leaves(root: &Node, pattern: &Path) -> Vec<Self> {
        let mut found = Vec::new();
        Self::default().collect(root, &pattern.0, &mut found);
        found
    }

    fn collect(&mut self, node: &Node, pattern: &[Segment], found: &mut Vec<Self>) {
        if pattern.is_empty() && (node.is_scalar() || node.is_blank()) {
            return found.push(self.clone());
        }
        let wanted = pattern.first();
        let entries = node.entries().filter(|(key, _)| wanted.is_none_or(|wanted| *wanted == Segment::from(*key)));
        let items =
            node.items().iter().enumerate().filter(|(index, item)| wanted.is_none_or(|one| one.picks(*index, item)));
        let entries = entries.map(|(key, child)| (Turn::Key(key.clone()), child));
        for (turn, child) in entries.chain(items.map(|(index, item)| (Turn::Item(index), item))) {
            self.0.push(turn);
            self.collect(child, pattern.get(1..).unwrap_or_default(), found);
            self.0.pop();
        }
    }

    /// The nodes from the root to the field.
    pub fn chain<'a>(&self, root: &'a Node) -> Vec<&'a Node> {
        let mut turns = self.0.iter();
        std::iter::successors(Some(root), |node| turns.next()?.take(node)).collect()
    }

    /// With a list's item given by its name, if it has one of its own.
    pub fn path(&self, root: &Node) -> Path {
        let segment = |(turn, parent): (&Turn, &Node)| match turn {
            Turn::Key(key) => Segment::from(key),
            Turn::Item(index) => match turn.take(parent).and_then(name) {
                Some(name) if !name.contains(']') && named(parent.items(), name).is_some() => {
                    Segment::Where { key: "name".to_owned(), value: name.to_owned() }
                }
                _ => Segment::Index(*index),
            },
        };
        Path(self.0.iter().zip(self.chain(root)).map(segment).collect())
    }

    /// The last key on the way.
    pub fn key(&self) -> Option<&str> {
        self.0.iter().rev().find_map(|turn| if let Turn::Key(key) = turn { key.as_str() } else { None })
    }

    /// Where this field of `new` was in `old`, if it was there.
    pub fn earlier(&self, new: &Node, mut old: &Node) -> Option<Self> {
        let mut turns = Vec::new();
        for (turn, parent) in self.0.iter().zip(self.chain(new)) {
            let turn = match turn {
                Turn::Key(_) => turn.clone(),
                Turn::Item(index) => Turn::Item(same_item(parent.items(), *index, old.items())?),
            };
            old = turn.take(old)?;
            turns.push(turn);
        }
        Some(Self(turns))
    }
}

/// An item is the same if it is equal, or has the same name, or stands in the place of one that is no longer there.
fn same_item(new: &[Node], index: usize, old: &[Node]) -> Option<usize> {
    let item = new.get(index)?;
    if old.get(index) == Some(item) {
        return Some(index);
    }
    let has_left = |old: &&Node| !new.contains(old) && name(old).is_none_or(|name| named(new, name).is_none());
    let by_name = || named(old, name(item)?);
    old.iter().position(|old| old == item).or_else(by_name).or_else(|| old.get(index).filter(has_left).map(|_| index))
}
