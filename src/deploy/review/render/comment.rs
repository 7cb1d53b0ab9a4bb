//! Chooses what of a review fits in one comment.

/// The fewest bytes that an entry is offered, so that what is shown of it is worth reading.
const SMALLEST_SHARE: usize = 600;
/// The bytes for the line that says how much of an entry or of a block is left out.
const NOTE: usize = 40;

/// The kinds of entry, from the last to be cut to the first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    Destroys,
    Errors,
    Replacements,
    /// The changes to what exists and stays.
    Updates,
    Warnings,
    Creates,
    Notes,
    Table,
    /// The old values of what is destroyed, which [`Rank::Destroys`] has named.
    Deletes,
}

/// Entries between a start and an end, such as those of a code block.
pub(super) struct CommentBlock {
    pub start: String,
    pub entries: Vec<CommentEntry>,
    pub end: String,
    /// What the entries are, for saying what is left out.
    pub contents: &'static str,
    /// The stacks that the block is about, if it has their changes.
    pub stacks: Vec<String>,
    /// Whether a line of prose can stand among the entries, as it cannot in a table.
    pub takes_notes: bool,
}

/// A change, an error or a row. Each line ends with a line break.
pub(super) struct CommentEntry {
    rank: Rank,
    /// The heading, each part of the body, and the tail.
    pieces: Vec<Vec<String>>,
    /// How many lines of each piece are shown.
    kept: Vec<usize>,
}

impl CommentEntry {
    /// An entry of which the tail is cut first, then the longest parts of the body, and the heading last.
    pub fn new(rank: Rank, heading: Vec<String>, body: Vec<Vec<String>>, tail: Vec<String>) -> Self {
        let pieces: Vec<_> = [heading].into_iter().chain(body).chain([tail]).collect();
        Self { rank, kept: pieces.iter().map(Vec::len).collect(), pieces }
    }

    /// An entry that is cut from its end.
    pub fn plain(rank: Rank, lines: Vec<String>) -> Self {
        Self::new(rank, lines, Vec::new(), Vec::new())
    }

    /// All lines of the entry, shown or not.
    pub fn lines(&self) -> impl Iterator<Item = &String> {
        self.pieces.iter().flatten()
    }

    fn full_size(&self) -> usize {
        self.pieces.iter().map(|piece| size(piece)).sum()
    }

    fn shown_lines(&self) -> impl Iterator<Item = &String> {
        self.pieces.iter().zip(&self.kept).flat_map(|(piece, kept)| &piece[..*kept])
    }

    fn is_shown(&self) -> bool {
        self.kept.iter().any(|kept| *kept > 0)
    }

    fn missing_lines(&self) -> usize {
        self.pieces.iter().zip(&self.kept).map(|(piece, kept)| piece.len() - kept).sum()
    }

    /// The bytes that the entry takes as it is cut now, with its note.
    fn size(&self) -> usize {
        let note = if self.is_shown() && self.missing_lines() > 0 { NOTE } else { 0 };
        self.shown_lines().map(String::len).sum::<usize>() + note
    }

    /// Shows as much as fits in `room`.
    fn fit(&mut self, room: usize) {
        let mut room = if self.full_size() <= room { room } else { room.saturating_sub(NOTE) };
        let mut order: Vec<_> = (0..self.pieces.len()).collect();
        order[1..self.pieces.len() - 1].sort_by_cached_key(|index| size(&self.pieces[*index]));
        self.kept.fill(0);
        for index in order {
            for line in &self.pieces[index] {
                let Some(left) = room.checked_sub(line.len()) else { return };
                room = left;
                self.kept[index] += 1;
            }
        }
    }
}

fn size(lines: &[String]) -> usize {
    lines.iter().map(String::len).sum()
}

impl CommentBlock {
    /// The bytes that the block takes without its entries.
    fn own_size(&self) -> usize {
        self.start.len() + self.end.len() + NOTE
    }

