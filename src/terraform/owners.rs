//! Which root module keeps a state.

use rustc_hash::FxHashMap;

use super::State;
use crate::value::Text;

/// Finds who keeps a state that another reads. A reader may reach the same server under another name.
#[derive(Default)]
pub(crate) struct Owners {
    by_name: FxHashMap<Text, Vec<(State, usize)>>,
    /// Those whose name is known in part, as where the workspace is chosen outside.
    open: Vec<(State, usize)>,
}

impl Owners {
    pub fn add(&mut self, state: State, owner: usize) {
        if !state.name.has_gaps() {
            self.by_name.entry(state.name.clone()).or_default().push((state, owner));
        } else if state.is_telling() {
            self.open.push((state, owner));
        }
    }

    /// The owners that fit best, and whether that is certain.
    pub fn of(&self, read: &State) -> (Vec<usize>, bool) {
        let is_open = read.name.has_gaps();
        let fits = |(state, _): &&(State, usize)| {
            let server =
                if state.server.is_empty() || read.server.is_empty() { &state.server } else { &read.server };
            state.kind == read.kind
                && [(&state.name, &read.name), (&state.container, &read.container), (&state.server, server)]
                    .iter()
                    .all(|(own, other)| own.may_equal(other))
        };
        let mut found: Vec<_> = match is_open {
            false => self.by_name.get(&read.name).into_iter().flatten().filter(fits).collect(),
            true if read.is_telling() => self.by_name.values().flatten().filter(fits).collect(),
            true => return (Vec::new(), false),
        };
        let is_exact = !is_open && !found.is_empty();
        if found.is_empty() {
            found.extend(self.open.iter().filter(fits));
        }
        let closeness = |state: &State| {
            (state.container == read.container, state.server == read.server, state.name.len())
        };
        let best = found.iter().map(|(state, _)| closeness(state)).max().filter(|_| !is_open);
        found.retain(|(state, _)| best.is_none_or(|best| closeness(state) == best));
        let is_same_container =
            |(state, _): &&(State, usize)| state.container == read.container && !read.container.has_gaps();
        let is_certain = is_exact && (found.len() == 1 || found.iter().all(is_same_container));
        let mut owners: Vec<_> = found.into_iter().map(|(_, owner)| *owner).collect();
        owners.sort_unstable();
        owners.dedup();
        (owners, is_certain)
    }
}

impl State {
    /// Whether what is known of its name could tell it from others.
    fn is_telling(&self) -> bool {
        let mut words = self.name.known_parts().flat_map(|part| part.split(|c: char| !c.is_alphanumeric()));
        words.any(|word| !matches!(word, "" | "terraform" | "tfstate" | "env" | "default" | "d"))
    }
}
