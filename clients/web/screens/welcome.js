// Pairing. On an iPhone the code is redeemed inside the Home Screen app, whose storage Safari does not share.

import { Component, define, h } from "../app/dom.js";
import { icon, logo, prose, submit, VERBATIM } from "../app/widgets.js";
import { dial, mustInstall, self, spendLink, unspentLink } from "../platform/device.js";
import { native } from "../platform/native.js";
import { storage } from "../platform/storage.js";
import { pair, readInvitation } from "../protocol/pairing.js";

/** @typedef {{ onPaired: () => void }} Props */

/** @extends {Component<Props>} */
class WelcomeElement extends Component {
  link = unspentLink();
  isPairing = false;
  problem = "";

  view() {
    return h(
      "main.alone.welcome",
      logo(),
      h("h1", mustInstall ? "Add Belfry to your Home Screen" : "Pair with your machines"),
      mustInstall ? this.#installation() : this.#form(),
      h("p.faint.small", icon("lock"), " End-to-end encrypted"),
    );
  }

  #installation() {
    const code = location.hash
      .slice(1)
      .split(".")[0]
      .match(/.{1,4}/g)
      ?.join("-");
    return [
      h("p.faint", "Only then can it ring this phone."),
      h(
        "ol.steps.card.list.padded-items",
        h("li", h("span", "Tap ", h("strong", "Share "), icon("share"), ", or ⋯ and then Share.")),
        h("li", h("span", "Choose ", h("strong", "Add to Home Screen"), ".")),
        h("li", h("span", "Open ", h("strong", "Belfry"), " there and tap ", h("strong", "Pair"), ".")),
      ),
      this.link && [
        h("p.faint.small", "If the app asks for a code, this one lasts ten minutes from when it was shown:"),
        h("code.pairing-code", code),
        h("button", { onclick: () => navigator.clipboard.writeText(this.link) }, "Copy code"),
      ],
    ];
  }

  #form() {
    const code = {
      ...VERBATIM,
      name: "code",
      required: true,
      autocapitalize: "characters",
      placeholder: "XXXX-XXXX-XXXX-XXXX-XXXX-XXXX",
    };
    const scan = async () => {
      this.link = (await native?.call("scan")) ?? "";
      this.draw();
    };
    return h(
      "form.stack",
      { onsubmit: submit(({ code, name }) => this.#pair(this.link || code, name)) },
      h(
        "p.faint",
        this.link
          ? "See what your agents are doing, and answer them from here."
          : prose(
              `Run \`belfry pair ${self.role}${native ? " --native" : ""}\` on one of your machines, then scan or type its code.`,
            ),
      ),
      native && !this.link && h("button", { type: "button", onclick: scan }, "Scan the QR code"),
      !this.link && h("label", native ? "Or paste the link" : "Code or link", h("input.mono", code)),
      h(
        "label",
        "Name this device",
        h("input", { name: "name", required: true, maxlength: 64, value: self.name }),
      ),
      h("div", { role: "alert" }, this.problem && h("p.problem", prose(this.problem))),
      h("button.primary", { disabled: this.isPairing }, this.isPairing ? "Pairing…" : "Pair"),
    );
  }

  /**
   * @param {string} typed
   * @param {string} name
   */
  async #pair(typed, name) {
    Object.assign(this, { isPairing: true, problem: "" });
    this.draw();
    try {
      const invitation = await readInvitation(typed, native ? undefined : location.host);
      await pair(invitation, { ...self, name }, dial, storage);
      spendLink();
      navigator.storage?.persist?.();
      this.props.onPaired();
    } catch (error) {
      const { message, reason } = /** @type {import("../protocol/connection.js").Ended} */ (error);
      // Only a lost connection, at either end, leaves the same code worth another try.
      const mayRetry = ["unreachable", "unavailable", "inviterAbsent"].includes(reason);
      Object.assign(this, {
        isPairing: false,
        problem: message,
        link: mayRetry ? this.link : "",
      });
      this.draw();
    }
  }
}

export const Welcome = define("belfry-welcome", WelcomeElement);
