//! Places a graph's boxes in columns, so that references point right and pass between boxes, never behind one.

use std::collections::HashMap;

use super::picture::connected;

pub const WIDTH: usize = 244;
pub const HEIGHT: usize = 52;
pub const COLUMN: usize = WIDTH + 64;
const ROW_GAP: usize = 14;
const GROUP_GAP: usize = 10;
/// Small groups stand side by side, up to this many columns.
const MIN_COLUMNS: usize = 4;

#[derive(Default)]
pub struct Layout {
    /// The top left corner of each box.
    pub corners: Vec<(usize, usize)>,
    /// For each edge, the start of its way through each column between its ends.
    pub lanes: Vec<Vec<(usize, usize)>>,
    pub width: usize,
    pub height: usize,
}

pub fn place(count: usize, edges: &[(usize, usize)]) -> Layout {
    let mut neighbours = vec![Vec::new(); count];
    let mut children = vec![Vec::new(); count];
    for (from, to) in edges {
        neighbours[*from].push(*to);
        neighbours[*to].push(*from);
        children[*from].push(*to);
    }
    let columns = columns(&children);
    let most = columns.iter().max().map_or(0, |last| last + 1).max(MIN_COLUMNS);
    let mut rows = Rows {
        children: &children,
        columns: &columns,
        tops: vec![None; count],
        lanes: HashMap::new(),
        free: Vec::new(),
    };
    let mut layout = Layout { corners: vec![(0, 0); count], ..Layout::default() };
    let (mut first_column, mut top) = (0, 0);
    for mut group in connected(&(0..count).collect::<Vec<_>>(), &neighbours) {
        let span = group.iter().map(|node| columns[*node] + 1).max().unwrap_or(1);
        if first_column + span > most {
            (first_column, top) = (0, layout.height + ROW_GAP + GROUP_GAP);
        }
        rows.free = vec![top; span];
        group.sort_by_key(|node| columns[*node]);
        for node in &group {
            let beside = children[*node].iter().filter_map(|child| rows.tops[*child]).min();
            let y = rows.place(*node, beside.unwrap_or(top));
            layout.corners[*node] = ((first_column + columns[*node]) * COLUMN, y);
        }
        first_column += span;
        layout.width = layout.width.max((first_column - 1) * COLUMN + WIDTH);
        layout.height = layout.height.max(rows.free.iter().max().map_or(0, |bottom| bottom - ROW_GAP));
    }
    for (from, to) in edges {
        let lane = |column| (layout.corners[*from].0 + (column - columns[*from]) * COLUMN, rows.lanes[&(column, *to)]);
        layout.lanes.push((columns[*from] + 1..columns[*to]).map(lane).collect());
    }
    layout
}

/// Each node is right of all that refer to it, apart from one edge of each cycle.
fn columns(children: &[Vec<usize>]) -> Vec<usize> {
    fn finish(node: usize, children: &[Vec<usize>], is_seen: &mut [bool], order: &mut Vec<usize>) {
        if !std::mem::replace(&mut is_seen[node], true) {
            for child in &children[node] {
                finish(*child, children, is_seen, order);
            }
            order.push(node);
        }
    }
    let mut order = Vec::new();
    let mut is_seen = vec![false; children.len()];
    for node in 0..children.len() {
        finish(node, children, &mut is_seen, &mut order);
    }
    let mut columns = vec![0; children.len()];
    let mut is_fixed = vec![false; children.len()];
    for node in order.iter().rev() {
        is_fixed[*node] = true;
        for child in children[*node].iter().filter(|child| !is_fixed[**child]) {
            columns[*child] = columns[*child].max(columns[*node] + 1);
        }
    }
    // A node stands as near to its children as it can, and takes those along that hang from it alone.
    let mut parents = vec![0; children.len()];
    for child in children.iter().flatten() {
        parents[*child] += 1;
    }
    for node in order {
        let (own, shared): (Vec<usize>, Vec<usize>) =
            children[node].iter().partition(|child| parents[**child] == 1 && children[**child].is_empty());
        let nearest = shared.iter().map(|child| columns[*child]).filter(|it| *it > columns[node]).min();
        columns[node] = nearest.map_or(columns[node], |nearest| nearest - 1);
        for child in own {
            columns[child] = columns[node] + 1;
        }
    }
    columns
}

struct Rows<'a> {
    children: &'a [Vec<usize>],
    columns: &'a [usize],
    tops: Vec<Option<usize>>,
    /// By column and target. All edges to one node share their way.
    lanes: HashMap<(usize, usize), usize>,
    /// Where the free space begins in each column of the group.
    free: Vec<usize>,
}

impl Rows<'_> {
    /// Puts the node as near to `wanted` as there is room, and its children beside it.
    fn place(&mut self, node: usize, wanted: usize) -> usize {
        if let Some(top) = self.tops[node] {
            return top;
        }
        let column = self.columns[node];
        let mut top = wanted.max(self.free[column]);
        if self.children[node].iter().any(|child| self.columns[*child] == column + 1 && self.tops[*child].is_none()) {
            top = top.max(self.free[column + 1]);
        }
        self.tops[node] = Some(top);
        self.free[column] = top + HEIGHT + ROW_GAP;
        for child in &self.children[node] {
            let mut middle = top + HEIGHT / 2;
            for between in column + 1..self.columns[*child] {
                middle = *self.lanes.entry((between, *child)).or_insert(middle.max(self.free[between]));
                self.free[between] = self.free[between].max(middle + ROW_GAP);
            }
            self.place(*child, middle.saturating_sub(HEIGHT / 2));
        }
        top
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_chain_runs_left_to_right_and_a_loose_node_stands_beside_it() {
        let layout = place(4, &[(2, 1), (1, 0)]);
        assert_eq!(layout.corners, [(2 * COLUMN, 0), (COLUMN, 0), (0, 0), (3 * COLUMN, 0)]);
    }

    proptest! {
        #[test]
        fn nothing_overlaps_in_any_graph(edges in prop::collection::vec((0..12usize, 0..12usize), 0..24)) {
            let Layout { corners, lanes, width, height } = place(12, &edges);
            for (index, (x, y)) in corners.iter().enumerate() {
                prop_assert!(x + WIDTH <= width && y + HEIGHT <= height);
                prop_assert!(corners[..index].iter().all(|(own_x, own_y)| own_x != x || own_y.abs_diff(*y) >= HEIGHT));
                prop_assert!(lanes.iter().flatten().all(|(own_x, own_y)| own_x != x || !(*y..=y + HEIGHT).contains(own_y)));
            }
        }
    }
}
