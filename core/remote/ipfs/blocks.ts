import { createHash } from "node:crypto";
import type { CID } from "multiformats/cid";
import { RunError } from "../../base/failure.ts";
import { MiB } from "../../base/units.ts";
import { type Http, readBytes } from "../http.ts";
import { refusalFor } from "../refusals.ts";
import { follow } from "../web.ts";

/** The largest block that IPFS nodes exchange. */
export const BLOCK_BYTES_MAX = 2 * MiB;

const IDENTITY_HASH = 0;
const HASHES = new Map([
  [0x12, "sha256"],
  [0x13, "sha512"],
  [0x14, "sha3-512"],
  [0x15, "sha3-384"],
  [0x16, "sha3-256"],
  [0x17, "sha3-224"],
]);

/** A CID may hold a truncated digest. Kubo accepts none shorter than this. */
const DIGEST_BYTES_MIN = 20;

/** An untrusted source of blocks. */
export interface BlockSource {
  block(cid: CID, signal: AbortSignal): Promise<Uint8Array>;
}

export function missingCid(cid: CID | string, where: string): RunError {
  const hint = "Check the CID, and that a node which has it is online.";
  return new RunError("NotFound", `The CID ${cid} was not found ${where}`, hint);
}

/** Fetches a block, and checks that it hashes to its CID. */
export async function verifiedBlock(
  source: BlockSource,
  cid: CID,
  signal: AbortSignal,
): Promise<Uint8Array> {
  const { code, digest } = cid.multihash;
  if (code === IDENTITY_HASH) return digest;
  const algorithm = HASHES.get(code);
  if (!algorithm || digest.length < DIGEST_BYTES_MIN) {
    const hint = "Add the data again with --hash sha2-256.";
    throw new RunError("InvalidInput", `The CID ${cid} has a hash that can't be checked`, hint);
  }
  const block = await source.block(cid, signal);
  const actual = createHash(algorithm).update(block).digest();
  if (actual.subarray(0, digest.length).equals(digest)) return block;
  throw new RunError(
    "ChecksumMismatch",
    `The data that came for the CID ${cid} does not hash to it`,
    "The gateway is faulty, or does not serve raw blocks. Use another.",
  );
}

/** A trustless gateway, asked for raw blocks. */
export function gatewayAt(own: Http, elsewhere: Http, address: string): BlockSource {
  const base = new URL(address);
  // Kubo redirects `localhost` to a subdomain of it, which few systems can resolve.
  if (base.protocol === "http:" && base.hostname === "localhost") base.hostname = "127.0.0.1";
  const { origin } = base;
  const prefix = origin + base.pathname.replace(/(\/ipfs)?\/?$/, "");
  const http: Pick<Http, "send"> = {
    send: (request) => (request.url.origin === origin ? own : elsewhere).send(request),
  };
  return {
    async block(cid, signal) {
      const url = new URL(`${prefix}/ipfs/${cid}?format=raw`);
      const headers = { accept: "application/vnd.ipld.raw" };
      const reply = await follow(http, { method: "GET", url, headers, signal });
      if (reply.status === 200) return readBytes(reply, BLOCK_BYTES_MAX);
      reply.discard();
      if (reply.status === 404) throw missingCid(cid, `at the gateway ${url.host}`);
      throw refusalFor(reply, `the CID ${cid} at ${url.host}`);
    },
  };
}
