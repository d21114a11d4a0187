//! Which project a checkout is, checked against the real `git` and `ssh`.

use std::{
    fs,
    path::PathBuf,
    process::{Command, Output},
};

use belfry_tests::harness::{Machine, copy_folder, sync, until};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use crate::world;

#[test]
fn an_ssh_alias_is_the_host_that_ssh_would_reach() {
    let a = world().machine("a");
    let shop = Repository::new(&a, "shop", Some("unset"));
    a.save(".ssh/more/1.conf", "Host work\n HostName first.example\nHost other\n");
    a.save(".ssh/more/2.conf", "HostName second.example\n");
    for (url, config, host) in [
        ("git@github.com-work:acme/shop.git", "Host github.com-work\n  HostName github.com\n", "github.com"),
        (
            "ssh://git@work:2222/acme/shop",
            "host = a work\r\n\thostname=\"Git.Example\" # b\r\n",
            "git.example",
        ),
        ("work:acme/shop", "Host w?r* !worm\nHostName %h.example\nHost *\nHostName late", "work.example"),
        ("worm:acme/shop", "Host w?r* !worm\nHostName %h.example\nHost *\nHostName late", "late"),
        ("work:acme/shop", "Include SSH/none SSH/more/*.conf\n", "first.example"),
        ("home:acme/shop", "Include SSH/more/*.conf\n", "second.example"),
        ("home:acme/shop", "Host work\nInclude SSH/more/2.conf\n", "home"),
        ("home:acme/shop", "Include SSH/more/1.conf\nHostName after.example\n", "after.example"),
        ("git@work:acme/shop", "Match user me\nHostName no\nMatch host a,w* user git\nHostName yes", "yes"),
        ("work:acme/shop", "User me\nMatch !originalhost home user me\nHostName yes", "yes"),
        ("work:acme/shop", "Match final\nHostName no\nMatch canonical all\nHostName no", "work"),
        ("work:acme/shop", "Match exec false\nHostName no\nMatch all\nHostName yes", "yes"),
    ] {
        a.save(".ssh/config", &config.replace("SSH", &a.user_home().join(".ssh").to_string_lossy()));
        shop.git(&["remote", "set-url", "origin", url]);
        let login = url.trim_start_matches("ssh://").split(':').next().unwrap();
        assert_eq!(ssh_host(&a, login), host, "{config}");
        assert_eq!(shop.project(), format!("{host}/acme/shop"), "{config}");
    }

    // The real one finds these through the password file, which a test cannot move.
    for include in ["more/*.conf", "~/.ssh/more/1.conf"] {
        a.save(".ssh/config", &format!("Include {include}\n"));
        assert_eq!(shop.project(), "first.example/acme/shop");
    }
    a.save("chosen", "Host work\n HostName ssh.github.com\n Port 443\n");
    shop.git(&["config", "core.sshCommand", "ssh -i key -F ~/chosen"]);
    assert_eq!(shop.project(), "github.com/acme/shop");
    shop.git(&["remote", "set-url", "origin", "https://work/acme/shop"]);
    assert_eq!(shop.project(), "work/acme/shop");
}

#[test]
fn generated_ssh_configurations_are_read_as_ssh_reads_them() {
    let a = world().machine("a");
    let shop = Repository::new(&a, "shop", Some("git@Work.a:acme/shop"));
    let patterns = ["Work.a", "work.a", "*", "*.a", "W**", "?ork.?", "!*.a", "!home", "home", "[W]ork.a"];
    let included = a.user_home().join(".ssh/included");
    for seed in 0..60 {
        let mut rng = StdRng::seed_from_u64(seed);
        for file in [".ssh/included", ".ssh/config"] {
            let mut config = String::new();
            for line in 0..8 {
                let [one, two] = [(); 2].map(|()| *patterns.choose(&mut rng).unwrap());
                config += &match rng.random_range(0..8) {
                    0 | 1 => format!("Host {one} {two}\n"),
                    2 => format!("Match host {one},{two}\n"),
                    3 => format!("Match !originalhost {one} user git\n"),
                    4 if file == ".ssh/config" => format!("Include {}\n", included.display()),
                    _ if line > 0 => format!("  HostName %h.{}{line}\n", &file[5..]),
                    _ => "# A comment\n".into(),
                };
            }
            a.save(file, &config);
        }
        assert_eq!(shop.project(), format!("{}/acme/shop", ssh_host(&a, "git@Work.a")), "seed {seed}");
    }
}

