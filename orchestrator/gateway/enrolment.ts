import { createPublicKey, type KeyObject } from "node:crypto";
import { DunlinError, invalid } from "../../core/base/errors.ts";
import {
  describeOrigin,
  type Node,
  nameWithSuffix,
  type Origin,
  withLabels,
} from "../../core/model/node.ts";
import type {
  CheckInReply,
  CheckInRequest,
  EnrolReply,
  EnrolRequest,
  Greeting,
} from "../../core/protocol/enrolment.ts";
import { keyIdOf, type Proof, proves } from "../../core/protocol/keys.ts";
import { PROTOCOLS } from "../../core/protocol/versions.ts";
import type { Authority } from "../access/authority.ts";
import type { Orchestrator } from "../orchestrator.ts";
import { audit, isRevoked } from "../state/audit.ts";
import { keys } from "../state/layout.ts";
import type { StateView } from "../state/live-state.ts";
import type { Transaction } from "../state/transaction.ts";
import { type JoinTokens, requireUsable } from "./join-tokens.ts";

const CHECK_IN_INTERVAL_MS_MAX = 86_400_000;
/** The limit on pending nodes that came without a token. Any member could otherwise add nodes without end. */
const PENDING_WITHOUT_TOKEN_MAX = 1000;

type Applicant = Pick<EnrolRequest, "name" | "info"> & { keyId: string };

interface EnrolmentOptions extends Orchestrator {
  authority: Authority;
  joinTokens: JoinTokens;
  brokerUrl(): string;
}

/** Issues certificates to devices: the first for a join token, and later ones for a proof of their key. */
export class Enrolment {
  readonly #options: EnrolmentOptions;

  constructor(options: EnrolmentOptions) {
    this.#options = options;
  }

  /** Safe to repeat with the same key, since the reply may be lost on the way. */
  async enrol({ secret = "", origin, name, info, ...request }: EnrolRequest): Promise<EnrolReply> {
    const { writer, authority, brokerUrl } = this.#options;
    const publicKey = readPublicKey(request.publicKey);
    const applicant = { name, info, keyId: keyIdOf(publicKey) };
    const originKeyId = origin && (await this.#verifyProof(origin, applicant.keyId));
    const node = await writer.write(async (transaction) => {
      for (const keyId of [applicant.keyId, originKeyId])
        if (keyId && (await isRevoked(transaction, keyId)))
          throw new DunlinError(
            "Forbidden",
            "This device's key has been revoked",
            "Delete its data directory, and join with a new token.",
          );
      if (!originKeyId) return this.#admitWithToken(transaction, applicant, secret);
      const of = transaction.state.nodeWithKey(originKeyId)?.id ?? name;
      return admitWithoutToken(transaction, applicant, { type: "copy", of });
    });
    return {
      name: node.id,
      certificate: await authority.certify(publicKey),
      brokerUrl: brokerUrl(),
    };
  }

  /** Returns a device's membership, and renews its certificate. The certificate may have expired. */
  async checkIn({ proof, instance, name, info }: CheckInRequest): Promise<CheckInReply> {
    const { writer, authority, nodeQueries, brokerUrl } = this.#options;
    const keyId = await this.#verifyProof(proof, instance);
    const node =
      writer.state.nodeWithKey(keyId) ??
      (await writer.write((transaction) => readmit(transaction, { name, info, keyId })));
    if (!node) return { standing: "REVOKED" };
    if (((await nodeQueries.connectedInstance(node.id)) ?? instance) !== instance)
      return { standing: "COPY" };

    const renews = node.membership === "APPROVED" && authority.needsRenewal(proof.certificate);
    return {
      standing: node.membership,
      name: node.id,
      standsDown:
        node.membership === "REJECTED" ||
        (node.membership === "PENDING" && node.origin?.type === "forgotten"),
      brokerUrl: brokerUrl(),
      certificate: renews ? await authority.certify(readPublicKey(proof.publicKey)) : undefined,
      againInMs: Math.min(CHECK_IN_INTERVAL_MS_MAX, authority.lifetimeMs / 3),
    };
  }

  /** Refuses an agent that shares no protocol with this orchestrator, and records the reason on its node. */
  async refuseIncompatible({ proof, instance = "", protocols }: Greeting): Promise<CheckInReply> {
    const { writer, disconnections } = this.#options;
    const keyId = proof && (await this.#verifyProof(proof, instance));
    if (keyId && writer.state.nodeWithKey(keyId))
      await writer.write((transaction) =>
        disconnections.incompatible(transaction, keyId, protocols),
      );
    return { standing: "INCOMPATIBLE", protocols: PROTOCOLS };
  }

  /** Verifies a proof by a key that this fleet has certified at some time, and returns the key's ID. */
  async #verifyProof(proof: Proof, subject: string): Promise<string> {
    const { writer, authority } = this.#options;
    const keyId = keyIdOf(readPublicKey(proof.publicKey));
    const isOurs = async (): Promise<boolean> =>
      writer.state.nodeWithKey(keyId) !== undefined ||
      authority.hasCertified(proof.certificate, keyId);
    if (proves(proof, subject) && (await isOurs())) return keyId;
    throw new DunlinError(
      "Unauthorized",
      "This device's key is not one of this fleet's",
      "Delete its data directory, and join with a token.",
    );
  }

  async #admitWithToken(
    transaction: Transaction,
    applicant: Applicant,
    secret: string,
  ): Promise<Node> {
    const { joinTokens, nodeRegistry } = this.#options;
    const { state } = transaction;
    const token = await joinTokens.require(transaction, secret);
    const known = state.nodeWithKey(applicant.keyId);
    if (known?.origin?.type === "token" && known.origin.tokenId === token.id) return known;
    requireUsable(token);
    // The device still has its key, but has lost its certificate.
    if (known) {
      joinTokens.countUse(transaction, secret, token);
      return known;
    }

    const { replaces, usesMax, approves, labels } = token;
    const replaced = replaces === undefined ? undefined : state.node(replaces);
    const isTaken = replaces === undefined && state.node(applicant.name) !== undefined;
    // A multi-use token gets a suffix instead, since devices flashed from one image all ask for one name.
    if (isTaken && usesMax === 1) throw nameTaken(applicant.name);
    const origin: Origin = {
      type: "token",
      tokenId: token.id,
      wantedName: isTaken ? applicant.name : undefined,
    };
    const id = replaces ?? freeName(state, applicant);
    const node: Node = {
      ...newNode(id, applicant, origin, approves ? "APPROVED" : "PENDING"),
      ...(labels && {
        arrangement: { labels },
        ownLabels: applicant.info.labels,
        info: withLabels(applicant.info, labels),
      }),
    };

    joinTokens.countUse(transaction, secret, token);
    if (replaced) await nodeRegistry.handOver(transaction, replaced, node, token.createdBy);
    else transaction.evaluate({ type: "node-enrolled", node });
    const message = `Enrolled the node ${id}${approves ? "" : ", as pending"}`;
    await audit(transaction, `join token ${token.id}`, message);
    return node;
  }
}

