// A phone with no screen, made of the web app's own modules. It reads `{method, params}` a line at a time
// and answers `{result}` or `{error}`. `belfry_tests::phone` drives it.

import { createInterface } from "node:readline";
import { WebSocket } from "ws";
import {
  fromBase64,
  fromHex,
  fromJson,
  random,
  toBase64,
  toHex,
  utf8,
} from "../../clients/web/protocol/bytes.js";
import { digest, newExchangeKey, publicPoint } from "../../clients/web/protocol/crypto.js";
import { sealTo } from "../../clients/web/protocol/hpke.js";
import { pair, readInvitation } from "../../clients/web/protocol/pairing.js";
import { openEnvelope, verifyAlert } from "../../clients/web/protocol/push.js";
import { Viewer } from "../../clients/web/protocol/viewer.js";

/** @type {Map<string, unknown>} */
const stored = new Map();
/** @type {import("../../clients/web/protocol/viewer.js").Storage} */
const storage = {
  get: async (key) => stored.get(key),
  set: async (key, value) => stored.set(key, value),
  delete: async (key) => stored.delete(key),
  list: async (prefix) => [...stored].filter(([key]) => key.startsWith(prefix)).map(([, value]) => value),
  clear: async () => stored.clear(),
};
const pushKey = await newExchangeKey();
const authSecret = random(16);
/** @type {Viewer} */
let viewer;

/** @type {Record<string, (params: any) => Promise<unknown>>} */
const methods = {
  async pair({ link, name, role }) {
    await pair(await readInvitation(link), { role, name, platform: "ios" }, dial, storage);
    await methods.open({});
    await viewer.until(() => viewer.state === "online");
    return viewer.membership.identity.id;
  },
  async open() {
    viewer = /** @type {Viewer} */ (await Viewer.load(storage, dial));
    viewer.run();
  },
  close: async () => viewer.stop(),
  pushKeys: async () => ({ publicKey: toBase64(publicPoint(pushKey)), authSecret: toBase64(authSecret) }),
  async decrypt({ envelope }) {
    const { notification } = fromJson(await openEnvelope(pushKey, authSecret, fromBase64(envelope)));
    return verifyAlert(notification, viewer.membership);
  },
  seal: async ({ exchangeKey, label, value }) =>
    toBase64(await sealTo(fromHex(exchangeKey), label, utf8(value))),
  async send({ method, params }) {
    const id = await viewer.send(method, params);
    await viewer.until(() => viewer.commands.get(id)?.state !== "unsent");
    return id;
  },
  result: ({ id }) =>
    viewer.until(() => viewer.commands.get(id)?.state === "done" && viewer.commands.get(id)),
  view: ({ name, otherThan }) =>
    viewer.until(() => {
      const view = viewer.views.get(name);
      return view && JSON.stringify(view) !== otherThan && JSON.stringify(view);
    }),
};

/** @type {import("../../clients/web/protocol/connection.js").Dial} */
function dial(url, pin) {
  const socket = new WebSocket(url, { rejectUnauthorized: pin === null });
  socket.on("upgrade", async (response) => {
    const { raw } = /** @type {import("node:tls").TLSSocket} */ (response.socket).getPeerCertificate();
    const hash = await digest("belfry certificate", new Uint8Array(raw));
    if (pin !== null && !toHex(hash).startsWith(pin)) socket.terminate();
  });
  return /** @type {any} */ (socket);
}

createInterface({ input: process.stdin })
  .on("close", () => process.exit())
  .on("line", async (line) => {
    const { method, params } = JSON.parse(line);
    const answer = await methods[method](params).then(
      (result = null) => ({ result }),
      (error) => ({ error: error.message }),
    );
    console.log(JSON.stringify(answer));
  });
