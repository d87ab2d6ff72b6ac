//! Giving each operand of a command one of its template's items.
//!
//! Items can be optional and can repeat. The caller chooses the operands, so this fills a table
//! and never backtracks: its time is linear in their number.

use crate::core::policy::role::items::Item;

/// Why there is no way to share the operands out.
pub struct Misfit<'a> {
    /// How many operands, from the start, can be given items.
    pub taken: usize,
    /// The last item that could have come next.
    pub expected: Option<&'a Item>,
}

/// `fits` says whether an item takes the operand of that number. Earlier items take all they can.
pub fn assign<'a>(
    items: &[&'a Item],
    count: usize,
    fits: impl Fn(&Item, usize) -> bool,
) -> Result<Vec<&'a Item>, Misfit<'a>> {
    let table = Table::fill(items, count, fits);
    if !table.at(items.len(), count).is_reached {
        return Err(table.misfit(items));
    }

    // Read it backwards, giving each item no more operands than those before it must leave.
    let mut assigned = Vec::with_capacity(count);
    let mut left = count;
    for (i, &item) in items.iter().enumerate().rev() {
        let mut has_enough = item.optional;
        while !has_enough || !table.at(i, left).is_reached {
            assigned.push(item);
            left -= 1;
            has_enough = true;
        }
    }
    assigned.reverse();
    Ok(assigned)
}

/// It has a cell for the first `i` items and the first `n` operands, for every `i` and `n`.
struct Table {
    cells: Vec<Cell>,
    width: usize,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    /// Those items can take exactly those operands.
    is_reached: bool,
    /// They can with the last item taking the last operand.
    ends_in_a_take: bool,
}

impl Table {
    fn fill(items: &[&Item], count: usize, fits: impl Fn(&Item, usize) -> bool) -> Table {
        let width = count + 1;
        let mut table = Table {
            cells: vec![Cell::default(); (items.len() + 1) * width],
            width,
        };
        table.cells[0].is_reached = true;

        for (i, item) in items.iter().enumerate() {
            for n in 0..=count {
                let takes = n > 0 && table.may_come_next(i, item, n - 1) && fits(item, n - 1);
                let is_skipped = item.optional && table.at(i, n).is_reached;

                table.cells[(i + 1) * width + n] = Cell {
                    is_reached: takes || is_skipped,
                    ends_in_a_take: takes,
                };
            }
        }
        table
    }

    fn misfit<'a>(&self, items: &[&'a Item]) -> Misfit<'a> {
        let can_take = |n: &usize| (0..=items.len()).any(|i| self.at(i, *n).is_reached);
        let taken = (0..self.width).rfind(can_take).unwrap_or(0);

        let expected = (0..items.len()).rfind(|&i| self.may_come_next(i, items[i], taken));
        Misfit {
            taken,
            expected: expected.map(|i| items[i]),
        }
    }

    /// Whether `item`, which is number `i`, can have its turn after `n` operands.
    fn may_come_next(&self, i: usize, item: &Item, n: usize) -> bool {
        self.at(i, n).is_reached || (item.repeats && self.at(i + 1, n).ends_in_a_take)
    }

    fn at(&self, i: usize, n: usize) -> Cell {
        self.cells[i * self.width + n]
    }
}
