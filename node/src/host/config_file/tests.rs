use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::*;

const JSON: &str = r#"// Mine
{
    "name": "café", // who
    "a": 1,
    "b": { "a": [1, 2], "c": true },
    "c": [
        "x", // first
        "y",
    ],
    /* untouched */
    "z": 1.50
}
"#;

const TOML: &str = r#"# Mine
name   = 'café' # who
a = 1
c = [
  "x", # first
  "y",
]
when = 1979-05-27T07:32:00Z

[b]
a = [1, 2]
b.a = 1
c = { a = true }

[[d]]
a = 1

# untouched
[z]
size = 1_000
"#;

const YAML: &str = "# Mine
name:   'café' # who
a: 1
b:
  a: [1, 2]
  c: {a: true}
c:
  - x # first
  - y
d:
- a: 1
  b: |
    two
    lines
norway: no

# untouched
z: 0x10
";

const SAMPLES: [(Format, &str); 3] = [(Format::Json, JSON), (Format::Toml, TOML), (Format::Yaml, YAML)];

fn rewritten(format: Format, text: &str, change: impl Fn(&mut Value)) -> String {
    let config = Config::parse(format, text.as_bytes()).unwrap();
    let mut wanted = config.data.clone();
    change(&mut wanted);
    config.rewrite(&wanted).unwrap()
}

#[test]
fn a_new_value_keeps_the_comment_beside_it() {
    for (format, text) in SAMPLES {
        let edited = rewritten(format, text, |data| data["name"] = json!(7));
        assert_eq!(edited, text.replace("\"café\"", "7").replace("'café'", "7"));
    }
}

#[test]
fn a_list_keeps_the_comments_of_its_elements() {
    for (format, text) in SAMPLES {
        let edited = rewritten(format, text, |data| data["c"] = json!(["x", "w"]));
        assert_eq!(edited, text.replace("\"y\"", "\"w\"").replace("- y", "- w"));
    }
}

#[test]
fn windows_files_read_the_same_and_stay_windows_files() {
    let windows = |text: &str| format!("{BOM}{}", text.replace('\n', "\r\n"));
    for (format, text) in SAMPLES {
        let change = |data: &mut Value| data["new"] = json!({"a": "é"});
        assert_eq!(rewritten(format, &windows(text), change), windows(&rewritten(format, text, change)));
    }
}

#[test]
fn an_empty_file_takes_everything() {
    for (format, text) in SAMPLES {
        let data = Config::parse(format, text.as_bytes()).unwrap().data;
        let filled = rewritten(format, "", |empty| *empty = data.clone());
        assert_eq!(Config::parse(format, filled.as_bytes()).unwrap().data, data);
    }
}

#[test]
fn many_new_keys_go_in_at_once() {
    for (format, text) in SAMPLES {
        let edited = rewritten(format, text, |data| {
            for key in (0..40).map(|number| format!("k{number}")) {
                data[&key] = json!({"list": ["no", 1], "text": "two\n\nlines\n"});
                data["b"][&key] = data[&key].clone();
            }
        });
        assert!(edited.contains("untouched") && edited.contains("first"), "{edited}");
    }
}

#[test]
fn many_values_change_at_once() {
    let text = |value| String::from_iter((0..40).map(|key| format!("k{key}: {value} # Mine\n")));
    let edited = rewritten(Format::Yaml, &text(1), |data| {
        data.as_object_mut().unwrap().values_mut().for_each(|value| *value = json!(2));
    });
    assert_eq!(edited, text(2));
}

#[test]
fn changing_an_anchor_leaves_its_aliases_as_they_were() {
    let edited =
        rewritten(Format::Yaml, "a: &shared\n  x: 1\nb: *shared\n", |data| data["a"]["x"] = json!(2));
    assert_eq!(Format::Yaml.parse(&edited).unwrap(), json!({"a": {"x": 2}, "b": {"x": 1}}));
}

#[test]
fn yaml_words_that_readers_disagree_on_are_copied_as_written() {
    let text = "a: no\nb: \"no\"\nc: 0755\n";
    let data = Format::Yaml.parse(text).unwrap();
    assert_eq!(rewritten(Format::Yaml, "", |empty| *empty = data.clone()), text);
}

#[test]
fn an_invalid_file_is_reported_with_its_line_and_not_quoted() {
    for (format, text) in [
        (Format::Json, "{\n\"a\": 1,\n\"b\": marker\n}"),
        (Format::Toml, "a = 1\n\nb = marker\n"),
        (Format::Yaml, "a: 1\n\nb: marker: 2\n"),
    ] {
        let message = Config::parse(format, text.as_bytes()).unwrap_err().to_string();
        assert!(message.starts_with("line 3: ") && !message.contains("marker"), "{message}");
    }
}

fn value() -> impl Strategy<Value = Value> {
    let awkward = [
        "",
        "no",
        "null",
        "1.0",
        "0x1f",
        "a: b",
        "# c",
        " é ",
        "two\nlines\n",
        "'\"\\",
        "- x",
        "a, b]",
        "\t\u{1}",
    ];
    let plain = prop_oneof![
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        (-9..9).prop_map(|halves| json!(f64::from(halves) / 2.0)),
        prop::sample::select(awkward.to_vec()).prop_map(Value::from),
        "[w-x]".prop_map(Value::from),
    ];
    plain.prop_recursive(3, 10, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::btree_map("[a-c]|a\\.b|a b|1|true", inner, 0..3).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_write_changes_only_the_intended_keys(
        sample in prop::sample::select(SAMPLES.to_vec()),
        edits in prop::collection::vec(("[a-e]", prop::option::of(value())), 1..5),
    ) {
        let (format, original) = sample;
        let mut text = original.to_owned();
        for (key, value) in edits {
            let config = Config::parse(format, text.as_bytes()).unwrap();
            let mut wanted = config.data.clone();
            let members = wanted.as_object_mut().unwrap();
            match value {
                Some(value) => members.insert(key, value),
                None => members.shift_remove(&key),
            };
            text = config.rewrite(&wanted).map_err(|error| TestCaseError::fail(format!("{error}\n{text}")))?;
            prop_assert_eq!(format.parse(&text).unwrap(), wanted);
        }
        let marks = ["Mine", "café", "untouched", "1979", "1_000", "1.50", "norway", "0x10"];
        let others = |text: &str| -> Vec<String> {
            let lines = text.lines().filter(|line| marks.iter().any(|mark| line.contains(mark)));
            lines.map(|line| line.trim_end_matches(',').into()).collect()
        };
        prop_assert_eq!(others(&text), others(original));
    }
}

#[test]
fn of_a_repeated_json_key_the_one_in_force_is_edited() {
    let text = r#"{"a": 1, "b": {"c": [1]}, "d": 1, "a": 2, "d": 2, "b": {"c": [2], "c": [3]}}"#;
    let config = Config::parse(Format::Json, text.as_bytes()).unwrap();
    assert_eq!(
        config.rewrite(&json!({"a": 5, "b": {"c": [3, 4]}})).unwrap().replace(' ', ""),
        r#"{"a":1,"b":{"c":[1]},"a":5,"b":{"c":[2],"c":[3,4]}}"#
    );
}
