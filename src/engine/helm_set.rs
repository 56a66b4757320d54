//! Assignments as helm's `--set` and `--set-string` read them.

use std::iter::Peekable;
use std::str::Chars;

use crate::yaml::{Diagnostic, Node, Origin, Result, Value};

/// Helm's own limits.
const MAX_INDEX: usize = 65536;
const MAX_DEPTH: usize = 30;

/// Each index can ask for a long list, and one text can hold many of them.
const MAX_NEW_ITEMS: usize = 4 * MAX_INDEX;

enum Step {
    Key(String),
    Index(usize),
}

/// Carries out `PATH=VALUE`, or several with commas between them. No error quotes any of the text.
pub fn helm_set(values: &mut Node, assignment: &str, as_string: bool) -> Result<()> {
    helm_set_at(values, assignment, as_string, &Origin::default())
}

/// The same, and what it sets gets this origin.
pub(super) fn helm_set_at(values: &mut Node, assignment: &str, as_string: bool, origin: &Origin) -> Result<()> {
    let mut parser = Parser { rest: assignment.chars().peekable(), as_string, origin };
    let mut room = MAX_NEW_ITEMS;
    while parser.rest.peek().is_some() {
        let path = parser.path()?;
        let value = parser.value()?;
        // Helm skips an assignment to an empty key.
        if !path.iter().any(|step| matches!(step, Step::Key(key) if key.is_empty())) {
            *reach(values, &path, origin, &mut room)? = value;
        }
    }
    Ok(())
}

struct Parser<'a> {
    rest: Peekable<Chars<'a>>,
    as_string: bool,
    origin: &'a Origin,
}

impl Parser<'_> {
    /// The text before the next of `stops` that has no backslash, and that character.
    fn until(&mut self, stops: &str) -> (String, Option<char>) {
        let mut text = String::new();
        while let Some(next) = self.rest.next() {
            match next {
                '\\' => text.extend(self.rest.next()),
                stop if stops.contains(stop) => return (text, Some(stop)),
                other => text.push(other),
            }
        }
        (text, None)
    }

    /// Reads up to and including the `=`.
    fn path(&mut self) -> Result<Vec<Step>> {
        let mut path = Vec::new();
        loop {
            let (key, mut stop) = self.until("=[,.");
            path.push(Step::Key(key));
            while stop == Some('[') && path.len() <= 2 * MAX_DEPTH {
                path.push(Step::Index(self.index()?));
                stop = self.rest.next();
            }
            if path.len() > 2 * MAX_DEPTH || path.iter().filter(|it| matches!(it, Step::Key(_))).count() > MAX_DEPTH + 1
            {
                return Err(Diagnostic::error(format!("the path is more than {MAX_DEPTH} levels deep")));
            }
            match stop {
                Some('=') => return Ok(path),
                Some('.') => {}
                Some(',') | None => {
                    return Err(Diagnostic::error("a key has no value").help("write a comma in a value as `\\,`"));
                }
                Some(_) => return Err(Diagnostic::error("an index must be followed by `.`, `[` or `=`")),
            }
        }
    }

    fn index(&mut self) -> Result<usize> {
        let (digits, stop) = self.until("]");
        let index = digits.parse().ok().filter(|index| stop.is_some() && *index <= MAX_INDEX);
        index.ok_or_else(|| Diagnostic::error(format!("an index must be a number from 0 to {MAX_INDEX} in brackets")))
    }

    /// Reads up to and including the comma before the next assignment.
    fn value(&mut self) -> Result<Node> {
        if self.rest.next_if_eq(&'{').is_none() {
            let (text, _) = self.until(",");
            return Ok(self.scalar(&text));
        }
        let mut items = Vec::new();
        loop {
            let (text, stop) = self.until(",}");
            items.push(self.scalar(&text));
            match stop {
                Some(',') => {}
                Some(_) => break,
                None => return Err(Diagnostic::error("a list must end with `}`")),
            }
        }
        self.rest.next_if_eq(&',');
        Ok(Node::new(items, self.origin))
    }

    fn scalar(&self, text: &str) -> Node {
        let value = match text.to_ascii_lowercase().as_str() {
            _ if self.as_string => text.into(),
            "true" => true.into(),
            "false" => false.into(),
            "null" => Value::Null,
            "0" => Value::Int(0),
            digits if digits.starts_with('0') => text.into(),
            digits => digits.parse().map_or_else(|_| text.into(), Value::Int),
        };
        Node::new(value, self.origin)
    }
}

