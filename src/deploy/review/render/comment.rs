//! Chooses what of a review fits in one comment.

/// A share of the room is never smaller, so that what is shown of an entry is worth reading.
const SMALLEST_SHARE: usize = 600;
/// Room for the line that says how much of an entry or of a part is left out.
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
pub(super) struct Frame {
    pub start: String,
    pub entries: Vec<Entry>,
    pub end: String,
    /// What its entries are, for saying what is left out.
    pub contents: &'static str,
    /// The stacks that it is about, if it has their changes.
    pub stacks: Vec<String>,
    /// Whether a line of prose can stand among its entries, as it cannot in a table.
    pub takes_notes: bool,
}

/// A change, an error or a row. Each line ends with a line break.
pub(super) struct Entry {
    rank: Rank,
    /// The heading, each part of the body, and the tail.
    pieces: Vec<Vec<String>>,
    /// How many lines of each piece are shown.
    kept: Vec<usize>,
}

impl Entry {
    /// The tail is cut first, then the longest parts of the body, and the heading last.
    pub fn new(rank: Rank, heading: Vec<String>, body: Vec<Vec<String>>, tail: Vec<String>) -> Self {
        let pieces: Vec<_> = [heading].into_iter().chain(body).chain([tail]).collect();
        Self { rank, kept: pieces.iter().map(Vec::len).collect(), pieces }
    }

    /// An entry that is cut from its end.
    pub fn plain(rank: Rank, lines: Vec<String>) -> Self {
        Self::new(rank, lines, Vec::new(), Vec::new())
    }

    pub fn lines(&self) -> impl Iterator<Item = &String> {
        self.pieces.iter().flatten()
    }

    fn whole_size(&self) -> usize {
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

    fn size(&self) -> usize {
        let note = if self.is_shown() && self.missing_lines() > 0 { NOTE } else { 0 };
        self.shown_lines().map(String::len).sum::<usize>() + note
    }

    /// Shows as much as fits in `room`.
    fn fit(&mut self, room: usize) {
        let mut room = if self.whole_size() <= room { room } else { room.saturating_sub(NOTE) };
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

impl Frame {
    fn own_size(&self) -> usize {
        self.start.len() + self.end.len() + NOTE
    }

    pub fn missing_lines(&self) -> usize {
        self.entries.iter().map(Entry::missing_lines).sum()
    }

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

/// Cuts the entries of `frames`, if need be, so that all that is written of them takes at most `room` bytes.
pub(super) fn fit(frames: &mut [Frame], room: usize) {
    let whole_size =
        |frame: &Frame| frame.own_size() + frame.entries.iter().map(Entry::whole_size).sum::<usize>();
    if frames.iter().map(whole_size).sum::<usize>() <= room {
        return;
    }
    let mut places = Vec::new();
    for (frame_index, frame) in frames.iter_mut().enumerate() {
        for (entry_index, entry) in frame.entries.iter_mut().enumerate() {
            entry.kept.fill(0);
            // The entries of a list are cut from its end. Changes of all stacks compete by size.
            let size = if frame.stacks.is_empty() { 0 } else { entry.whole_size() };
            places.push(Place { rank: entry.rank, size, frame: frame_index, entry: entry_index });
        }
    }
    places.sort();
    let mut fitter = Fitter { is_open: vec![false; frames.len()], frames, room };
    // At first only the destroys may take more than half of what is left, so that no other kind crowds out the rest.
    for same_rank in places.chunk_by(|one, other| one.rank == other.rank) {
        let allowance = if same_rank[0].rank == Rank::Destroys { fitter.room } else { fitter.room / 2 };
        fitter.share(same_rank, allowance);
    }
    for same_rank in places.chunk_by(|one, other| one.rank == other.rank) {
        fitter.share(same_rank, fitter.room);
    }
}

/// Where an entry is, in the order in which entries get room.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    rank: Rank,
    size: usize,
    frame: usize,
    entry: usize,
}

struct Fitter<'f> {
    frames: &'f mut [Frame],
    /// Whether the start and the end of each frame have been paid for.
    is_open: Vec<bool>,
    room: usize,
}

impl Fitter<'_> {
    /// Gives each entry that is not whole an equal share of `allowance`. What one leaves goes to those after it.
    fn share(&mut self, places: &[Place], mut allowance: usize) {
        let is_cut = |place: &&Place| self.frames[place.frame].entries[place.entry].missing_lines() > 0;
        let cut: Vec<_> = places.iter().filter(is_cut).collect();
        for (done, place) in cut.iter().enumerate() {
            let frame = &mut self.frames[place.frame];
            let opening = if self.is_open[place.frame] { 0 } else { frame.own_size() };
            let Some(available) = allowance.checked_sub(opening) else { continue };
            let entry = &mut frame.entries[place.entry];
            let old_size = entry.size();
            entry.fit(old_size + (available / (cut.len() - done)).max(SMALLEST_SHARE).min(available));
            if entry.is_shown() {
                self.is_open[place.frame] = true;
                allowance = allowance + old_size - entry.size() - opening;
                self.room = self.room + old_size - entry.size() - opening;
            }
        }
    }
}
