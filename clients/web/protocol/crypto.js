// Hashing and encryption on WebCrypto. Every use takes a label, so that no output serves two purposes.

import { concat, fromBase64, random, utf8 } from "./bytes.js";

/** @import { Bytes } from "./bytes.js" */

const { subtle } = crypto;

/**
 * SHA-256 of the label and the parts, each preceded by its length as four big-endian bytes.
 * @param {string} label
 * @param {Bytes[]} parts
 */
export async function digest(label, ...parts) {
  const framed = [utf8(label), ...parts].flatMap((part) => [
    [24, 16, 8, 0].map((shift) => (part.length >>> shift) & 0xff),
    part,
  ]);
  return new Uint8Array(await subtle.digest("SHA-256", concat(...framed)));
}

/**
 * HKDF-SHA-256.
 * @param {Bytes} secret
 * @param {Bytes} info
 */
export async function hkdf(secret, info, salt = new Uint8Array(), length = 32) {
  const key = await subtle.importKey("raw", secret, "HKDF", false, ["deriveBits"]);
  return new Uint8Array(
    await subtle.deriveBits({ name: "HKDF", hash: "SHA-256", salt, info }, key, length * 8),
  );
}

/**
 * AES-GCM with the label as associated data: a random nonce, the ciphertext, then the tag.
 * @param {Bytes} key
 * @param {string} label
 * @param {Bytes} plaintext
 */
export async function seal(key, label, plaintext) {
  const nonce = random(NONCE_BYTES);
  return concat(nonce, await gcm("encrypt", key, nonce, plaintext, label));
}

/**
 * @param {Bytes} key
 * @param {string} label
 * @param {Bytes} sealed
 */
export function open(key, label, sealed) {
  return gcm("decrypt", key, sealed.subarray(0, NONCE_BYTES), sealed.subarray(NONCE_BYTES), label);
}

/**
 * @param {"encrypt" | "decrypt"} operation
 * @param {Bytes} key
 * @param {Bytes} iv
 * @param {Bytes} data
 */
export async function gcm(operation, key, iv, data, label = "") {
  const cipher = await subtle.importKey("raw", key, "AES-GCM", false, [operation]);
  const algorithm = { name: "AES-GCM", iv, additionalData: utf8(label) };
  return new Uint8Array(await subtle[operation](algorithm, cipher, data));
}

/** A P-256 key pair, as a JWK: Safari cannot always store a `CryptoKey`. */
export async function newExchangeKey() {
  const { privateKey } = await subtle.generateKey(P256, true, ["deriveBits"]);
  return subtle.exportKey("jwk", privateKey);
}

/**
 * The uncompressed public point of a P-256 key.
 * @param {JsonWebKey} key
 */
export const publicPoint = ({ x = "", y = "" }) => concat([4], fromBase64(x), fromBase64(y));

/**
 * ECDH between our key pair and their public point.
 * @param {JsonWebKey} ours
 * @param {Bytes} theirs
 */
export async function agree(ours, theirs) {
  const privateKey = await subtle.importKey("jwk", ours, P256, false, ["deriveBits"]);
  const publicKey = await subtle.importKey("raw", theirs, P256, false, []);
  return new Uint8Array(await subtle.deriveBits({ name: "ECDH", public: publicKey }, privateKey, 256));
}

/** @param {Bytes} point */
export const isOnCurve = (point) =>
  subtle.importKey("raw", point, P256, false, []).then(
    () => true,
    () => false,
  );

export const POINT_BYTES = 65;
const NONCE_BYTES = 12;
const P256 = { name: "ECDH", namedCurve: "P-256" };
