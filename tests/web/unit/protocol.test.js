// The phone's side of the protocol, against what the Rust side produced.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { fromBase64, fromJson, toBase64, utf8 } from "../../../clients/web/protocol/bytes.js";
import { publicPoint } from "../../../clients/web/protocol/crypto.js";
import { openWith, sealTo } from "../../../clients/web/protocol/hpke.js";
import { Membership } from "../../../clients/web/protocol/membership.js";
import { mailbox, openWelcome, readCode, readInvitation } from "../../../clients/web/protocol/pairing.js";
import { openEnvelope, verifyAlert } from "../../../clients/web/protocol/push.js";
import { Roster, Untrusted } from "../../../clients/web/protocol/roster.js";

/** @param {string} name */
const vectors = (name) =>
  JSON.parse(readFileSync(new URL(`../../vectors/${name}.json`, import.meta.url), "utf8"));
const { phone, pairing, nonce, hello, forks, sealed, toPhoneAlone, moved } = vectors("viewer");
const atPairing = hello.roster.slice(0, pairing.rosterLength);
const membership = await Membership.unlock(phone, await Roster.verify(hello.roster));

/** @param {Uint8Array} bytes */
const text = (bytes) => new TextDecoder().decode(bytes);
/** @param {string} base64 */
const flipped = (base64) =>
  toBase64(fromBase64(base64).map((byte, index) => (index === 20 ? byte ^ 1 : byte)));

test("a link and a typed code name the same mailbox", async () => {
  const { relay, code } = await readInvitation(` ${pairing.link}\n`);
  assert.deepEqual(relay, pairing.placement.relay);
  assert.equal(await mailbox(code), pairing.mailbox);
  const sloppy = pairing.code.toLowerCase().replaceAll("-", " ").replaceAll("0", "o").replaceAll("1", "l");
  assert.equal((await readInvitation(sloppy, "relay.example")).code, code);
});

test("a short code, a mistyped code and another link each get their own message", async () => {
  await assert.rejects(readCode(pairing.code.slice(1)), /23 characters/);
  await assert.rejects(readCode(pairing.code.replace(/^./, pairing.code[0] === "A" ? "B" : "A")), /mistyped/);
  await assert.rejects(readInvitation(pairing.link.slice(0, -1)), /cut short/);
  await assert.rejects(readInvitation("https://relay.example/signup#00"), /not a pairing link/);
});

test("a welcome vouches for one roster", async () => {
  const code = await readCode(pairing.code);
  assert.deepEqual(await openWelcome(code, pairing.welcome, membership.roster), pairing.placement);
  await assert.rejects(openWelcome(code, flipped(pairing.welcome), membership.roster), /did not come from/);
  await assert.rejects(openWelcome(code, pairing.welcome, await Roster.verify(atPairing.slice(0, -1))));
});

test("the hello is the one that Rust would send", async () => {
  assert.deepEqual(await membership.hello(nonce, hello.relayName, hello.moves), hello);
});

test("an altered, shortened or reordered roster is refused", async () => {
  const [first, second, third] = hello.roster;
  await assert.rejects(Roster.verify([first, { ...second, signature: first.signature }]), /Unauthorized/);
  await assert.rejects(Roster.verify([first, third]), /OutOfOrder/);
  await assert.rejects(Roster.verify([second]), /OutOfOrder/);
  await assert.rejects(Roster.verify([]), /Malformed/);
});

test("a relay cannot undo a removal by going back or by forking", async () => {
  const older = await membership.follow(atPairing);
  assert.equal(await older.seal("command", utf8("the laptop holds this key")), undefined);
  await assert.rejects(membership.follow([...atPairing, forks.byRemovedLaptop]), /SignedByRemovedDevice/);

  const forked = await membership.follow([...atPairing, forks.byDesk]);
  assert.equal(forked.roster.length, atPairing.length + 1);
  await assert.rejects(forked.open("view", sealed.viewByRemovedLaptop), /Unauthorized/);
  assert.equal(await forked.seal("command", utf8("the laptop holds this key")), undefined);
});