/** Lists a device that has this fleet's certificate but no record. Returns undefined if it is revoked. */
async function readmit(transaction: Transaction, applicant: Applicant): Promise<Node | undefined> {
  if (await isRevoked(transaction, applicant.keyId)) return undefined;
  const key = keys.forgotten(applicant.keyId);
  const node = await admitWithoutToken(transaction, applicant, {
    type: (await transaction.get(key)) ? "forgotten" : "returned",
  });
  transaction.put(key, undefined);
  return node;
}

async function admitWithoutToken(
  transaction: Transaction,
  applicant: Applicant,
  origin: Origin,
): Promise<Node> {
  const { state } = transaction;
  const known = state.nodeWithKey(applicant.keyId);
  if (known) return known;
  const waiting = state
    .nodes()
    .filter((node) => node.membership === "PENDING" && node.origin?.type !== "token");
  if (waiting.length >= PENDING_WITHOUT_TOKEN_MAX) {
    throw new DunlinError(
      "ResourceExhausted",
      `${PENDING_WITHOUT_TOKEN_MAX} copied or returning nodes wait for approval already`,
      "Approve or revoke some of them.",
    );
  }
  const node = newNode(freeName(state, applicant), applicant, origin, "PENDING");
  transaction.evaluate({ type: "node-enrolled", node });
  const message = `Listed the node ${node.id} as pending: it ${describeOrigin(origin)}`;
  await audit(transaction, "the device", message);
  return node;
}

function newNode(
  id: string,
  { keyId, info }: Applicant,
  origin: Origin,
  membership: Node["membership"],
): Node {
  return { id, keyId, membership, origin, info, infoRevision: 1, reportsAcked: 0 };
}

function freeName(state: StateView, { name, keyId }: Applicant): string {
  const names = [name, nameWithSuffix(name, keyId), nameWithSuffix(name, keyId, keyId.length)];
  const free = names.find((each) => !state.node(each));
  if (free === undefined) throw nameTaken(name);
  return free;
}

function nameTaken(name: string): DunlinError {
  return new DunlinError(
    "ResourceInUse",
    `Another node is already named ${name}`,
    `Choose another --name; the token is still good. To take that node's place, get a token from \`dunlin join-token --replace ${name}\`.`,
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
