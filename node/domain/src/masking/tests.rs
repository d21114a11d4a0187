use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

fn mask(secrets: &[(&str, &str)]) -> Mask {
    let hold = |&(name, value): &(&str, &str)| (Name::new(name).unwrap(), Value::new(value.into()).unwrap());
    Mask::new(&secrets.iter().map(hold).collect::<Vec<_>>())
}

/// Made up here, so that no scanner takes this file for a leak.
fn random(length: usize) -> String {
    "q7Zr2Lx9Vb4N".chars().cycle().take(length).collect()
}

#[test]
fn names_the_stored_secret_that_stood_there() {
    let token = format!("ghp_{}", random(36));
    let mask = mask(&[
        ("DB_PASSWORD", "hunter2\n"),
        ("DATABASE_URL", "postgres://me:hunter2@db/shop"),
        ("QUOTED", r#"a"b\c-1"#),
        ("LINES", "first line of it\nsecond line of it"),
        ("CI", &token),
    ]);
    for (text, expected) in [
        ("mysql -phunter2", "mysql -p[secret DB_PASSWORD]"),
        ("psql postgres://me:hunter2@db/shop", "psql [secret DATABASE_URL]"),
        ("psql postgres://me:hunter2@db/blog", "psql postgres://me:[secret DB_PASSWORD]@db/blog"),
        (r#"{"key": "a\"b\\c-1"}"#, r#"{"key": "[secret QUOTED]"}"#),
        ("+first line of it\n+second line of it\n", "+[secret LINES]\n+[secret LINES]\n"),
        (&format!("Bearer {token}"), "Bearer [secret CI]"),
    ] {
        assert_eq!(mask.apply(text), expected);
    }
}

#[test]
fn knows_a_value_that_a_shell_or_a_url_quotes() {
    let mask = mask(&[("A", r#"pa$$w0rd"x9"#), ("B", "ab'cd$ef12xyz"), ("C", "#é 1/(2)$#")]);
    for (text, expected) in [
        (r#"login pa\$\$w0rd\"x9"#, "login [secret A]"),
        (r"'ab'\''cd$ef12xyz'", "'[secret B]'"),
        (r#"'ab'"'"'cd$ef12xyz'"#, "'[secret B]'"),
        (r#""ab'cd\$ef12xyz""#, r#""[secret B]""#),
        (r"ab\'cd\$ef12xyz", "[secret B]"),
        (r"\#é\ 1/\(2\)\$#", "[secret C]"),
        ("?p=pa%24%24w0rd%22x9&q", "?p=[secret A]&q"),
        ("ab%27cd%24ef12xyz ab'cd%24ef12xyz", "[secret B] [secret B]"),
        ("%23%C3%A9%201/%282%29%24%23", "[secret C]"),
        ("%23%c3%a9+1%2f%282%29%24%23", "[secret C]"),
    ] {
        assert_eq!(mask.apply(text), expected);
    }
}

#[test]
fn leaves_a_short_value_and_a_word_that_is_no_password() {
    let mask = mask(&[("API_KEY", "8080"), ("STAGE", "production"), ("DB_PASSWORD", "swordfish")]);
    assert_eq!(mask.apply("production on 8080: swordfish"), "production on 8080: [secret DB_PASSWORD]");
}

#[test]
fn knows_tokens_by_their_shape() {
    let (mask, line) = (mask(&[]), random(64));
    let key = |gap: &str| {
        format!("-----BEGIN PRIVATE KEY-----{gap}{line}{gap}{line}{gap}Zg=={gap}-----END PRIVATE KEY-----")
    };
    let hidden_key =
        |gap: &str| format!("-----BEGIN PRIVATE KEY-----{gap}[private key]{gap}-----END PRIVATE KEY-----");
    for (text, expected) in [
        (format!("Use sk-ant-api03-{}.", random(95)), "Use [Anthropic key].".into()),
        (format!("one\\nsk-{}", random(48)), "one\\n[API key]".into()),
        (format!("Bearer ghp_{}; ls", random(36)), "Bearer [GitHub token]; ls".into()),
        (format!("'Authorization: Bearer {line}'"), "'Authorization: Bearer [bearer token]'".into()),
        (format!("?t=eyJhbGci{line}.eyJ{line}.{line}&x"), "?t=[JSON Web Token]&x".into()),
        ("redis://:s3cret@cache:6379".into(), "redis://:[password]@cache:6379".into()),
        (key("\n"), hidden_key("\n")),
        (key("\\n"), hidden_key("\\n")),
        (key("\n-"), hidden_key("\n-")),
    ] {
        assert_eq!(mask.apply(&text), expected);
    }
}

#[test]
fn leaves_what_only_resembles_a_token() {
    for text in [
        "task-0123456789abcdefghijklmn on sk-1234-fix-the-login-page-again",
        "Bearer $TOKEN at https://me:$PASSWORD@example.com:8443/a@b and ssh://git@example.com:22/a",
        "commit 3f9a12c45b6d7e8f90123f9a12c45b6d7e8f9012 sets npm_config_registry",
        "echo -----BEGIN PRIVATE KEY-----\nreboot\n-----END PRIVATE KEY-----",
    ] {
        assert_eq!(mask(&[]).apply(text), text);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), ..ProptestConfig::with_cases(128) })]

    #[test]
    fn no_stored_value_survives_however_they_overlap(
        values in prop::collection::vec("[01é]{6,20}", 1..4),
        pieces in prop::collection::vec(("[01é,🙃]{0,4}", any::<prop::sample::Index>()), 1..6),
    ) {
        let mask = mask(&values.iter().map(|value| ("KEY", &**value)).collect::<Vec<_>>());
        let text: String = pieces.iter().flat_map(|(filler, value)| [&**filler, value.get::<String>(&values)]).collect();

        let masked = mask.apply(&text);

        prop_assert!(values.iter().all(|value| !masked.contains(value)));
        prop_assert_eq!(masked.matches([',', '🙃']).count(), text.matches([',', '🙃']).count());
    }

    #[test]
    fn a_shape_hides_no_sign_that_begins_another_command(
        pieces in prop::collection::vec((any::<prop::sample::Index>(), "[a-zA-Z0-9:@=./_-]{0,70}", "[;&|$`<>()é]"), 1..6),
    ) {
        let prefixes: Vec<_> = SHAPES.iter().flat_map(|shape| shape.prefixes).collect();
        let text: String = pieces.iter().flat_map(|(prefix, body, sign)| [**prefix.get(&prefixes), body, sign]).collect();
        let signs = |text: &str| text.matches(|c| ";&|$`<>()é".contains(c)).collect::<String>();

        prop_assert_eq!(signs(&mask(&[]).apply(&text)), signs(&text));
    }
}