test("each roster is taken or refused as Rust takes or refuses it", async () => {
  const { records, held, cases } = vectors("rosters");
  /** @param {string[]} names */
  const chain = (names) => names.map((name) => records[name]);
  const ours = await Membership.unlock(phone, await Roster.verify(chain(held)));
  const verdicts = [];
  for (const { what, offered } of cases) {
    const verdict = await ours.follow(chain(offered)).then(
      ({ roster }) => ({ length: roster.length, members: roster.members.map(({ id }) => id) }),
      (error) => (error instanceof Untrusted ? error.message : String(error)),
    );
    verdicts.push({ what, offered, verdict });
  }
  assert.deepEqual(verdicts, cases);
});

test("views and results open under every epoch's key", async () => {
  assert.equal(text(await membership.open("view", sealed.viewBeforePairing)), "before pairing");
  assert.equal(text(await membership.open("view", sealed.view)), "a view ✓");
  assert.equal(text(await membership.open("result", sealed.result)), "a result");
});

test("nothing opens for another purpose, altered, or from the wrong author", async () => {
  await assert.rejects(membership.open("result", sealed.view), /Forged/);
  await assert.rejects(
    membership.open("view", { ...sealed.view, body: flipped(sealed.view.body) }),
    /Forged/,
  );
  await assert.rejects(membership.open("view", sealed.viewByPhone), /Unauthorized/);
  await assert.rejects(membership.open("view", sealed.viewByRemovedLaptop), /Unauthorized/);
});

test("a command is sealed as Rust seals one", async () => {
  const ours = await membership.seal("command", utf8("a command"));
  assert.ok(ours);
  assert.deepEqual([ours.seat, ours.rosterLength], [sealed.command.seat, sealed.command.rosterLength]);
  assert.deepEqual(await membership.open("command", ours), await membership.open("command", sealed.command));
});

test("HPKE opens what Rust sealed, and what it sealed itself", async () => {
  assert.equal(text(await openWith(phone.exchange, "belfry example", fromBase64(toPhoneAlone))), "a secret");
  const ours = await sealTo(publicPoint(phone.exchange), "one label", utf8("another"));
  assert.equal(text(await openWith(phone.exchange, "one label", ours)), "another");
  await assert.rejects(openWith(phone.exchange, "another label", ours));
});

test("a notice of a move needs a machine's signature", async () => {
  assert.deepEqual(await membership.openPlacement(moved), pairing.placement);
  await assert.rejects(membership.openPlacement({ ...moved, signature: hello.proof }), /Forged/);
});

test("the example in RFC 8291 decrypts", async () => {
  const example = vectors("push").rfc8291;
  assert.equal(text(await decrypt(example)), example.plaintext);
});

test("an alert is accepted only as signed, from a machine, and for this phone", async () => {
  const example = vectors("push").alert;
  const { notification } = fromJson(await decrypt(example));
  const roster = new Roster();
  const machine = { role: /** @type {const} */ ("machine"), signingKey: example.signingKey, exchangeKey: "" };
  roster.seats.push({ id: example.author, member: machine, since: 1 });
  const ours = new Membership({ ...phone, id: example.phone }, roster, []);

  assert.equal((await verifyAlert(notification, ours)).workId, "deploy");
  await assert.rejects(verifyAlert({ ...notification, body: "Delete it?" }, ours), /Forged/);
  await assert.rejects(verifyAlert(notification, new Membership(phone, roster, [])), /Forged/);
  await assert.rejects(verifyAlert(notification, membership), /Unauthorized/);
});

/** @param {Record<string, string>} example */
function decrypt({ publicKey, privateKey, authSecret, envelope }) {
  const point = fromBase64(publicKey);
  const [x, y] = [point.slice(1, 33), point.slice(33)].map(toBase64);
  return openEnvelope(
    { kty: "EC", crv: "P-256", d: privateKey, x, y },
    fromBase64(authSecret),
    fromBase64(envelope),
  );
}
