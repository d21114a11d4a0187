//! Credentials that are known by their look. The makers' prefixes and alphabets follow the rules of Gitleaks.
//!
//! A shape has a least length and no greatest, since makers lengthen their tokens. None takes in the signs that
//! begin another command, so that a mask does not hide a second one from whoever approves the first.

use std::ops::Range;

pub(super) struct Shape {
    pub(super) label: &'static str,
    pub(super) prefixes: &'static [&'static str],
    body: Body,
}

/// What follows a prefix. Each alphabet is the letters and digits, and the `signs`.
enum Body {
    /// The prefix is part of the token.
    Token { signs: &'static str, least: usize },
    /// The prefix only announces it, and stays.
    Announced { signs: &'static str, least: usize },
    /// `user:password@`
    UrlPassword,
    /// Lines of base64.
    Armoured,
}

impl Shape {
    /// What to hide, given where one of the prefixes is.
    pub(super) fn measure(&self, text: &str, prefix: Range<usize>) -> Option<Range<usize>> {
        let rest = &text[prefix.end..];
        // A full stop may end the sentence.
        let end = |signs, least| {
            let body = run(rest, signs).trim_end_matches('.');
            (body.len() >= least).then_some(prefix.end + body.len())
        };
        let within_rest = |span: Range<usize>| prefix.end + span.start..prefix.end + span.end;
        match self.body {
            Body::Token { .. } if prefix.len() <= WEAK_PREFIX && ends_in_word(&text[..prefix.start]) => None,
            Body::Token { signs, least } => Some(prefix.start..end(signs, least)?),
            Body::Announced { signs, least } => Some(prefix.end..end(signs, least)?),
            Body::UrlPassword => url_password(rest).map(within_rest),
            Body::Armoured => base64_lines(rest).map(within_rest),
        }
    }
}

/// The start of `text` that is made of letters, digits and `signs`.
fn run<'t>(text: &'t str, signs: &str) -> &'t str {
    let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !signs.contains(c));
    &text[..end.unwrap_or(text.len())]
}

/// The letter of an escape such as `\n` is no word.
fn ends_in_word(text: &str) -> bool {
    text.strip_suffix(|c: char| c.is_ascii_alphanumeric()).is_some_and(|before| !before.ends_with('\\'))
}

fn url_password(authority: &str) -> Option<Range<usize>> {
    let user = run(authority, URL_SIGNS);
    let password = run(authority[user.len()..].strip_prefix(':')?, URL_SIGNS);
    let span = user.len() + 1..user.len() + 1 + password.len();
    (!span.is_empty() && authority[span.end..].starts_with('@')).then_some(span)
}

/// Each line is hidden only if it is too long to be a command's name, or ends in padding.
fn base64_lines(text: &str) -> Option<Range<usize>> {
    let (mut span, mut rest) = (None::<Range<usize>>, text);
    loop {
        rest = past_line_break(rest);
        let line = run(rest, "+/=");
        if line.len() < SHORTEST_KEY_LINE && !line.ends_with('=') {
            return span;
        }
        let start = text.len() - rest.len();
        span = Some(span.map_or(start, |span| span.start)..start + line.len());
        rest = &rest[line.len()..];
    }
}

/// A break may be escaped, as in JSON, and a diff's sign may follow it.
fn past_line_break(text: &str) -> &str {
    let text = text.trim_start_matches("\\r").trim_start_matches("\\n").trim_start();
    text.strip_prefix(['-', '+']).unwrap_or(text).trim_start()
}

const fn token(
    label: &'static str,
    prefixes: &'static [&'static str],
    signs: &'static str,
    least: usize,
) -> Shape {
    Shape { label, prefixes, body: Body::Token { signs, least } }
}

/// So short that words end in it, as `task-` does in `sk-`.
const WEAK_PREFIX: usize = 3;
const URL_SIGNS: &str = "-._~%!*+=,^";
const SHORTEST_KEY_LINE: usize = 20;

pub(super) const SHAPES: &[Shape] = &[
    token("1Password token", &["ops_eyJ"], "+/=_-", 100),
    token("age key", &["AGE-SECRET-KEY-1"], "", 58),
    token("Anthropic key", &["sk-ant-"], "_-", 20),
    token("API key", &["sk-", "sk-or-v1-"], "", 20),
    token("Atlassian token", &["ATATT3"], "_-=", 100),
    token("AWS key", &["AKIA", "ASIA", "ABIA", "ACCA"], "", 16),
    token("AWS key", &["ABSK"], "+/=", 100),
    token("GitHub token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"], "", 30),
    token("GitHub token", &["github_pat_"], "_", 40),
    token("GitLab token", &["glpat-", "gldt-", "glrt-", "glptt-", "glcbt-", "gloas-"], "_-.", 20),
    token("Google key", &["AIza"], "_-", 35),
    token("Grafana token", &["glsa_", "glc_"], "_+/=", 32),
    token("Heroku key", &["HRKU-"], "_-", 36),
    token("Hugging Face token", &["hf_"], "", 34),
    token("JSON Web Token", &["eyJhbGci", "eyJ0eXAi", "eyJraWQi"], "_-.", 32),
    token("Linear key", &["lin_api_"], "", 40),
    token("Notion token", &["ntn_"], "", 40),
    token("npm token", &["npm_"], "", 36),
    token("OpenAI key", &["sk-proj-", "sk-svcacct-", "sk-admin-"], "_-", 20),
    token("Perplexity key", &["pplx-"], "", 48),
    token("PlanetScale token", &["pscale_tkn_", "pscale_oauth_", "pscale_pw_"], "_-.=", 32),
    token("Postman key", &["PMAK-"], "-", 59),
    token("Pulumi token", &["pul-"], "", 40),
    token("PyPI token", &["pypi-AgE"], "_-", 50),
    token("RubyGems key", &["rubygems_"], "", 48),
    token("SendGrid key", &["SG."], "_-.=", 66),
    token("Sentry token", &["sntrys_", "sntryu_"], "_+/=", 64),
    token("Shopify token", &["shpat_", "shpca_", "shppa_", "shpss_"], "", 32),
    token("Slack token", &["xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xoxe-", "xapp-"], "-", 20),
    token("Stripe key", &["sk_live_", "sk_test_", "rk_live_", "rk_test_"], "", 10),
    token("Vault token", &["hvs.", "hvb."], "_-", 24),
    Shape {
        label: "AWS key",
        prefixes: &["AWS_SECRET_ACCESS_KEY=", "aws_secret_access_key = "],
        body: Body::Announced { signs: "+/", least: 40 },
    },
    Shape {
        label: "bearer token",
        prefixes: &["Bearer "],
        body: Body::Announced { signs: "-._~+/=", least: 20 },
    },
    Shape {
        label: "Slack webhook",
        prefixes: &["hooks.slack.com/services/", "hooks.slack.com/workflows/", "hooks.slack.com/triggers/"],
        body: Body::Announced { signs: "+/", least: 43 },
    },
    Shape { label: "password", prefixes: &["://"], body: Body::UrlPassword },
    Shape {
        label: "private key",
        prefixes: &[
            "BEGIN PRIVATE KEY-----",
            "BEGIN RSA PRIVATE KEY-----",
            "BEGIN DSA PRIVATE KEY-----",
            "BEGIN EC PRIVATE KEY-----",
            "BEGIN OPENSSH PRIVATE KEY-----",
            "BEGIN ENCRYPTED PRIVATE KEY-----",
            "BEGIN PGP PRIVATE KEY BLOCK-----",
        ],
        body: Body::Armoured,
    },
];
