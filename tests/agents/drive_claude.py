"""Claude Code, whose own prompt stays usable while a hook waits."""
from common import *

BIN = f"{PACKAGES}/@anthropic-ai/claude-code-linux-x64/claude"
ENV = {"ANTHROPIC_BASE_URL": mock.URL, "ANTHROPIC_AUTH_TOKEN": "dummy", "CLAUDE_CONFIG_DIR": f"{HOME}/.claude",
       "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_TELEMETRY": "1", "DISABLE_ERROR_REPORTING": "1",
       "DISABLE_AUTOUPDATER": "1", "CLAUDE_CODE_MAX_RETRIES": "1"}
DIALOG = "Do you want to proceed?"


def scenario():
    write(f"{HOME}/.claude/.claude.json", {"hasCompletedOnboarding": True, "theme": "dark",
                                           "projects": {PROJECT: {"hasTrustDialogAccepted": True}}})
    install("claude", ENV)
    launch([BIN, "--permission-mode", "default"])
    see("❯")
    approve_and_deny()

    say("Pick some [multi]")
    answer("Neither, use files")
    answer("Linux, macOS")
    delivered()
    see("Neither, use files")
    passed("two questions answered from the second machine")

    say("Make a file [bash]")
    see(DIALOG)
    row("needs_you")
    key("Enter")
    row("done")
    assert made()
    until(lambda: not hooks_waiting(), "the hook to let go")
    passed("an answer at the prompt releases the hook")

    with suspended_node():
        say("Make a file [bash]")
        see(DIALOG)
        until(lambda: not hooks_waiting(), "the hook to give up")
    assert not row("needs_you")["asks"][0]["answerable"]
    key("Enter")
    row("done")
    assert made()
    passed("a request made of a suspended node arrives when it resumes")

    say("Make a file [bash]")
    see(DIALOG)
    key("Up", "Tab")
    say("Think again [slow]")
    see("still going")
    assert row("working")["asks"] == []
    passed("a refusal with a note lowers the hand while the turn goes on")

    kill(f"^{BIN}")

    subprocess.run([BIN, "--permission-mode", "default", "-p", "Print mode [bash]"], stdin=subprocess.DEVNULL,
                   stdout=subprocess.DEVNULL, timeout=60, check=True)
    row("done", title="Print mode [bash]")
    assert not made()
    passed("a run with no prompt is not held up")


run(scenario)
