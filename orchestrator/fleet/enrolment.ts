import { createPublicKey, type KeyObject, randomBytes } from "node:crypto";
import { DunlinError, invalid } from "../../core/model/errors.ts";
import type { Node } from "../../core/model/node.ts";
import { sha256 } from "../../core/platform/ids.ts";
import {
  type Endpoints,
  type EnrolReply,
  type EnrolRequest,
  formatJoinToken,
  keyIdOf,
} from "../../core/protocol/enrolment.ts";
import { keys } from "../state/layout.ts";
import type { Transaction } from "../state/transaction.ts";
import type { Writer } from "../state/writer.ts";
import type { Authority } from "./authority.ts";

const TOKEN_LIFETIME_MS = 24 * 3_600_000;

/** Stored under the hash of its secret. */
interface TokenRecord {
  expiresSteadyMs: number;
  usedByKeyId?: string;
}

/** Hands out single-use join tokens, and trades them for certificates. */
export class Enrolment {
  readonly #writer: Writer;
  readonly #authority: Authority;
  readonly #endpoints: () => Endpoints;

  constructor(writer: Writer, authority: Authority, endpoints: () => Endpoints) {
    this.#writer = writer;
    this.#authority = authority;
    this.#endpoints = endpoints;
  }

  async createToken(url: string = this.#endpoints().httpsUrl): Promise<string> {
    const secret = randomBytes(24).toString("base64url");
    await this.#writer.write((transaction) => {
      const token: TokenRecord = {
        expiresSteadyMs: transaction.now().steadyMs + TOKEN_LIFETIME_MS,
      };
      transaction.put(keys.joinToken(sha256(secret)), token);
    });
    return formatJoinToken({ url, caFingerprint: this.#authority.caFingerprint, secret });
  }

  /** Safe to repeat with the same key, since the reply may be lost on the way. */
  async enrol(request: EnrolRequest): Promise<EnrolReply> {
    const publicKey = readPublicKey(request.publicKey);
    const node = await this.#writer.write((transaction) =>
      admit(transaction, keyIdOf(publicKey), request),
    );
    const certificate = await this.#authority.certify(publicKey);
    return { name: node.id, certificate, brokerUrl: this.#endpoints().brokerUrl };
  }
}

async function admit(
  transaction: Transaction,
  keyId: string,
  { secret, name, info }: EnrolRequest,
): Promise<Node> {
  const tokenKey = keys.joinToken(sha256(secret));
  const token = await transaction.get<TokenRecord>(tokenKey);
  if (!token) throw refuseToken("is not one of this orchestrator's");
  if (token.usedByKeyId !== keyId) {
    if (token.usedByKeyId) throw refuseToken("has been used");
    if (token.expiresSteadyMs < transaction.now().steadyMs) throw refuseToken("has expired");
  }

  let node = transaction.state.nodeWithKey(keyId);
  if (!node) {
    if (transaction.state.node(name)) {
      throw new DunlinError(
        "ResourceInUse",
        `Another node is already named ${name}`,
        "Choose another --name. The token is still good.",
      );
    }
    node = { id: name, keyId, membership: "APPROVED", info, infoRevision: 1, reportsAcked: 0 };
    transaction.evaluate({ type: "node-enrolled", node });
  }
  transaction.put(tokenKey, { ...token, usedByKeyId: keyId } satisfies TokenRecord);
  return node;
}

function refuseToken(why: string): DunlinError {
  return new DunlinError(
    "Unauthorized",
    `The join token ${why}`,
    "Get a new one with `dunlin join-token`. Each admits one node, within a day.",
  );
}

function readPublicKey(pem: string): KeyObject {
  try {
    const key = createPublicKey(pem);
    if (/^(prime256v1|p-?256)$/i.test(key.asymmetricKeyDetails?.namedCurve ?? "")) return key;
  } catch {
    // Refused below, like a key of the wrong kind.
  }
  throw invalid("publicKey: is not a P-256 public key", "Send it as SPKI, in PEM.");
}
