// One WebSocket to the relay, read as a sequence of JSON frames.

/** @import { Sealed } from "./membership.js" */
/** @import { Signed } from "./roster.js" */
/** @typedef {{ device: string, online: boolean, lastSeen: number }} Presence */
/** @typedef {{ version: number, nonce: string, time: number, webPushKey: string | null }} Challenge */
/**
 * Each frame has one of these keys.
 * @typedef {object} RelayFrame
 * @property {Challenge} [challenge]
 * @property {string | Record<string, any>} [refused]
 * @property {Signed[]} [roster]
 * @property {Presence[]} [presence]
 * @property {{ id: string, mail: { result?: Sealed } }} [mail]
 * @property {{ name: string, view: Sealed }} [view]
 * @property {string} [queued]
 * @property {{ welcome: string, roster: Signed[] }} [admitted]
 */
/** @typedef {(url: string, pin: string | null) => WebSocket} Dial */

/** The connection ended, or never began. `reason` is the relay's refusal, or `unreachable`. */
export class Ended extends Error {
  /**
   * @param {string} reason
   * @param {any} [detail]
   */
  constructor(reason, detail) {
    super(EXPLANATIONS[reason] ?? `The relay ended the connection (${reason}): ${detail}`);
    this.reason = reason;
    this.detail = detail;
  }
}

export class Connection {
  #socket;
  /** @type {string[]} */
  #inbox = [];
  #closed = false;
  #wake = () => {};
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #deadline;

  /** @param {WebSocket} socket */
  constructor(socket) {
    this.#socket = socket;
    socket.onclose = socket.onerror = () => this.close();
    socket.onmessage = ({ data }) => {
      this.#inbox.push(data);
      this.#wake();
    };
  }

  /**
   * Connects to the first of the relay's addresses that answers.
   * @param {import("./membership.js").RelayAddress} relay
   * @param {Dial} dial
   */
  static async open({ hosts, pin }, dial) {
    for (const host of hosts) {
      const connection = new Connection(dial(`wss://${host}/v1/viewer`, pin));
      const { challenge } = await connection.next(HANDSHAKE_MS).catch(() => ({ challenge: undefined }));
      if (challenge?.version === VERSION) return { connection, challenge, host };
      connection.close();
      if (challenge) throw new Ended("otherVersion");
    }
    throw new Ended("unreachable");
  }

  /**
   * The next frame. Throws {@link Ended} on a refusal, at the end, or after `patience` of silence.
   * @param {number} patience
   * @returns {Promise<RelayFrame>}
   */
  async next(patience) {
    if (this.#inbox.length === 0 && !this.#closed) {
      this.#deadline = setTimeout(() => this.close(), patience);
      await new Promise((resolve) => {
        this.#wake = () => resolve(undefined);
      });
      clearTimeout(this.#deadline);
    }
    const text = this.#inbox.shift();
    if (text === undefined) throw new Ended("unreachable");
    /** @type {RelayFrame} */
    const frame = JSON.parse(text);
    if (typeof frame.refused === "string") throw new Ended(frame.refused);
    if (frame.refused) throw new Ended(...Object.entries(frame.refused)[0]);
    return frame;
  }

  /** @param {object} frame */
  send(frame) {
    if (!this.#closed) this.#socket.send(JSON.stringify(frame));
  }

  close() {
    this.#closed = true;
    this.#socket.close();
    this.#wake();
  }
}

const VERSION = 2;
const HANDSHAKE_MS = 10_000;

/** @type {Record<string, string>} */
const EXPLANATIONS = {
  unreachable: "The relay cannot be reached. Check this device's network, and that the relay is running.",
  otherVersion: "The relay speaks another version of Belfry. Reload this app, or update the relay.",
  unknownAccount: "The relay does not know this account yet. It will once one of your machines connects.",
  notAMember: "The relay does not know this device yet. It will once one of your machines connects.",
  accountDeleted: "The account was deleted.",
  moved: "The account has moved to another relay.",
  unknownCode: "The relay knows no such code. Check it, or run `belfry pair` again.",
  usedCode: "This code has already been used. Run `belfry pair` again for a new one.",
  expiredCode: "This code has expired. Run `belfry pair` again for a new one.",
  inviterAbsent: "The machine that showed the code did not answer. Keep it online and pair again.",
};
