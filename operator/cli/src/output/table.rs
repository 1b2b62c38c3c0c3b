use countersign_contract::visible;

use super::phrases::one_line;
use super::streams::print;

const GAP: usize = 3;

/// Columns aligned as kubectl aligns them.
pub(crate) struct Table<const COLUMNS: usize>(Vec<[String; COLUMNS]>);

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub(crate) fn new(headings: [&str; COLUMNS]) -> Self {
        Self(vec![headings.map(str::to_owned)])
    }

    pub(crate) fn row(&mut self, cells: [&str; COLUMNS]) {
        self.0.push(cells.map(|cell| one_line(&visible(cell))));
    }

    pub(crate) fn print(&self) {
        let width = |column: usize| self.0.iter().map(|row| row[column].chars().count()).max();
        let widths: [usize; COLUMNS] = std::array::from_fn(|i| width(i).unwrap_or(0) + GAP);
        let mut text = String::new();
        for row in &self.0 {
            for (cell, width) in row.iter().zip(widths).take(COLUMNS - 1) {
                text.push_str(cell);
                text.extend(std::iter::repeat_n(' ', width - cell.chars().count()));
            }
            text.push_str(&row[COLUMNS - 1]);
            text.truncate(text.trim_end_matches(' ').len());
            text.push('\n');
        }
        print(&text);
    }
}
