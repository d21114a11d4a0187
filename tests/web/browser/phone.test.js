// One phone's life, in order: from the QR code's link to its removal.

import assert from "node:assert/strict";
import { createECDH, randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { after, test } from "node:test";
import { button, DESKTOP, eventually, heading, install, openTab, PHONE, row, World } from "./world.js";

const ece = createRequire(import.meta.url)("http_ece");
const world = new World();
after(() => world.close());
const [desk] = await world.account("desk");
const phone = await world.page(PHONE);
const subscription = { key: createECDH("prime256v1"), auth: randomBytes(16).toString("base64url") };

test("Safari only explains how to install, and the installed app redeems the code", async () => {
  const link = await desk.invite("phone");
  await phone.goto(link);
  await heading(phone, "Add Belfry to your Home Screen").waitFor();
  assert.equal(phone.url(), link, "the Home Screen icon takes this address");

  await install(phone);
  await standInForApple();
  await phone.reload();
  await button(phone, "Pair").click();
  await heading(phone, "All quiet").waitFor();
  const [, paired] = await desk.run("devices", "list");
  assert.deepEqual([paired.name, paired.kind, paired.platform], ["iPhone", "phone", "ios"]);

  await phone.goto(link);
  await heading(phone, "Board").waitFor();
  assert.equal(await phone.getByRole("alert").count(), 0);
  await phone.goto(await desk.invite("phone"));
  await phone.getByRole("alert").getByText("already paired").waitFor();
  await button(phone, "Close").click();
});

test("a browser pairs with a typed code, after being told of a typo and of a used code", async () => {
  const { link, code } = await desk.start("pair", "browser").ready;
  const browser = await world.page(DESKTOP);
  /** @param {string} typed */
  const tryCode = async (typed) => {
    await browser.getByLabel("Code or link").fill(typed);
    await button(browser, "Pair").click();
  };
  await browser.goto(new URL(link).origin);
  await tryCode(code.slice(0, -1) + (code.endsWith("A") ? "B" : "A"));
  await browser.getByRole("alert").getByText("mistyped").waitFor();
  await tryCode(code.toLowerCase());
  await openTab(browser, "Devices");
  await button(browser, "Unpair Chrome").click();
  await button(browser, "Pair again").click();
  await tryCode(code);
  await browser.getByRole("alert").getByText("already been used").waitFor();
  await browser.close();
});

test("a phone whose connection drops during pairing tries again with its code, and is paired once", async () => {
  const pairing = desk.start("pair", "phone");
  const page = await world.page(PHONE);
  await install(page);
  let drops = 2;
  await page.routeWebSocket(/viewer/, (socket) => {
    socket.connectToServer().onMessage((frame) => {
      if (String(frame).includes("admitted") && drops-- > 0) socket.close();
      else socket.send(frame);
    });
  });
  const names = async () => (await desk.run("devices", "list")).map((/** @type {any} */ { name }) => name);
  const pair = async () => {
    await page.getByLabel("Name this device").fill("Spare");
    await button(page, "Pair").click();
  };
  await page.goto((await pairing.ready).link);

  await pair();
  await page.getByRole("alert").getByText("cannot be reached").waitFor();
  await page.reload();
  await pair();
  await page.getByRole("alert").getByText("cannot be reached").waitFor();
  assert.equal(pairing.child.exitCode, null, "the phone has not arrived");
  await pair();

  await heading(page, "Board").waitFor();
  await pairing.ended;
  assert.deepEqual(await names(), ["desk", "iPhone", "Spare"]);
  await desk.run("devices", "remove", "Spare", "--yes");
  await page.close();
});

test("Allow releases a waiting hook, and the answer shows as delivered", async () => {
  await desk.act("work.start", { id: "release", title: "Ship the release" });
  const hook = desk.requestApproval("release", "git push --tags origin main");
  await row(phone, "git push --tags origin main").waitFor();
  await button(phone, "Allow").click();
  assert.equal((await hook).hookSpecificOutput.decision.behavior, "allow");

  await row(phone, "Ship the release").getByRole("link").click();
  await phone.getByText("Delivered").waitFor();
});

test("a long command must be opened before it can be allowed", async () => {
  await openTab(phone, "Board");
  const hook = desk.requestApproval("release", `echo ${"harmless ".repeat(100)}; echo the-end`);
  await phone.getByRole("link", { name: "Read all of it" }).waitFor();
  assert.equal(await button(phone, "Allow").count(), 0);
  await phone.getByRole("link", { name: "Read all of it" }).click();
  await phone.locator("pre", { hasText: "the-end" }).waitFor();
  await button(phone, "Deny").click();
  assert.equal((await hook).hookSpecificOutput.decision.behavior, "deny");
});

test("the service worker shows a push, reports its receipt, and distrusts an altered one", async () => {
  await desk.run("away", "on");
  await openTab(phone, "Devices");
  await button(phone, "Turn on").waitFor();
  await phone.context().grantPermissions(["notifications"]);
  await button(phone, "Turn on").click();
  await button(phone, "Test push to iPhone").waitFor();
  // A registration that is lost comes back at the next launch, with no tap.
  await desk.run("push", "remove", "iPhone");
  await button(phone, "Test push to iPhone").waitFor({ state: "detached" });
  await phone.reload();
  await button(phone, "Test push to iPhone").waitFor();
  await desk.act("work.ask", { id: "release", text: "Deploy to production?" });

  const message = await pushed("Deploy to production?");
  await deliver(message);
  const shown = await notification("Deploy to production?");
  assert.equal(shown.data.route, "#/work/release");
  await phone.getByText("last push received just now").waitFor();

  await deliver(message.replace("Deploy to production?", "Delete production?"));
  assert.equal((await notification("Open Belfry")).title, "Belfry");

  await phone.goto(JSON.parse(message).notification.navigate);
  await heading(phone, "Ship the release").waitFor();
});

test("a test push from the app goes the real way", async () => {
  const here = phone.url();
  await openTab(phone, "Devices");
  await button(phone, "Test push to iPhone").click();
  await phone.getByText("A test push is on its way").waitFor();
  await pushed("Belfry can reach this phone.");
  await phone.goto(here);
});

test("an answer given while every machine is stopped waits at the relay, and a late one says so", async () => {
  await desk.act("work.ask", { id: "release", ask: "late", text: "Tag it too?", options: ["Tag", "Skip"] });
  await button(phone, "Tag").waitFor();
  await desk.stop();
  await phone.getByText("No machine is online").waitFor();
  await phone.getByLabel("Write an answer", { exact: true }).fill("Yes, after the backup");
  await button(phone, "Send answer").first().click();
  await button(phone, "Tag").click();
  await eventually(async () => (await phone.getByText("Waiting for a machine").count()) === 2);
  await desk.act("work.answer", { id: "release", ask: "late", text: "Skip" });

  await phone.reload();
  await phone.getByText("2 actions waiting").waitFor();
  await desk.up();
  await phone.locator(".answer", { hasText: "Too late" }).waitFor();
  const { answers, asks } = await desk.run("work", "show", "release");
  assert.deepEqual(
    [asks, answers.slice(0, 2).map((/** @type {any} */ { text }) => text)],
    [[], ["Yes, after the backup", "Skip"]],
  );
});

test("with no network it opens on the last view, and sends what was done once it is back", async () => {
  await phone.evaluate(() => navigator.serviceWorker.ready);
  await phone.context().setOffline(true);
  await phone.reload();
  await phone.getByText(/Offline · updated/).waitFor();
  await button(phone, "Mute").click();
  await phone.getByText("1 action waiting").waitFor();

  await phone.context().setOffline(false);
  await button(phone, "Unmute").waitFor();
});

test("a secret typed on the phone reaches only the machine that asked", async () => {
  const request = desk.start("secrets", "request", "STRIPE_KEY", "--reason", "To run the billing tests");
  await openTab(phone, "Board");
  await phone.getByLabel("Value of STRIPE_KEY").fill("planted-marker");
  await button(phone, "Save").click();
  await request.ended;
  assert.equal((await desk.run("secrets", "get", "STRIPE_KEY")).value, "planted-marker");
  assert.doesNotMatch(await stored(), /planted-marker/);
});

test("the private card can also generate a value, keep the one there is, or decline", async () => {
  /** @type {(...buttons: string[]) => Promise<unknown>} */
  const answer = async (...buttons) => {
    await row(phone, "STRIPE_KEY").waitFor({ state: "detached" });
    const request = desk.start("secrets", "request", "STRIPE_KEY", "--reason", "Once more");
    for (const name of buttons) await button(phone, name).click();
    return request.ready;
  };
  const value = async () => (await desk.run("secrets", "get", "STRIPE_KEY")).value;
  const name = "STRIPE_KEY";
  assert.deepEqual(await answer("Decline"), { name, saved: false, declined: true });
  assert.deepEqual(await answer("Keep current"), { name, saved: false, kept: true });
  assert.equal(await value(), "planted-marker");
  assert.deepEqual(await answer("Generate", "Save"), { name, saved: true });
  assert.match(await value(), /^[\w-]{43}$/);
});

test("several options of one question are picked and sent together", async () => {
  await row(phone, "STRIPE_KEY").waitFor({ state: "detached" });
  const hook = desk.start("hook", "claude");
  const options = ["Lint", "Tests", "Docs"].map((label) => ({ label }));
  const request = {
    tool_name: "AskUserQuestion",
    tool_input: { questions: [{ question: "Which checks?", multiSelect: true, options }] },
  };
  hook.child.stdin.end(
    JSON.stringify({ session_id: "release", hook_event_name: "PermissionRequest", ...request }),
  );
  for (const name of ["Docs", "Tests", "Lint", "Tests", "Send"]) await button(phone, name).click();
  const { answers } = (await hook.ready).hookSpecificOutput.decision.updatedInput;
  assert.deepEqual(answers, { "Which checks?": "Lint, Docs" });
});

test("a removed phone says so and keeps nothing", async () => {
  assert.match(await stored(), /Ship the release/);
  await desk.run("devices", "remove", "iPhone", "--yes");
  await heading(phone, "No longer paired").waitFor();
  assert.equal(await stored(), "[]");
});

test("a phone whose account is gone can forget it", async () => {
  const orphan = await world.phone(desk);
  await desk.run("account", "delete", "--yes");
  await orphan.getByRole("link", { name: "The account was deleted" }).click();
  await button(orphan, "Forget this account").click();
  await button(orphan, "Pair again").click();
  await orphan.getByLabel("Code or link").waitFor();
});

/** Chromium would ask Google for a subscription. This one leads to the stand-in on loopback. */
function standInForApple() {
  const keys = { p256dh: subscription.key.generateKeys("base64url"), auth: subscription.auth };
  return phone.addInitScript(
    (json) =>
      Object.assign(PushManager.prototype, {
        getSubscription: async () => null,
        subscribe: async () => ({ toJSON: () => json }),
      }),
    { endpoint: `${process.env.PUSH_URL}phone`, keys },
  );
}

/**
 * The push that the stand-in has received with these words in it, decrypted by an independent library.
 * @param {string} words
 */
function pushed(words) {
  const inbox = process.env.PUSH_INBOX ?? "";
  const keys = { version: "aes128gcm", privateKey: subscription.key, authSecret: subscription.auth };
  return eventually(() =>
    readdirSync(inbox)
      .filter((name) => name.startsWith("phone"))
      .map((name) => String(ece.decrypt(readFileSync(join(inbox, name)), keys)))
      .find((plaintext) => plaintext.includes(words)),
  );
}

/** @param {string} data */
async function deliver(data) {
  const devtools = await phone.context().newCDPSession(phone);
  const updated = new Promise((resolve) => devtools.once("ServiceWorker.workerRegistrationUpdated", resolve));
  await devtools.send("ServiceWorker.enable");
  const [{ registrationId, scopeURL }] = (await updated).registrations;
  await devtools.send("ServiceWorker.deliverPushMessage", { origin: scopeURL, registrationId, data });
}

/** @param {string} words */
function notification(words) {
  return eventually(async () => {
    const shown = await phone.evaluate(async () => {
      const all = await (await navigator.serviceWorker.ready).getNotifications();
      return all.map(({ title, body, data }) => ({ title, body, data }));
    });
    return shown.find(({ body }) => body.includes(words));
  });
}

/** @returns {Promise<string>} */
function stored() {
  return phone.evaluate(
    'import("/platform/storage.js").then(({ storage }) => storage.list("")).then(JSON.stringify)',
  );
}
