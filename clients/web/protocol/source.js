// Where the app gets its views and sends its commands: the relay, or the node on this machine.

import { token } from "./bytes.js";

/**
 * @typedef {object} View
 * @property {string} name
 * @property {string} madeAt By the machine's clock.
 * @property {number} receivedAt By this device's.
 * @property {any} value What one read action returned.
 * @property {number} [omitted] Items left off the end of a list that was too large.
 */
/**
 * @typedef {object} Command
 * @property {string} id
 * @property {number} number Rises with each command.
 * @property {string} method
 * @property {any} params
 * @property {"unsent" | "queued" | "done"} state
 * @property {number} [finishedAt]
 * @property {any} [result]
 * @property {{ code: number, message: string }} [error]
 */

/** Dispatches `change` whenever any of its public fields has. */
export class Source extends EventTarget {
  /** @type {"connecting" | "online" | "offline" | "removed"} */
  state = "connecting";
  /** Why it is offline or removed, for a person. */
  problem = "";
  deviceId = "";
  /** @type {Map<string, View>} */
  views = new Map();
  /** @type {Map<string, Command>} Oldest first. */
  commands = new Map();

  /**
   * Resolves with the first value that `read` gives.
   * @template T
   * @param {() => T | undefined | false} read
   * @returns {Promise<T>}
   */
  until(read) {
    return new Promise((resolve) => {
      const check = () => {
        const value = read();
        if (!value) return;
        this.removeEventListener("change", check);
        resolve(value);
      };
      this.addEventListener("change", check);
      check();
    });
  }

  changed() {
    this.dispatchEvent(new Event("change"));
  }

  /**
   * @protected
   * @param {string} method
   * @param {unknown} params
   */
  begin(method, params) {
    const last = [...this.commands.values()].at(-1)?.number ?? 0;
    /** @type {Command} */
    const command = { id: token(), number: Math.max(last + 1, Date.now()), method, params, state: "unsent" };
    this.commands.set(command.id, command);
    return command;
  }

  /**
   * Records a command's result, and returns the ids of the old ones that this has pushed out.
   * @protected
   * @param {Command} command
   * @param {Pick<Command, "result" | "error">} outcome
   */
  finish(command, { result, error: fault }) {
    // The views show what it did, so a command that succeeded needs no result.
    const error = fault?.code === RESULT_WITHHELD ? undefined : fault;
    this.commands.set(
      command.id,
      Object.assign(command, { state: "done", finishedAt: Date.now(), result, error }),
    );
    const others = [...this.commands.values()].filter((other) => other.state === "done" && other !== command);
    const expired = others.slice(0, -RESULTS_KEPT).map(({ id }) => id);
    for (const id of expired) this.commands.delete(id);
    return expired;
  }
}

/** The error that says a command was carried out, and its result was too large to send or keep. */
const RESULT_WITHHELD = 5;
/** Enough to show how each recent answer fared. */
const RESULTS_KEPT = 50;
