//! Filters on tags, such as `a:b,c`.

use super::{Stack, check_tag};
use crate::base::diagnostic::Result;

/// A stack passes if it has all the tags of any one alternative.
pub(crate) struct TagFilter<'a> {
    pub alternatives: Vec<Vec<&'a str>>,
}

impl<'a> TagFilter<'a> {
    /// Several filters are alternatives too.
    pub fn parse(filters: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let alternatives = filters.into_iter().flat_map(|filter| filter.split(','));
        let tags = |all: &'a str| all.split(':').filter(|tag| !tag.is_empty()).collect::<Vec<_>>();
        let filter = Self { alternatives: alternatives.map(tags).filter(|all| !all.is_empty()).collect() };
        filter.tags().try_for_each(check_tag)?;
        Ok(filter)
    }

    pub fn is_empty(&self) -> bool {
        self.alternatives.is_empty()
    }

    pub fn tags(&self) -> impl Iterator<Item = &'a str> {
        self.alternatives.iter().flatten().copied()
    }

    pub fn matches(&self, stack: &Stack) -> bool {
        self.alternatives.iter().any(|all| all.iter().all(|tag| stack.has_tag(tag)))
    }
}
