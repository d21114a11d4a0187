//! Harness presets, from saving one to the environment that an agent starts in.

use std::process::Command;

use belfry_tests::harness::{Machine, files_holding, sync};
use serde_json::json;

use crate::world;

#[test]
fn a_preset_follows_to_a_machine_that_lacks_its_key() {
    let world = world();
    let relay = world.relay();
    let [mut a, mut b] = world.account(&relay, ["a", "b"]);
    a.run(&["secrets", "set", "DEEPSEEK_API_KEY", "--value", "a-key\n"]);
    a.run(&["presets", "save", "cheap", "--harness", "Claude", "--source", "deepseek", "--model", "v4"]);
    sync(&[&a, &b]);
    assert_eq!(b.json(&["presets", "show", "cheap"])["credential"], "DEEPSEEK_API_KEY");

    let script = "echo \"$ANTHROPIC_BASE_URL|$ANTHROPIC_AUTH_TOKEN|$ANTHROPIC_MODEL|$ANTHROPIC_API_KEY|$*\"";
    for machine in [&mut a, &mut b] {
        machine.stand_in("claude", script);
        machine.env.push(("ANTHROPIC_API_KEY".into(), "own".into()));
    }
    let (printed, said) = launch(&a, &["--preset", "cheap", "--", "claude", "-p", "hi"]);
    assert_eq!((&*printed, &*said), ("https://api.deepseek.com/anthropic|a-key|v4||-p hi\n", ""));

    let (printed, said) = launch(&b, &["--preset", "cheap", "--", "claude"]);
    assert_eq!(printed, "|||own|\n");
    assert!(said.contains("no secret DEEPSEEK_API_KEY") && said.contains("its own sign-in"), "{said}");

    b.run(&["presets", "delete", "cheap"]);
    sync(&[&a, &b]);
    assert_eq!(a.json(&["presets", "list"]), json!([]));
    assert!(a.fail(&["run", "--preset", "cheap", "--", "claude"]).contains("no preset `cheap`"));
}

#[test]
fn a_shell_reads_back_exactly_the_key() {
    let a = world().machine("a");
    let key = "planted'; touch hacked; '\"$(touch hacked)`touch hacked`\\\n!é";
    a.run(&["secrets", "set", "WORK_KEY", "--value", key]);
    a.run(&["presets", "save", "work", "--harness", "claude", "--credential", "WORK_KEY"]);
    let script = format!("{}printf %s \"$ANTHROPIC_API_KEY\"", a.run(&["presets", "env", "work"]));
    let output =
        Command::new("sh").args(["-c", &script]).env_clear().current_dir(a.user_home()).output().unwrap();
    assert_eq!(String::from_utf8(output.stdout).unwrap(), key);
    assert!(!a.user_home().join("hacked").exists() && files_holding(&a.user_home(), "planted").is_empty());
}

#[test]
fn a_bare_credential_needs_no_preset_and_excludes_one() {
    let mut a = world().machine("a");
    a.stand_in("codex", "echo \"$OPENROUTER_API_KEY $*\"");
    a.run(&["secrets", "set", "OPENROUTER_API_KEY", "--value", "routed"]);
    let (printed, _) = launch(&a, &["--credential", "openrouter", "--", "codex", "exec"]);
    assert!(
        printed.starts_with("routed -c model_provider=\"belfry\"") && printed.ends_with(" exec\n"),
        "{printed}"
    );
    assert!(!a.run(&["work", "list", "--all", "--json"]).contains("routed"));

    let both = a.feed(&["run", "--credential", "openrouter", "--preset", "p", "--", "codex"], b"");
    assert_eq!(both.status.code(), Some(2));
}

#[test]
fn a_pasted_key_is_refused_and_not_repeated() {
    let a = world().machine("a");
    let error = a.fail(&["presets", "save", "p", "--harness", "claude", "--credential", "sk-ant-planted"]);
    assert!(error.contains("never holds a key") && !error.contains("planted"), "{error}");
    assert_eq!(a.json(&["presets", "list"]), json!([]));
}

/// What `belfry run` printed, and what it said on standard error.
fn launch(machine: &Machine, args: &[&str]) -> (String, String) {
    let output = machine.feed(&[&["run"], args].concat(), b"");
    let [printed, said] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{said}");
    (printed, said)
}