    pub fn missing_lines(&self) -> usize {
        self.entries.iter().map(CommentEntry::missing_lines).sum()
    }

    /// Appends what is shown of the block to `page`, with notes on what is left out.
    pub fn write(&self, page: &mut String) {
        let unshown = self.entries.iter().filter(|entry| !entry.is_shown()).count();
        if unshown == self.entries.len() {
            return;
        }
        *page += &self.start;
        for entry in self.entries.iter().filter(|entry| entry.is_shown()) {
            page.extend(entry.shown_lines().map(String::as_str));
            if entry.missing_lines() > 0 && self.takes_notes {
                *page += &format!("#     ... {} left out\n", super::counted(entry.missing_lines(), "line"));
            }
        }
        if unshown > 0 && self.takes_notes {
            *page += &format!("# ... {unshown} more left out\n");
        }
        *page += &self.end;
    }
}

/// Cuts the entries of `blocks`, if need be, so that all that is written of them takes at most `room` bytes.
///
/// The ranks get room one after another, the most important first, and the entries of a rank share it equally. In a
/// first round a rank gets at most half of what is left. A second round hands out the rest.
pub(super) fn fit(blocks: &mut [CommentBlock], room: usize) {
    let full_size = |block: &CommentBlock| {
        block.own_size() + block.entries.iter().map(CommentEntry::full_size).sum::<usize>()
    };
    if blocks.iter().map(full_size).sum::<usize>() <= room {
        return;
    }
    let mut positions = Vec::new();
    for (block_index, block) in blocks.iter_mut().enumerate() {
        for (entry_index, entry) in block.entries.iter_mut().enumerate() {
            entry.kept.fill(0);
            // The entries of a list are cut from its end. Changes of all stacks compete by size.
            let size = if block.stacks.is_empty() { 0 } else { entry.full_size() };
            positions.push(EntryPosition { rank: entry.rank, size, block: block_index, entry: entry_index });
        }
    }
    positions.sort();
    let mut fitter = Fitter { is_open: vec![false; blocks.len()], blocks, room };
    // At first only the destroys may take more than half of what is left, so that no other kind crowds out the rest.
    for same_rank in positions.chunk_by(|one, other| one.rank == other.rank) {
        let budget = if same_rank[0].rank == Rank::Destroys { fitter.room } else { fitter.room / 2 };
        fitter.share(same_rank, budget);
    }
    for same_rank in positions.chunk_by(|one, other| one.rank == other.rank) {
        fitter.share(same_rank, fitter.room);
    }
}

/// Where an entry is, in the order in which entries get room.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct EntryPosition {
    rank: Rank,
    size: usize,
    block: usize,
    entry: usize,
}

/// Hands out the room of a comment to its entries.
struct Fitter<'f> {
    blocks: &'f mut [CommentBlock],
    /// Whether the start and the end of each block have been paid for.
    is_open: Vec<bool>,
    room: usize,
}

impl Fitter<'_> {
    /// Gives each entry that is not whole an equal share of `budget`. What one leaves goes to those after it.
    fn share(&mut self, positions: &[EntryPosition], mut budget: usize) {
        let is_cut = |position: &&EntryPosition| {
            self.blocks[position.block].entries[position.entry].missing_lines() > 0
        };
        let cut: Vec<_> = positions.iter().filter(is_cut).collect();
        for (done, position) in cut.iter().enumerate() {
            let block = &mut self.blocks[position.block];
            let opening = if self.is_open[position.block] { 0 } else { block.own_size() };
            let Some(available) = budget.checked_sub(opening) else { continue };
            let entry = &mut block.entries[position.entry];
            let old_size = entry.size();
            entry.fit(old_size + (available / (cut.len() - done)).max(SMALLEST_SHARE).min(available));
            if entry.is_shown() {
                self.is_open[position.block] = true;
                budget = budget + old_size - entry.size() - opening;
                self.room = self.room + old_size - entry.size() - opening;
            }
        }
    }
}
