//! Tool calls, described for the person who must decide on them.

use std::hash::{DefaultHasher, Hash, Hasher};

use belfry_domain::work::{AskKind, Question};
use serde_json::Value;

use crate::payload::{items, text};

/// Names a call alike before and after it runs. A permission request carries no id for its call, and the input
/// gains answers, descriptions and the person's edits on the way, so only its telling part is used.
pub(crate) fn call(tool: &str, input: &Value) -> String {
    let telling = ["command", "file_path", "url"].into_iter().find_map(|key| input.get(key));
    let mut hasher = DefaultHasher::new();
    tool.hash(&mut hasher);
    if !matches!(tool, "AskUserQuestion" | "ExitPlanMode") {
        telling.unwrap_or(input).to_string().hash(&mut hasher);
    }
    format!("{:x}", hasher.finish())
}

pub(crate) fn approval(tool: &str, input: &Value) -> Question {
    describe(tool, input).unwrap_or_else(|| decide(&format!("Use {tool}"), Some(format!("{input:#}"))))
}

pub(crate) fn run(command: &str) -> Question {
    decide(&format!("Run {command}"), Some(command.into()))
}

/// Nothing is shortened here: the node does that once it has masked the secrets.
pub(crate) fn decide(text: &str, detail: Option<String>) -> Question {
    Question { kind: AskKind::Approval, text: text.into(), detail, ..Question::default() }
}

/// The questions of a question tool, which have one shape in every agent.
pub(crate) fn questions(input: &Value) -> Vec<Question> {
    let read = |question: &Value| {
        let options = items(&question["options"]);
        let explain =
            |option: &Value| Some(format!("{}: {}", text(&option["label"])?, text(&option["description"])?));
        let explained: Vec<_> = options.iter().filter_map(explain).collect();
        Question {
            text: text(&question["question"]).unwrap_or_else(|| "The agent has a question".into()),
            options: options.iter().filter_map(|option| text(&option["label"])).collect(),
            multiple: question["multiSelect"] == true || question["multiple"] == true,
            detail: (!explained.is_empty()).then(|| explained.join("\n")),
            ..Question::default()
        }
    };
    match items(&input["questions"]) {
        [] => vec![read(&Value::Null)],
        questions => questions.iter().map(read).collect(),
    }
}

fn describe(tool: &str, input: &Value) -> Option<Question> {
    let field = |key: &str| input[key].as_str();
    Some(match tool {
        "Bash" if input["dangerouslyDisableSandbox"] == true => {
            decide(&format!("Run outside the sandbox: {}", field("command")?), text(&input["command"]))
        }
        "Bash" => run(field("command")?),
        "Edit" => {
            let each = if input["replace_all"] == true { ", at every match" } else { "" };
            let diff = marked('-', field("old_string")?) + &marked('+', field("new_string")?);
            decide(&format!("Edit {}{each}", field("file_path")?), Some(diff))
        }
        "Write" => decide(&format!("Write {}", field("file_path")?), Some(marked('+', field("content")?))),
        "apply_patch" => decide("Apply a patch", Some(field("command")?.into())),
        "WebFetch" => decide(&format!("Fetch {}", field("url")?), Some(format!("{input:#}"))),
        "ExitPlanMode" => decide("Go ahead with this plan", Some(field("plan")?.into())),
        _ => return None,
    })
}

fn marked(sign: char, text: &str) -> String {
    text.lines().map(|line| format!("{sign}{line}\n")).collect()
}