/// The node at the path, which is made if it is absent.
fn reach<'a>(mut node: &'a mut Node, path: &[Step], origin: &Origin, room: &mut usize) -> Result<&'a mut Node> {
    let mut is_item = false;
    for step in path {
        // An item of a list gives way to a map, as in helm. No other value does.
        let fits = match step {
            Step::Key(_) => is_item || node.as_map().is_some(),
            Step::Index(_) => node.as_seq().is_some(),
        };
        if !fits && !node.is_null() {
            return Err(Diagnostic::error(format!("the path leads through a value of type {}", node.type_name())));
        }
        is_item = matches!(step, Step::Index(_));
        node = match step {
            Step::Key(key) => node.entry(key, origin),
            Step::Index(index) => item(node, *index, origin, room)?,
        };
    }
    Ok(node)
}

fn item<'a>(list: &'a mut Node, index: usize, origin: &Origin, room: &mut usize) -> Result<&'a mut Node> {
    let too_many = || Diagnostic::error(format!("the indexes add more than {MAX_NEW_ITEMS} items to lists"));
    *room = room.checked_sub((index + 1).saturating_sub(list.items().len())).ok_or_else(too_many)?;
    if list.is_null() {
        list.value = Vec::new().into();
    }
    let items = list.as_seq_mut().ok_or_else(too_many)?;
    if items.len() <= index {
        items.resize(index + 1, Node::new(Value::Null, origin));
    }
    Ok(&mut items[index])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(assignment: &str, as_string: bool) -> Result<String> {
        let mut values = Node::from_json(&serde_json::json!({"l": [{"x": 1}, 2]}), &Origin::default());
        helm_set(&mut values, assignment, as_string)?;
        Ok(values.to_string().replace(r#""l":[{"x":1},2],"#, "").replace('"', "'"))
    }

    #[test]
    fn reads_what_helm_reads() {
        for (assignment, expected) in [
            ("a=False,b=NULL,c=0,d=007,e=-07,f=1.5,g=", "{'a':false,'b':null,'c':0,'d':'007','e':-7,'f':'1.5','g':''}"),
            (r"a\.b.c=x\,y=z", "{'a.b':{'c':'x,y=z'}}"),
            ("a={1,b},c={}", "{'a':[1,'b'],'c':['']}"),
            ("a[1][0].b=1,", "{'a':[null,[{'b':1}]]}"),
            ("l[0].y=2,l[1].z=3", "{'l':[{'x':1,'y':2},{'z':3}]}"),
            ("a=9223372036854775808", "{'a':'9223372036854775808'}"),
        ] {
            assert_eq!(set(assignment, false).unwrap(), expected);
        }
        assert_eq!(set("a=true,b={1}", true).unwrap(), "{'a':'true','b':['1']}");
    }

    #[test]
    fn errors_quote_nothing() {
        let deep = format!("{}hush=1", "a.".repeat(31));
        let wide = "a[65536][65536][65536][65536][65536]=hush";
        for text in ["a=b,hush", "a={hush", "a[hush]=1", "a[65537]=1", "a[-1]=1", "a[0]hush=1", "l.hush=1", &deep, wide]
        {
            assert!(!set(text, false).unwrap_err().to_string().contains("hush"), "{text}");
        }
    }
}
