// What one phone or browser can trust, open and sign, given a verified roster.

import { fromBase64, fromHex, fromJson, toBase64, utf8 } from "./bytes.js";
import { digest, open, seal } from "./crypto.js";
import { openWith } from "./hpke.js";
import { deviceId, sign, signed } from "./identity.js";
import { Roster, Untrusted } from "./roster.js";

/** @import { Bytes } from "./bytes.js" */
/** @import { Identity } from "./identity.js" */
/** @import { Signed } from "./roster.js" */
/** @typedef {"view" | "command" | "result"} Purpose */
/** @typedef {{ rosterLength: number, seat: number, body: string, signature: string }} Sealed */
/** @typedef {{ hosts: string[], pin: string | null }} RelayAddress */
/** @typedef {{ relay: RelayAddress, moves: number }} Placement */

export class Membership {
  /** @type {{ since: number, key?: Bytes }[]} */
  #epochs = [];

  /**
   * @param {Identity} identity
   * @param {Roster} roster
   * @param {Iterable<string>} removedBefore Removals seen on any branch, which a restored relay may lack.
   */
  constructor(identity, roster, removedBefore) {
    this.identity = identity;
    this.roster = roster;
    this.removed = new Set([...removedBefore, ...roster.removed]);
  }

  /**
   * Opens every view key that the roster holds for this device.
   * @param {Identity} identity
   * @param {Roster} roster
   * @param {Iterable<string>} removedBefore
   */
  static async unlock(identity, roster, removedBefore = []) {
    const membership = new Membership(identity, roster, removedBefore);
    const epochs = membership.#epochs;
    /** @param {string} sealed */
    const unseal = (sealed) =>
      openWith(identity.exchange, "belfry account keys", fromBase64(sealed)).catch(() => undefined);
    for (const [index, { change }] of roster.links.entries()) {
      if (change.type === "rotate") {
        const ours = change.keys[identity.id];
        epochs.push({ since: index + 1, key: ours ? await unseal(ours) : undefined });
      } else if (change.type === "add" && (await deviceId(change.member.signingKey)) === identity.id) {
        const keys = await unseal(change.keys);
        for (const [at, epoch] of epochs.entries()) epoch.key = keys?.slice(at * 32, (at + 1) * 32);
      }
    }
    return membership;
  }

  get isRemoved() {
    return this.roster.removed.has(this.identity.id);
  }

  /**
   * The membership under a roster that the relay sent. It may have gone back or forked, as after a restore,
   * but there a device known to be removed may have signed only its own leaving.
   * @param {Signed[]} records
   */
  async follow(records) {
    const roster = await Roster.verify(records);
    const common = this.roster.commonLength(roster);
    if (common === 0) throw new Untrusted("OtherAccount");
    if (common === roster.length && common === this.roster.length) return this;
    for (const { author, change } of roster.links.slice(common)) {
      const isLeaving = change.type === "remove" && change.device === author;
      if (this.removed.has(author) && !isLeaving) throw new Untrusted("SignedByRemovedDevice");
    }
    return Membership.unlock(this.identity, roster, this.removed);
  }

  /**
   * `undefined` while a removed device could read it: a machine is about to rotate the key.
   * @param {Purpose} purpose
   * @param {Bytes} plaintext
   * @returns {Promise<Sealed | undefined>}
   */
  async seal(purpose, plaintext) {
    const { roster, identity } = this;
    const key = this.#key(roster.length);
    const exposed = roster.needsRotation || roster.members.some(({ id }) => this.removed.has(id));
    if (!key || exposed || !roster.member(identity.id)) return undefined;
    const body = await seal(key, `belfry ${purpose}`, plaintext);
    return {
      rosterLength: roster.length,
      seat: roster.seats.findIndex(({ id }) => id === identity.id),
      body: toBase64(body),
      signature: await sign(identity, await this.#message(purpose, roster.length, body)),
    };
  }

  /**
   * @param {Purpose} purpose
   * @param {Sealed} sealed
   */
  async open(purpose, { rosterLength, seat: index, body, signature }) {
    const seat = this.roster.seats[index];
    const authorized =
      seat &&
      !this.removed.has(seat.id) &&
      (seat.member.role === "machine") !== (purpose === "command") &&
      seat.since <= rosterLength &&
      rosterLength <= this.roster.length;
    if (!authorized) throw new Untrusted("Unauthorized");
    const bytes = fromBase64(body);
    if (!(await signed(seat.member, await this.#message(purpose, rosterLength, bytes), signature))) {
      throw new Untrusted("Forged");
    }
    const key = this.#key(rosterLength);
    if (!key) throw new Untrusted("Unreadable");
    return open(key, `belfry ${purpose}`, bytes);
  }

  /**
   * Throws unless a present machine of the account signed `message`.
   * @param {string} author
   * @param {Bytes} message
   * @param {string} signature
   */
  async checkMachine(author, message, signature) {
    const machine = this.roster.member(author);
    if (machine?.role !== "machine" || this.removed.has(author)) throw new Untrusted("Unauthorized");
    if (!(await signed(machine, message, signature))) throw new Untrusted("Forged");
  }

  /**
   * Where the notice says that the account has moved.
   * @param {Signed} notice
   * @returns {Promise<Placement>}
   */
  async openPlacement({ body, signature }) {
    const bytes = fromBase64(body);
    const { author, placement } = fromJson(bytes);
    const message = await digest("belfry placement", fromHex(this.roster.account), bytes);
    await this.checkMachine(author, message, signature);
    return placement;
  }

  /**
   * The first frame of a connection.
   * @param {string} nonce
   * @param {string} relayName
   * @param {number} moves
   */
  async hello(nonce, relayName, moves) {
    const { account, records } = this.roster;
    const message = await digest("belfry hello", fromHex(nonce), fromHex(account), utf8(relayName));
    const proof = await sign(this.identity, message);
    const device = this.identity.id;
    return { account, device, relayName, proof, roster: records, signup: null, moves, cursor: null };
  }

  /** @param {number} rosterLength */
  #key(rosterLength) {
    return this.#epochs.findLast(({ since }) => since <= rosterLength)?.key;
  }

  /**
   * @param {Purpose} purpose
   * @param {number} rosterLength
   * @param {Bytes} body
   */
  #message(purpose, rosterLength, body) {
    return digest(`belfry ${purpose}`, fromHex(this.roster.headAt(rosterLength) ?? ""), body);
  }
}
