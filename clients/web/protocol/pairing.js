// Joining an account with a single-use code. The relay sees only a hash of it.

import { fromBase64, fromJson, toBase64, toHex, toJson, utf8 } from "./bytes.js";
import { Connection } from "./connection.js";
import { digest, hkdf, open, seal } from "./crypto.js";
import { member, newIdentity } from "./identity.js";
import { Roster } from "./roster.js";

/** @import { Dial } from "./connection.js" */
/** @import { Identity, Role } from "./identity.js" */
/** @import { Placement, RelayAddress } from "./membership.js" */
/** @import { Signed } from "./roster.js" */
/** @import { Storage } from "./viewer.js" */
/** @typedef {{ relay: RelayAddress, code: string }} Invitation */
/**
 * All that a paired device keeps of its account.
 * @typedef {{ identity: Identity, roster: Signed[], removed: string[], placement: Placement }} Account
 */

/**
 * Reads a pairing link, or a bare code for the relay at `host`.
 * @param {string} typed
 * @param {string} [host]
 * @returns {Promise<Invitation>}
 */
export async function readInvitation(typed, host) {
  const text = typed.trim();
  if (host && !text.includes("/")) return { relay: { hosts: [host], pin: null }, code: await readCode(text) };
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol !== "https:" || url.pathname !== "/pair") {
    throw new Error("That is not a pairing link. One reads https://HOST/pair#CODE.");
  }
  const [code, pin = null] = url.hash.slice(1).toLowerCase().split(".");
  if (pin !== null && !/^[0-9a-f]{32}$/.test(pin)) throw new Error("The link is cut short. Copy all of it.");
  return { relay: { hosts: [url.host, ...url.searchParams.getAll("or")], pin }, code: await readCode(code) };
}

/**
 * Forgives letter case, dashes, spaces and the letters that look like 0 and 1.
 * @param {string} typed
 */
export async function readCode(typed) {
  const code = typed.toUpperCase().replace(/[-\s]/g, "").replaceAll("O", "0").replace(/[IL]/g, "1");
  if (code.length !== CODE_LENGTH) {
    throw new Error(`The code has ${code.length} characters instead of ${CODE_LENGTH}. Copy all of it.`);
  }
  const [first, second] = await digest("belfry pairing check", utf8(code.slice(0, -2)));
  if (!code.endsWith(SYMBOLS[first % 32] + SYMBOLS[second % 32])) {
    throw new Error("The code is mistyped. Compare it with the one on your machine.");
  }
  return code;
}

/**
 * Stores the account, for a viewer to connect with. After a lost connection it may be called again.
 * @param {Invitation} invitation
 * @param {{ role: Role, name: string, platform: string }} self
 * @param {Dial} dial
 * @param {Storage} storage
 */
export async function pair({ relay, code }, { role, name, platform }, dial, storage) {
  const box = await mailbox(code);
  const identity = await identityFor(box, storage);
  const introduction = toJson({ member: member(identity, role), name, platform });
  const sealed = await seal(await pairingKey(code), "belfry introduction", introduction);
  const { connection } = await Connection.open(relay, dial);
  try {
    connection.send({ knock: { mailbox: box, device: identity.id, introduction: toBase64(sealed) } });
    const { admitted } = await connection.next(ADMISSION_MS);
    if (!admitted) throw new Error(NOT_AUTHENTIC);
    const roster = await Roster.verify(admitted.roster);
    const placement = await openWelcome(code, admitted.welcome, roster);
    if (!roster.member(identity.id)) throw new Error(NOT_AUTHENTIC);
    // A typed code carries no pin, and the address that worked from here may not be the machine's own.
    const reached = { hosts: relay.hosts, pin: relay.pin ?? placement.relay.pin };
    /** @type {Account} */
    const account = {
      identity,
      roster: roster.records,
      removed: [],
      placement: { relay: reached, moves: placement.moves },
    };
    await storage.set("account", account);
    await storage.delete("joiner");
  } finally {
    connection.close();
  }
}

/**
 * A code belongs to the first identity that knocks with it, so that identity must outlast a reload.
 * @param {string} box
 * @param {Storage} storage
 * @returns {Promise<Identity>}
 */
async function identityFor(box, storage) {
  const earlier = await storage.get("joiner");
  if (earlier?.box === box) return earlier.identity;
  const identity = await newIdentity();
  await storage.set("joiner", { box, identity });
  return identity;
}

/** @param {string} code */
export async function mailbox(code) {
  return toHex((await digest("belfry pairing mailbox", utf8(code))).subarray(0, 16));
}

/**
 * Throws unless the welcome is authentic and vouches for `roster`.
 * @param {string} code
 * @param {string} welcome
 * @param {Roster} roster
 * @returns {Promise<Placement>}
 */
export async function openWelcome(code, welcome, roster) {
  const opening = open(await pairingKey(code), "belfry welcome", fromBase64(welcome));
  const { admitted, declined } = await opening.then(fromJson, () => ({}));
  if (declined) throw new Error(`The machine declined: ${declined.reason}`);
  if (!admitted || roster.headAt(admitted.rosterLength) !== admitted.rosterHead)
    throw new Error(NOT_AUTHENTIC);
  return admitted.placement;
}

/** @param {string} code */
const pairingKey = (code) => hkdf(utf8(code), utf8("belfry pairing key"));

const SYMBOLS = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const CODE_LENGTH = 24;
/** The relay gives up on an absent machine sooner, and says so. */
const ADMISSION_MS = 60_000;
const NOT_AUTHENTIC = "The answer did not come from the machine that showed the code. Nothing was paired.";
