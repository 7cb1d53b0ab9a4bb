//! Finds which root modules keep a state that another reads.

use itertools::Itertools;

use super::State;
use crate::language::value::TextIndex;

/// States with their owners, looked up by a name that may have gaps. An owner is a number of the caller's choice.
#[derive(Default)]
pub(crate) struct StateIndex {
    /// Each state with its owner.
    states: Vec<(State, usize)>,
    /// The positions in `states`.
    by_name: TextIndex,
    /// The owners of states in a backend that terrace does not know, and whose names are not known either.
    of_unknown_backends: Vec<usize>,
}

impl StateIndex {
    pub fn add(&mut self, state: State, owner: usize) {
        if state.may_be_of_any_kind() {
            self.of_unknown_backends.push(owner);
        }
        self.by_name.add(&state.name, self.states.len());
        self.states.push((state, owner));
    }

    /// The states whose names may equal that of `read`.
    fn named_like(&self, read: &State) -> impl Iterator<Item = &(State, usize)> {
        self.by_name.candidates(&read.name).into_iter().map(|position| &self.states[position])
    }

    /// All owners that nothing rules out, sorted.
    pub fn possible(&self, read: &State) -> Vec<usize> {
        let named = self.named_like(read).filter(|(kept, _)| read.may_mean(kept));
        let owners = named.map(|(_, owner)| *owner).chain(self.of_unknown_backends.iter().copied());
        owners.sorted_unstable().dedup().collect()
    }

    /// The owners whose states match `read` best, sorted, and whether that is certain.
    ///
    /// States with a known name are preferred to those that are known in part. If the name of `read` is known, only the
    /// closest are kept: by container, then by server, then by the length of the name. A reader may reach a server
    /// under another name, so an empty server matches any.
    pub fn of(&self, read: &State) -> (Vec<usize>, bool) {
        let is_name_unknown = read.name.has_gaps();
        let matches = |(state, _): &&(State, usize)| {
            let server =
                if state.server.is_empty() || read.server.is_empty() { &state.server } else { &read.server };
            state.kind == read.kind
                && [(&state.name, &read.name), (&state.container, &read.container), (&state.server, server)]
                    .iter()
                    .all(|(own, other)| own.may_equal(other))
        };
        if is_name_unknown && !read.is_distinctive() {
            return (Vec::new(), false);
        }
        let (mut found, partly_known): (Vec<_>, Vec<_>) =
            self.named_like(read).filter(matches).partition(|(state, _)| state.has_known_name());
        let is_exact = !is_name_unknown && !found.is_empty();
        if found.is_empty() {
            found.extend(partly_known.into_iter().filter(|(state, _)| state.is_distinctive()));
        }
        let closeness = |state: &State| {
            (state.container == read.container, state.server == read.server, state.name.len())
        };
        let best = found.iter().map(|(state, _)| closeness(state)).max().filter(|_| !is_name_unknown);
        found.retain(|(state, _)| best.is_none_or(|best| closeness(state) == best));
        let is_same_container =
            |(state, _): &&(State, usize)| state.container == read.container && !read.container.has_gaps();
        let is_certain = is_exact && (found.len() == 1 || found.iter().all(is_same_container));
        let owners = found.into_iter().map(|(_, owner)| *owner).sorted_unstable().dedup().collect();
        (owners, is_certain)
    }
}

impl State {
    /// Whether what is known of its name could tell it from others.
    fn is_distinctive(&self) -> bool {
        let mut words = self.name.known_parts().flat_map(|part| part.split(|c: char| !c.is_alphanumeric()));
        words.any(|word| !matches!(word, "" | "terraform" | "tfstate" | "env" | "default" | "d"))
    }
}