#[test]
fn a_remote_is_the_address_that_git_would_fetch_from() {
    let mut a = world().machine("a");
    a.env.push(("GIT_CONFIG_SYSTEM".into(), a.user_home().join("system").to_string_lossy().into()));
    let shop = Repository::new(&a, "Code/shop", Some("short:acme/shop"));
    let rule = |host: &str| format!("[url \"https://{host}/\"]\n\tinsteadOf = short:\n");
    let included = |condition: &str| format!("[includeIf \"{condition}\"]\n path = parts/rule\n");
    a.save("parts/rule", &rule("included"));
    for (file, config, host) in [
        ("system", rule("system"), "system"),
        (".config/git/config", rule("xdg"), "xdg"),
        (".gitconfig", rule("first") + &rule("second"), "first"),
        (".gitconfig", rule("a") + "[url \"https://longer/acme/\"] insteadof = short:acme/", "longer"),
        (".gitconfig", "[url \"https://push/\"]\npushInsteadOf = short:\n".into(), "short"),
        (
            ".gitconfig",
            "\u{feff}; a\r\n[URL \"https://odd/\"] # b\r\n InsteadOf=\"sh\"o\\\r\nrt: ; c".into(),
            "odd",
        ),
        (".gitconfig", "[include]\npath = missing\npath = ~/parts/rule\n".into(), "included"),
        (".gitconfig", included("gitdir:~/Code/"), "included"),
        (".gitconfig", included("gitdir:~/code/"), "short"),
        (".gitconfig", included("gitdir/i:./code/"), "included"),
        (".gitconfig", included("gitdir:s[a-h]op/.git"), "included"),
        (".gitconfig", included("gitdir:~/*/.git"), "short"),
        (".gitconfig", included("onbranch:feature/"), "included"),
        (".gitconfig", included("onbranch:feat*"), "short"),
        (".gitconfig", included("hasconfig:remote.*.url:short:acme/**"), "included"),
        (".gitconfig", included("hasconfig:remote.*.url:short:*"), "short"),
    ] {
        a.save(file, &config);
        assert_eq!(shop.fetched_from(), format!("{host}/acme/shop"), "{config}");
        assert_eq!(shop.project(), shop.fetched_from(), "{config}");
        a.save(file, "");
    }

    shop.git(&["-c", "user.name=a", "-c", "user.email=a@b", "commit", "--allow-empty", "-m", "first"]);
    shop.git(&["worktree", "add", "../../fix"]);
    let fix = Repository { machine: &a, root: a.user_home().join("fix") };
    a.save(".gitconfig", &included("gitdir:~/Code/"));
    assert_eq!([fix.project(), fix.fetched_from()], ["included/acme/shop"; 2]);
    fix.git(&["config", "extensions.worktreeConfig", "true"]);
    fix.git(&["config", "--worktree", "url.https://own/acme/.insteadOf", "short:acme/"]);
    assert_eq!([fix.project(), fix.fetched_from()], ["own/acme/shop"; 2]);
    assert_eq!(shop.project(), "included/acme/shop");
}

#[test]
fn no_configuration_hangs_a_command_or_is_run() {
    let a = world().machine("a");
    let shop = Repository::new(&a, "shop", Some("work:acme/shop"));
    assert!(Command::new("mkfifo").arg(a.user_home().join("pipe")).status().unwrap().success());
    a.save(
        ".gitconfig",
        &format!("[include]\npath = pipe\npath = /dev/zero\n{}", "path = .gitconfig\n".repeat(9)),
    );
    let ran = a.user_home().join("ran");
    let command = format!("Match exec \"touch {}\"\n HostName unknown\n", ran.display());
    a.save(".ssh/config", &format!("{}{command}", "Include ~/pipe config\n".repeat(9)));
    assert_eq!((shop.project(), ran.exists()), ("work/acme/shop".into(), false));
}

#[test]
fn an_alias_and_its_host_share_secrets_settings_and_rows() {
    let world = world();
    let relay = world.relay();
    let [a, b] = world.account(&relay, ["a", "b"]);
    let aliased = Repository::new(&a, "shop", Some("git@github.com-work:acme/shop.git"));
    let plain = Repository::new(&b, "shop", Some("https://github.com/acme/shop"));
    aliased.run(&["secrets", "set", "KEY", "--value", "shop's"]);
    aliased.run(&["secrets", "share", "KEY", "--all"]);
    aliased.run(&["settings", "set", "notifications.muted", "on", "--project"]);
    aliased.run(&["work", "start", "Before", "--id", "before"]);

    // An agent's event is enough for every machine to learn of the alias.
    a.save(".ssh/config", "Host github.com-work\n  HostName github.com\n");
    let event = json!({"session_id": "chat", "hook_event_name": "UserPromptSubmit", "prompt": "Go", "cwd": aliased.root});
    a.feed(&["hook", "claude"], event.to_string().as_bytes());
    until("the row arrives", || b.feed(&["work", "show", "chat"], b"").status.success());
    sync(&[&a, &b]);
    assert_eq!(b.json(&["work", "show", "chat"])["project"], "github.com/acme/shop");
    plain.run(&["secrets", "pull"]);
    assert_eq!(plain.run(&["secrets", "get", "KEY"]), "shop's");
    assert_eq!(plain.setting("notifications.muted"), true);
    plain.run(&["work", "merged"]);
    assert_eq!(b.json(&["work", "show", "before"])["phase"], "settled");
}

