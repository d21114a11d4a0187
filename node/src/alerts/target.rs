//! A route's address and keys, and the payload that only its phone can open.

use belfry_domain::{text, work::Question};
use belfry_sync_proto::{
    Blob, DeviceId, Identity, Token, digest, encode,
    push::{About, Alert, BarkKey, Category, PhoneKeys, Route},
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rand::CryptoRng;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Target {
    Phone { device: DeviceId, route: Route, keys: PhoneKeys, app_url: Option<String> },
    Bark { url: String, key: BarkKey },
    Ntfy { url: String, secret: Token },
}

/// What a push says, before it is fitted to a route.
pub(super) struct Message<'a> {
    pub(super) title: &'a str,
    pub(super) body: &'a str,
    pub(super) url: Option<&'a str>,
    /// What its buttons would answer.
    pub(super) question: Option<Question>,
    pub(super) about: About<'a>,
}

impl Target {
    pub(crate) fn route(&self) -> Route {
        match self {
            Self::Phone { route, .. } => route.clone(),
            Self::Bark { url, .. } => Route::Bark { url: url.clone() },
            Self::Ntfy { url, .. } => Route::Ntfy { url: url.clone() },
        }
    }

    pub(crate) fn device(&self) -> Option<DeviceId> {
        match self {
            Self::Phone { device, .. } => Some(*device),
            Self::Bark { .. } | Self::Ntfy { .. } => None,
        }
    }

    /// Names the token or endpoint without giving it away.
    pub(crate) fn address(&self) -> String {
        Token(digest("belfry push address", &[&encode(&self.route())]).short()).to_string()
    }

    /// The key of the job that brings `notification` here. Every machine derives the same one.
    pub(crate) fn job_key(&self, notification: &str) -> Token {
        self.blind("belfry push job", notification)
    }

    pub(super) fn thread(&self, work_id: Option<&str>) -> Token {
        self.blind("belfry push thread", work_id.unwrap_or_default())
    }

    /// `None` if the phone's keys are invalid, which registration does not allow.
    pub(super) fn seal(
        &self,
        message: &Message,
        author: &Identity,
        rng: &mut impl CryptoRng,
    ) -> Option<Blob> {
        let limit = self.route().payload_limit();
        match self {
            Self::Phone { device, keys, app_url, .. } => {
                let page = app_url.as_deref().map(|app| page(app, message.about.work_id));
                let plaintext = fit(message, limit - PhoneKeys::OVERHEAD, |title, body| {
                    let has_buttons = message
                        .question
                        .as_ref()
                        .is_some_and(|question| question.is_readable_from(body, None));
                    let category = if has_buttons { message.about.category } else { Category::Notice };
                    let about = &About { category, ..message.about };
                    Alert { title, body, navigate: page.as_deref(), about }.signed(author, *device)
                });
                keys.seal(&plaintext, limit, rng).ok()
            }
            Self::Bark { key, .. } => {
                let plaintext =
                    fit(message, limit - BarkKey::OVERHEAD, |title, body| bark(message, title, body));
                Some(key.seal(&plaintext, rng))
            }
            Self::Ntfy { .. } => Some(Blob::default()),
        }
    }

    /// A hash under a secret that the relay lacks, so that it cannot test a guess at `name`.
    fn blind(&self, label: &str, name: &str) -> Token {
        let secret = match self {
            Self::Phone { keys, .. } => &keys.auth_secret,
            Self::Bark { key, .. } => key.as_str().as_bytes(),
            Self::Ntfy { secret, .. } => &secret.0,
        };
        Token(digest(label, &[secret, self.address().as_bytes(), name.as_bytes()]).short())
    }
}

fn page(app: &str, work_id: Option<&str>) -> String {
    match work_id {
        Some(id) => format!("{app}#/work/{}", utf8_percent_encode(id, NON_ALPHANUMERIC)),
        None => format!("{app}#/inbox"),
    }
}

fn bark(message: &Message, title: &str, body: &str) -> Vec<u8> {
    let level = match message.about.category {
        _ if message.about.quiet => "passive",
        Category::Notice => "active",
        Category::Question | Category::Approval => "timeSensitive",
    };
    let mut fields =
        json!({ "title": title, "body": body, "level": level, "group": "Belfry", "id": message.about.key });
    if let Some(url) = message.url {
        fields["url"] = url.into();
    }
    fields.to_string().into_bytes()
}

/// Encodes as much of the text as fits in `limit` bytes. Escapes make the encoded length hard to foresee, so
/// it is measured.
fn fit(message: &Message, limit: usize, encode: impl Fn(&str, &str) -> Vec<u8>) -> Vec<u8> {
    let within = |bytes| {
        encode(&text::clip(message.title, usize::MAX, bytes), &text::clip(message.body, usize::MAX, bytes))
    };
    let whole = within(usize::MAX);
    if whole.len() <= limit {
        return whole;
    }
    // The least that leaves the title an ellipsis.
    let (mut fits, mut overflows) = ("…".len(), limit);
    while overflows - fits > 1 {
        let middle = fits.midpoint(overflows);
        *(if within(middle).len() <= limit { &mut fits } else { &mut overflows }) = middle;
    }
    within(fits)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::Value;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::with_cases(32) })]

        #[test]
        fn any_text_fits_and_is_cut_between_graphemes(
            pieces in prop::collection::vec(prop::sample::select(&["x", "\"", "\\", "語", "🙃", "👨‍👩‍👧", "e\u{301}"][..]), 1..900),
            limit in 300..2400usize,
        ) {
            let text = pieces.concat();
            let (key, category) = (Token([0; 16]), Category::Notice);
            let about = About { key, id: "", event: "", work_id: None, ask_id: None, category, quiet: false, badge: 0 };
            let message = Message { title: &text, body: &text, url: None, question: None, about };

            let fitted = fit(&message, limit, |title, body| bark(&message, title, body));

            let shown: Value = serde_json::from_slice(&fitted).unwrap();
            let body = shown["body"].as_str().unwrap();
            prop_assert!(fitted.len() <= limit);
            prop_assert!(body == text || fitted.len() > limit - 40, "too much was cut");
            prop_assert!((0..=pieces.len()).any(|count| pieces[..count].concat() == body.trim_end_matches('…')));
        }
    }
}
