"""Shared by the drivers: two Belfry machines, and an agent in a private tmux on one of them."""
import contextlib, json, os, shlex, signal, subprocess, sys, time
import mock

HOME = "/home/dev"
PROJECT = f"{HOME}/project"
PACKAGES = "/mnt/packages/node_modules"
BELFRY = "/mnt/packages/belfry"
# The agent runs on "desk". Its prompts are answered from "laptop".
HOMES = {name: f"{HOME}/{name}" for name in ("desk", "laptop")}


def write(path, content):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w") as f:
        f.write(content if isinstance(content, str) else json.dumps(content, indent=1))


def until(test, what, seconds=60):
    end = time.time() + seconds
    while time.time() < end:
        if value := test():
            return value
        time.sleep(0.2)
    raise TimeoutError(what)


def passed(what):
    print("ok:", what, flush=True)


def command(machine, args):
    return {"args": [BELFRY, "--json", *args], "env": {**os.environ, "BELFRY_HOME": HOMES[machine]}, "text": True}


def belfry(machine, *args):
    return json.loads(subprocess.check_output(**command(machine, args)) or "null")


def keep_running(machine, *args):
    log = open(f"/mnt/run/log/{machine}-{args[0]}.log", "w")
    process = subprocess.Popen(**command(machine, args), stdout=subprocess.PIPE, stderr=log)
    RUNNING.append(process)
    return json.loads(process.stdout.readline())


RUNNING = []


def start_machines():
    relay = keep_running("desk", "relay", "serve", "--listen", "127.0.0.1:7443", "--data", f"{HOME}/relay")
    keep_running("desk", "up", "--name", "desk", "--relay", relay["link"])
    belfry("laptop", "join", keep_running("desk", "pair", "machine")["link"], "--name", "laptop")
    keep_running("laptop", "up")


@contextlib.contextmanager
def suspended_node():
    """Holds the desk's node as Ctrl-Z would."""
    node = next(process for process in RUNNING if "desk" in process.args)
    node.send_signal(signal.SIGSTOP)
    yield
    node.send_signal(signal.SIGCONT)


def row(phase, **fields):
    """Waits until the laptop shows a row like this."""
    def found():
        rows = belfry("laptop", "work", "list", "--phase", phase)
        return next((row for row in rows if fields.items() <= row.items()), None)
    return until(found, f"a {phase} row with {fields}")


def answer(text):
    """Answers the first open ask from the laptop."""
    asking = row("needs_you")
    belfry("laptop", "work", "answer", text, "--id", asking["id"], "--ask", asking["asks"][0]["id"])


def delivered():
    states = [answer["state"] for answer in row("done")["answers"]]
    assert set(states) == {"delivered"}, states


def made():
    """Whether the scripted command has run since this was last asked."""
    path = f"{PROJECT}/made.txt"
    return os.path.exists(path) and os.remove(path) is None


def approve_and_deny():
    for decision in ("allow", "deny"):
        say("Make a file [bash]")
        ask = row("needs_you")["asks"][0]
        assert (ask["detail"], ask["folder"], ask["answerable"]) == ("touch made.txt", PROJECT, True), ask
        answer(decision)
        delivered()
        assert made() == (decision == "allow")
        passed(f"{decision} from the second machine")


def kill(program):
    """Kills an agent in the middle of a turn. Only this run's processes exist in its namespace."""
    row("working")
    for pid in subprocess.check_output(["pgrep", "-f", program], text=True).split():
        subprocess.run(["kill", "-9", pid], stderr=subprocess.DEVNULL)
    row("failed", stale=True)
    passed("a killed agent shows as failed")


def hooks_waiting():
    processes = subprocess.check_output(["ps", "-eo", "args"], text=True).splitlines()
    return [process for process in processes if process.startswith(f"{BELFRY} hook")]


def tmux(*args):
    return subprocess.run(["tmux", "-u", "-S", "/tmp/tmux.sock", "-f", "/dev/null", *args], capture_output=True, text=True).stdout


def install(agent, env):
    os.environ.update(env)
    belfry("desk", "hooks", "install", agent)


def launch(argv):
    tmux("new-session", "-d", "-x", "110", "-y", "45", shlex.join(argv) + '; echo "EXITED $?"; sleep 600')


def screen():
    return tmux("capture-pane", "-p")


def see(text):
    until(lambda: text in screen(), f"on the screen: {text}")


def key(*names):
    for name in names:
        time.sleep(0.7)
        tmux("send-keys", name)


def say(text):
    # The agents take text that is followed at once by Enter for a paste.
    time.sleep(1.5)
    tmux("send-keys", "-l", text)
    key("Enter")


def run(scenario):
    if os.getpid() != 1:
        sys.exit("run this through run.sh")
    mock.start(lambda *_, **__: None)
    start_machines()
    try:
        scenario()
    except Exception:
        print(screen(), json.dumps(belfry("laptop", "work", "list"), indent=1), file=sys.stderr)
        raise
