//! Parses and matches filters on tags, such as `a:b,c`, which means "`a` and `b`, or `c`".

use super::{Stack, check_tag};
use crate::base::diagnostic::Result;

/// A filter on tags. A stack passes if it has all the tags of any one alternative.
pub(crate) struct TagFilter<'a> {
    pub alternatives: Vec<Vec<&'a str>>,
}

impl<'a> TagFilter<'a> {
    /// Parses `filters` as one filter, in which each of them is a further alternative. Fails if a tag is not valid.
    pub fn parse(filters: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let alternatives = filters.into_iter().flat_map(|filter| filter.split(','));
        let tags = |all: &'a str| all.split(':').filter(|tag| !tag.is_empty()).collect::<Vec<_>>();
        let filter = Self { alternatives: alternatives.map(tags).filter(|all| !all.is_empty()).collect() };
        for tag in filter.tags() {
            check_tag(tag)?;
        }
        Ok(filter)
    }

    pub fn is_empty(&self) -> bool {
        self.alternatives.is_empty()
    }

    /// Every tag that the filter names.
    pub fn tags(&self) -> impl Iterator<Item = &'a str> {
        self.alternatives.iter().flatten().copied()
    }

    pub fn matches(&self, stack: &Stack) -> bool {
        self.alternatives.iter().any(|all| all.iter().all(|tag| stack.has_tag(tag)))
    }
}
