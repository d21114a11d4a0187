//! Ids as a person types them. Only an argument comes through here, never a variable.

use anyhow::Result;
use belfry_domain::ids::Family;
use belfry_node::actions::ids::Complete;

use crate::invocation::Invocation;

impl Invocation {
    /// The id that `typed` stands for. The node is asked only about what could be the start of a generated one.
    pub(crate) fn whole_id(&mut self, family: Family, typed: String) -> Result<String> {
        self.complete(Complete { family, typed, row: None })
    }

    /// The same for an argument that may be left out.
    pub(crate) fn optional_id(&mut self, family: Family, typed: Option<String>) -> Result<Option<String>> {
        typed.map(|typed| self.whole_id(family, typed)).transpose()
    }

    pub(crate) fn whole_ids(&mut self, family: Family, typed: Vec<String>) -> Result<Vec<String>> {
        typed.into_iter().map(|typed| self.whole_id(family, typed)).collect()
    }

    /// The same for an ask of this row, or of any that needs you.
    pub(crate) fn whole_ask_id(&mut self, row: Option<String>, typed: String) -> Result<String> {
        self.complete(Complete { family: Family::Ask, typed, row })
    }

    fn complete(&mut self, id: Complete) -> Result<String> {
        if id.family.may_be_short(&id.typed) { self.run(id) } else { Ok(id.typed) }
    }
}
