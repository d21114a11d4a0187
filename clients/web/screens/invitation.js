// A pairing code, as a QR code and as text, for as long as it lasts.

import { Component, define, h } from "../app/dom.js";
import { prose } from "../app/widgets.js";

/** @import { Actions } from "../actions.js" */
/** @import { App } from "../app/app.js" */
/** @typedef {{ app: App, kind: string, close: () => void }} Props */

/** @extends {Component<Props>} */
class InvitationElement extends Component {
  /** @type {(Actions["pairing.invite"]["result"] & { qr: Actions["ui.qr"]["result"] }) | undefined} */
  invitation;
  isForNativeApp = false;
  /** @type {ReturnType<typeof setInterval> | undefined} */
  #countdown;

  connectedCallback() {
    this.#countdown = setInterval(() => this.draw(), 1000);
    // The page is still being drawn.
    queueMicrotask(() => this.#invite());
  }

  disconnectedCallback() {
    clearInterval(this.#countdown);
  }

  view() {
    const { kind, close } = this.props;
    return h(
      "div.card.padded.invitation",
      h("h2", `Pair a ${kind}`),
      this.#content(),
      h("button.text", { onclick: close }, "Close"),
    );
  }

  #content() {
    const { app, kind } = this.props;
    if (!this.invitation) return h("p.faint", "Asking the relay for a code…");
    const { link, code, expiresAt, qr } = this.invitation;
    const isSelfSigned = new URL(link).hash.includes(".");
    if (isSelfSigned && kind === "phone" && !this.isForNativeApp) return this.#needsTrust();
    const seconds = Math.ceil((Date.parse(expiresAt) - Date.now()) / 1000);
    if (seconds <= 0) {
      return [
        h("p", "The code has expired."),
        h("button.primary", { onclick: () => this.#invite() }, "Make a new code"),
      ];
    }
    const text = kind === "machine" ? `belfry join '${link}'` : link;
    return [
      kind === "phone" &&
        h(
          "svg.qr",
          { viewBox: `0 0 ${qr.size} ${qr.size}`, role: "img", "aria-label": "QR code of the link" },
          h("path", { d: qr.path }),
        ),
      h("p", INSTRUCTIONS[kind]),
      isSelfSigned && kind === "browser" && h("p.urgent.small", BROWSER_WILL_WARN),
      h("pre", text),
      kind !== "machine" && h("code.pairing-code", code),
      h(
        "p.faint.small",
        { role: "timer" },
        `Works once, for the next ${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`,
      ),
      h("button", { onclick: () => app.copy(text) }, "Copy"),
    ];
  }

  #needsTrust() {
    const onclick = () => {
      this.isForNativeApp = true;
      this.draw();
    };
    return [
      h(
        "p",
        "The relay's certificate is self-signed, so an iPhone will not open the app from it. Any of these will do:",
      ),
      h(
        "ul.ways",
        WAYS.map((way) => h("li", h("p", prose(way)))),
      ),
      h("button", { onclick }, "Show a code for the native iOS app"),
    ];
  }

  async #invite() {
    const { app, kind, close } = this.props;
    const invitation = await app.call("pairing.invite", { kind });
    const qr = invitation && (await app.call("ui.qr", { text: invitation.link }));
    if (!invitation || !qr) return close();
    this.invitation = { ...invitation, qr };
    this.draw();
    const known = new Set(app.devices?.map(({ id }) => id));
    // A device that was added and has not connected may need the code again.
    const hasArrived = () => app.devices?.some(({ id, lastSeenAt }) => !known.has(id) && lastSeenAt);
    await app.source.until(() => !this.isConnected || hasArrived());
    if (this.isConnected) close();
  }
}

export const Invitation = define("belfry-invitation", InvitationElement);

/** @type {Record<string, string>} */
const INSTRUCTIONS = {
  phone: "Scan this with the phone's camera.",
  machine: "Run this on the other machine.",
  browser: "Open this link in the other browser.",
};
const BROWSER_WILL_WARN =
  "The relay's certificate is self-signed, so the browser will warn of it. Go on only on a network that you trust.";
const WAYS = [
  "Put a tunnel or proxy in front, such as Tailscale Serve, and run `belfry up --public-url https://NAME`.",
  "On a server with a public name, run `belfry up --domain NAME`.",
  "Move to a relay that has one, with `belfry relay use LINK`.",
  "Only to be rung, install Bark or ntfy on the phone and run `belfry push add bark URL` or `belfry push add ntfy URL`.",
];
