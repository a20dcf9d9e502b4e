// Keys and certificates for simulated nodes. The authority takes several milliseconds for a certificate,
// which is minutes for a large fleet, so each is a copy of one of its own with another name and key.
import { createPrivateKey, sign, X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { keyIdOf, newKeyPair } from "../../dist/core/protocol/keys.js";
import { KEYS_FILE } from "../../dist/orchestrator/access/authority.js";

const [SEQUENCE, BIT_STRING] = [0x30, 0x03];
/** A tag and a length of two bytes. */
const HEADER_BYTES = 4;

const spkiOf = (publicKey) => publicKey.export({ type: "spki", format: "der" });

/** Returns a function that makes a node's key and certificate. */
export async function identityMaker(authority, directory) {
  const caKey = createPrivateKey(JSON.parse(readFileSync(join(directory, KEYS_FILE))).ca.key);
  const model = newKeyPair().publicKey;
  const { raw } = new X509Certificate(await authority.certify(model));
  // A certificate is a sequence of the signed fields, the algorithm and the signature.
  const fieldsEnd = 2 * HEADER_BYTES + raw.readUInt16BE(HEADER_BYTES + 2);
  const fields = raw.subarray(HEADER_BYTES, fieldsEnd);
  const algorithm = raw.subarray(fieldsEnd, fieldsEnd + 2 + raw[fieldsEnd + 1]);
  const [nameAt, keyAt] = [fields.indexOf(keyIdOf(model)), fields.indexOf(spkiOf(model))];

  return () => {
    const { publicKey, key } = newKeyPair();
    const keyId = keyIdOf(publicKey);
    fields.write(keyId, nameAt);
    spkiOf(publicKey).copy(fields, keyAt);
    const signature = sign("sha256", fields, caKey);
    const signatureHeader = Buffer.of(BIT_STRING, signature.length + 1, 0);
    const body = Buffer.concat([fields, algorithm, signatureHeader, signature]);
    const der = Buffer.concat([Buffer.of(SEQUENCE, 0x82, body.length >> 8, body.length), body]);
    const lines = der.toString("base64").replace(/.{1,64}/g, "$&\n");
    return { keyId, key, cert: `-----BEGIN CERTIFICATE-----\n${lines}-----END CERTIFICATE-----\n` };
  };
}
