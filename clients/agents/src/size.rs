//! Cuts a report to a size that the node's socket takes. The node cuts it further, to what a row keeps.

use crate::Report;

impl Report {
    pub(crate) fn bounded(mut self) -> Self {
        let texts = self.event.texts();
        if texts.iter().map(|text| text.len()).sum::<usize>() <= TEXT_BYTES {
            return self;
        }
        let share = TEXT_BYTES / texts.len();
        for text in texts.into_iter().filter(|text| text.len() > share) {
            text.truncate(text.floor_char_boundary(share));
            text.push('…');
        }
        // Nobody should approve from afar what they cannot read in full.
        Self { reply: None, ..self }
    }
}

/// More than a row keeps. JSON's escapes make it at most six times as long, and a request may have 8 MiB.
const TEXT_BYTES: usize = 1 << 20;
