// Who belongs to an account: a signed hash chain, which also carries the keys sealed to each member.

import { fromBase64, fromHex, fromJson, toHex } from "./bytes.js";
import { digest, isOnCurve, POINT_BYTES } from "./crypto.js";
import { deviceId, signed } from "./identity.js";

/** @import { Bytes } from "./bytes.js" */
/** @import { Member } from "./identity.js" */
/** @typedef {{ body: string, signature: string }} Signed JSON and a signature over exactly those bytes. */
/**
 * @typedef {{ type: "create", member: Member, salt: string }
 *   | { type: "add", member: Member, keys: string }
 *   | { type: "remove", device: string }
 *   | { type: "rotate", keys: Record<string, string> }} Change
 */
/**
 * A device that was ever added, and the roster's length once it was.
 * @typedef {{ id: string, member: Member, since: number }} Seat
 */

/** Something that arrived is not what it claims to be. The message names the check, as Rust's errors do. */
export class Untrusted extends Error {}

export class Roster {
  /** @type {Signed[]} */
  records = [];
  /** @type {{ hash: string, author: string, change: Change }[]} */
  links = [];
  /** @type {Seat[]} */
  seats = [];
  /** @type {Set<string>} */
  removed = new Set();
  /** Whether there is no key yet, or a device that has left holds the newest. */
  needsRotation = true;

  /** @param {Signed[]} records */
  static async verify(records) {
    if (records.length === 0) throw new Untrusted("Malformed");
    const roster = new Roster();
    for (const record of records) await roster.#push(record);
    return roster;
  }

  get account() {
    return this.links[0].hash.slice(0, 32);
  }

  get length() {
    return this.links.length;
  }

  get members() {
    return this.seats.filter((seat) => !this.removed.has(seat.id));
  }

  /** @param {string} id */
  member(id) {
    return this.members.find((seat) => seat.id === id)?.member;
  }

  /**
   * The head as it was when the roster had `length` records.
   * @param {number} length
   * @returns {string | undefined}
   */
  headAt(length) {
    return this.links[length - 1]?.hash;
  }

  /** @param {Roster} other */
  commonLength(other) {
    return this.links.findLastIndex((link, index) => link.hash === other.links[index]?.hash) + 1;
  }

  /** @param {Signed} record */
  async #push(record) {
    const body = fromBase64(record.body);
    const { previous, author, change } = readRecord(body);
    const hash = await digest("belfry roster record", body);
    if (previous !== (this.headAt(this.length) ?? null) || (change.type === "create" && this.length > 0)) {
      throw new Untrusted("OutOfOrder");
    }
    const signer = change.type === "create" ? change.member : this.member(author);
    const authorized =
      signer?.role === "machine" &&
      (await deviceId(signer.signingKey)) === author &&
      (await signed(signer, hash, record.signature));
    if (!authorized) throw new Untrusted("Unauthorized");
    this.records.push(record);
    this.links.push({ hash: toHex(hash), author, change });
    await this.#apply(change);
  }

  /** @param {Change} change */
  async #apply(change) {
    switch (change.type) {
      case "create":
      case "add": {
        if (!(await isOnCurve(fromHex(change.member.exchangeKey)))) throw new Untrusted("Malformed");
        const id = await deviceId(change.member.signingKey);
        if (this.removed.has(id) || this.member(id)) throw new Untrusted("AlreadyKnown");
        this.seats.push({ id, member: change.member, since: this.length });
        break;
      }
      case "remove": {
        if (this.removed.has(change.device)) throw new Untrusted("AlreadyKnown");
        this.needsRotation = true;
        this.removed.add(change.device);
        break;
      }
      case "rotate": {
        const members = this.members.map(({ id }) => id);
        if (Object.keys(change.keys).sort().join() !== members.sort().join()) {
          throw new Untrusted("WrongRecipients");
        }
        this.needsRotation = false;
        break;
      }
    }
  }
}

/**
 * @param {Bytes} body
 * @returns {{ previous: string | null, author: string, change: Change }}
 */
function readRecord(body) {
  try {
    const { previous = null, author, change } = fromJson(body);
    if (isHex(author, ID_BYTES) && isChange(change)) return { previous, author, change };
  } catch (cause) {
    throw new Untrusted("Malformed", { cause });
  }
  throw new Untrusted("Malformed");
}

/** @param {Change} change */
function isChange(change) {
  switch (change.type) {
    case "create":
      return isMember(change.member) && isHex(change.salt, ID_BYTES);
    case "add":
      return isMember(change.member) && typeof change.keys === "string";
    case "remove":
      return isHex(change.device, ID_BYTES);
    case "rotate":
      return Object.entries(change.keys).every(([id, key]) => isHex(id, ID_BYTES) && typeof key === "string");
    default:
      return false;
  }
}

/** @param {Member} member */
const isMember = ({ role, signingKey, exchangeKey }) =>
  ["machine", "phone", "browser"].includes(role) && isHex(signingKey, 32) && isHex(exchangeKey, POINT_BYTES);

/** @type {(text: string, bytes: number) => boolean} */
const isHex = (text, bytes) => fromHex(text).length === bytes;

const ID_BYTES = 16;