#[test]
fn machines_that_rewrite_each_others_address_still_agree() {
    let world = world();
    let relay = world.relay();
    let [a, b] = world.account(&relay, ["a", "b"]);
    let on_a = Repository::new(&a, "shop", Some("https://forge/shop"));
    let on_b = Repository::new(&b, "shop", Some("https://mirror/shop"));
    on_a.git(&["config", "url.https://mirror/.insteadOf", "https://forge/"]);
    on_b.git(&["config", "url.https://forge/.insteadOf", "https://mirror/"]);
    for (writer, reader, size) in [(&on_a, &on_b, 11), (&on_b, &on_a, 12), (&on_a, &on_b, 13)] {
        writer.run(&["settings", "set", "terminal.fontSize", &size.to_string(), "--project"]);
        sync(&[&a, &b]);
        assert_eq!(reader.setting("terminal.fontSize"), size);
    }
}

#[test]
fn a_checkout_with_no_remote_is_a_project_of_its_own_wherever_it_goes() {
    let a = world().machine("a");
    let [mut one, other] = ["one/shop", "other/shop"].map(|folder| Repository::new(&a, folder, None));
    one.run(&["secrets", "set", "KEY", "--value", "one's"]);
    assert!(!other.output(&["secrets", "get", "KEY"]).status.success());
    other.run(&["secrets", "set", "KEY", "--value", "other's"]);
    assert_eq!(one.run(&["secrets", "get", "KEY"]), "one's");
    assert!(one.project().ends_with("/shop") && one.run(&["work", "list"]).contains(" shop"));

    let copy = Repository { machine: &a, root: a.user_home().join("copy/shop") };
    copy_folder(&one.root, &copy.root);
    assert!(!copy.output(&["secrets", "get", "KEY"]).status.success());

    // As a move to another disk does.
    let moved = a.user_home().join("store");
    assert!(Command::new("cp").arg("-R").args([&one.root, &moved]).status().unwrap().success());
    fs::remove_dir_all(std::mem::replace(&mut one.root, moved)).unwrap();
    assert_eq!(one.run(&["secrets", "get", "KEY"]), "one's");

    one.git(&["remote", "add", "origin", "https://example.com/acme/shop"]);
    assert_eq!([one.project(), one.run(&["secrets", "get", "KEY"])], ["example.com/acme/shop", "one's"]);
    assert_eq!(other.run(&["secrets", "get", "KEY"]), "other's");
}

/// A checkout that the real `git` made, on the branch `feature/x`.
pub(crate) struct Repository<'a> {
    machine: &'a Machine,
    root: PathBuf,
}

impl<'a> Repository<'a> {
    pub(crate) fn new(machine: &'a Machine, folder: &str, remote: Option<&str>) -> Self {
        let repository = Self { machine, root: machine.user_home().join(folder) };
        fs::create_dir_all(&repository.root).unwrap();
        repository.git(&["init", "--initial-branch", "feature/x"]);
        if let Some(remote) = remote {
            repository.git(&["remote", "add", "origin", remote]);
        }
        repository
    }

    #[track_caller]
    pub(crate) fn run(&self, args: &[&str]) -> String {
        succeeded(self.output(args))
    }

    pub(crate) fn setting(&self, key: &str) -> Value {
        self.json(&["settings", "get", key])["value"].clone()
    }

    fn project(&self) -> String {
        self.json(&["work", "start", "Row"])["project"].as_str().unwrap().into()
    }

    /// What `git remote get-url` says, as a project's name.
    fn fetched_from(&self) -> String {
        self.git(&["remote", "get-url", "origin"]).trim().trim_start_matches("https://").replace(':', "/")
    }

    fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.run(&[&["--json"], args].concat())).unwrap()
    }

    fn output(&self, args: &[&str]) -> Output {
        self.machine.command(args).current_dir(&self.root).output().unwrap()
    }

    #[track_caller]
    fn git(&self, args: &[&str]) -> String {
        succeeded(program(self.machine, "git").args(args).current_dir(&self.root).output().unwrap())
    }
}

/// The host name that `ssh -G` gives, which connects to nothing.
fn ssh_host(machine: &Machine, login: &str) -> String {
    let config = machine.user_home().join(".ssh/config");
    let options =
        succeeded(program(machine, "ssh").args(["-G", "-F"]).arg(config).arg(login).output().unwrap());
    options.lines().find_map(|line| line.strip_prefix("hostname ")).unwrap().into()
}

fn program(machine: &Machine, name: &str) -> Command {
    let mut command = Command::new(name);
    command
        .env_clear()
        .env("HOME", machine.user_home())
        .env("PATH", "/usr/bin:/bin")
        .envs(machine.env.clone());
    command
}

#[track_caller]
fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
