//! What keeps a state read from being matched with its owner: broken files, and settings that are not known.

use std::sync::Arc;

use super::inputs::Search;
use super::location::is_known_kind;
use super::{Invocation, Module, Reader, State};
use crate::base::diagnostic::Diagnostics;

impl Reader<'_> {
    /// The errors of the files that could not be parsed, in a root module and in the modules that it calls.
    ///
    /// Ask after the backend and the state reads. A module that was not parsed for them cannot hide any.
    pub fn parse_errors(&self, module: Arc<Module>, invocation: &Invocation) -> Diagnostics {
        let root = module.dir.clone();
        let mut search = Search::new(self, &root, module, invocation);
        search.follow_calls();
        let parsed = search.nodes.iter().map(|node| &node.module).filter(|module| module.is_parsed());
        parsed.flat_map(|module| module.code().errors.clone()).collect()
    }
}

impl State {
    /// Whether neither its backend nor its name is known.
    pub(super) fn may_be_of_any_kind(&self) -> bool {
        !is_known_kind(&self.kind) && !self.has_known_name()
    }

    /// Whether a read of this state may be one of `kept`. A reader may reach the same server under another name.
    pub fn may_mean(&self, kept: &Self) -> bool {
        if self.kind != kept.kind {
            return self.may_be_of_any_kind() || kept.may_be_of_any_kind();
        }
        self.name.may_equal(&kept.name) && self.container.may_equal(&kept.container)
    }
}
