//! Cuts a report to a size that the node's socket takes. The node cuts it further, to what a row keeps.

use belfry_domain::work::{Event, Question};

use crate::Report;

impl Report {
    pub(crate) fn bounded(mut self) -> Self {
        let texts = texts(&mut self.event);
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

fn texts(event: &mut Event) -> Vec<&mut String> {
    match event {
        Event::Asked(request) => request.questions.iter_mut().flat_map(question_texts).collect(),
        Event::Prompted { text } | Event::Said { message: text } | Event::Failed { reason: text } => {
            vec![text]
        }
        Event::Opened { title: text, .. } | Event::Finished { message: text, .. } => {
            text.iter_mut().collect()
        }
        Event::Resumed
        | Event::Busy
        | Event::Ran { .. }
        | Event::Cleared { .. }
        | Event::Interrupted
        | Event::Closed => Vec::new(),
    }
}

fn question_texts(question: &mut Question) -> impl Iterator<Item = &mut String> {
    [&mut question.text].into_iter().chain(&mut question.detail).chain(&mut question.options)
}

/// More than a row keeps. JSON's escapes make it at most six times as long, and a request may have 8 MiB.
const TEXT_BYTES: usize = 1 << 20;
