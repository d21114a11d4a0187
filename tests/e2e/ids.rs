//! What an id, or the start of one, may stand for.

use belfry_tests::harness::{Machine, free_address};
use serde_json::{Value, json};

use crate::{
    work::{running, show},
    world,
};

#[test]
fn a_repeated_command_never_lands_on_another_chosen_id() {
    let a = world().machine("a");
    for (short, long) in [("job1", "job10"), ("2027010", "20270104"), ("deadbeef", "deadbeefdeadbeefdead")] {
        a.run(&["work", "start", "Long", "--id", long]);
        assert!(a.fail(&["work", "done", short]).contains("no row"));
        assert!(a.fail(&["work", "start", "Child", "--parent", short, "--type", "peer"]).contains("no row"));
        a.run(&["work", "start", "Short", "--id", short]);
        a.run(&["work", "delete", "--id", short, "--yes"]);
        assert!(a.fail(&["work", "delete", "--id", short, "--yes"]).contains("no row"));
        assert_eq!(show(&a, long)["phase"], "working");
        assert!(a.run(&["work", "list"]).contains(long));

        a.run(&["notify", "Long", "--id", long]);
        assert!(a.fail(&["notifications", "dismiss", short]).contains("no notification"));
    }

    a.run(&["work", "ask", "Deploy?", "--id", "job10", "--ask", "202701041200"]);
    assert!(a.fail(&["work", "answer", "yes", "--id", "job10", "--ask", "20270104"]).contains("no ask"));
    a.run(&["presets", "save", "fast-2", "--harness", "codex"]);
    assert!(a.fail(&["presets", "delete", "fast", "--yes"]).contains("no preset"));
    a.run(&["usage", "record", "1", "--id", "job1"]);
    assert_eq!(a.json(&["usage", "show"])["byRow"][0]["id"], "job1");
}

#[test]
fn a_deleted_id_does_not_become_the_start_of_a_generated_one() {
    let a = world().machine("a");
    a.run(&["run", "--title", "Keep", "true"]);
    let generated = id(&a.json(&["work", "list"])[0]);
    for chosen in [&generated[..1], &generated[..8]] {
        a.run(&["work", "start", "Short", "--id", chosen]);
        a.run(&["work", "delete", chosen]);
        assert!(a.fail(&["work", "delete", chosen]).contains("no row"));
    }
    assert!(a.fail(&["work", "delete", &generated[..5]]).contains("no row"));
    a.run(&["run", "--id", "child", "--parent", &generated[..9], "--type", "peer", "true"]);
    assert_eq!(show(&a, "child")["parentId"], generated);
}

#[test]
fn the_start_of_a_generated_id_counts_only_as_an_argument() {
    let mut a = running();
    let Generated { row, ask, notification, device, route } = Generated::on(&a);

    let mut rpc = a.rpc();
    for (method, params) in [
        ("work.done", json!({ "id": row[..8] })),
        ("work.start", json!({ "title": "Child", "parent": row[..8], "type": "peer" })),
        ("work.answer", json!({ "id": row, "ask": ask[..8], "text": "yes" })),
        ("notifications.dismiss", json!({ "ids": [notification[..8]] })),
        ("devices.rename", json!({ "id": device[..8], "name": "other" })),
        ("push.remove", json!({ "id": route[..8] })),
    ] {
        assert!(rpc.try_call(method, params.clone()).is_err(), "{method}");
        a.fail(&["actions", "run", method, &params.to_string()]);
    }
    a.env.push(("BELFRY_WORK_ID".into(), row[..7].into()));
    assert_eq!(a.json(&["work", "done"])["id"], row[..7]);
    a.env.clear();

    assert_eq!(a.run(&["work", "answer", "yes", "--ask", &ask[..8]]), "Saved on the row.\n");
    a.run(&["work", "start", "Child", "--id", "child", "--parent", &row[..8], "--type", "peer"]);
    assert_eq!(show(&a, "child")["parentId"], row);
    assert_eq!(a.json(&["work", "wait", &row[..8], "--for", "active"])[0]["id"], row);
    assert_eq!(a.json(&["notifications", "dismiss", &notification[..8]])["changed"], 1);
    assert_eq!(a.json(&["devices", "rename", &device[..8], "other"])["id"], device);
    assert_eq!(a.run(&["settings", "get", "notifications.muted", "--machine", &device[..8]]), "true\n");
    assert_eq!(a.json(&["push", "remove", &route[..8]])["id"], route);
}

#[test]
fn a_chat_is_named_by_what_the_board_shows() {
    let mut a = world().machine("a");
    let chats = ["019b7a10-7a76-77cb-99a3-53e361506e90", "019b7a10-8b00-77cb-99a3-53e361506e90"];
    for chat in chats {
        a.env = vec![("CODEX_THREAD_ID".into(), chat.into())];
        a.run(&["work", "start", "A chat"]);
    }
    a.env.clear();

    assert!(a.fail(&["work", "show", "019b7a10"]).contains("give more of the id"));
    assert!(a.run(&["work", "list"]).contains("019b7a10-8 "));
    assert_eq!(show(&a, "019b7a10-8")["id"], chats[1]);
}

struct Generated {
    row: String,
    ask: String,
    notification: String,
    device: String,
    route: String,
}

impl Generated {
    fn on(machine: &Machine) -> Self {
        machine.run(&["settings", "set", "notifications.muted", "on", "--machine", machine.name()]);
        let row = id(&machine.json(&["work", "start", "A row"]));
        Self {
            ask: id(&machine.json(&["work", "ask", "Deploy?", "--id", &row])["asks"][0]),
            notification: id(&machine.json(&["notify", "Hello"])),
            device: machine.id(),
            route: id(&machine.json(&["push", "add", "ntfy", &format!("http://{}/topic", free_address())])),
            row,
        }
    }
}

fn id(item: &Value) -> String {
    item["id"].as_str().unwrap().into()
}
