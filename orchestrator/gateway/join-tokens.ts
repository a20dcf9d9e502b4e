import { DunlinError, invalid } from "../../core/base/errors.ts";
import { plural } from "../../core/base/messages.ts";
import type { Labels } from "../../core/model/selectors.ts";
import { formatJoinToken, type JoinToken } from "../../core/protocol/join-token.ts";
import { TokenStore, type TokenWithState } from "../access/token-store.ts";
import { nodeNamed } from "../fleet/node-registry.ts";
import { keys } from "../state/layout.ts";
import type { Transaction } from "../state/transaction.ts";
import type { Writer } from "../state/writer.ts";

const DEFAULT_TTL_MS = 86_400_000;

export interface JoinGrant {
  usesMax: number;
  uses: number;
  /** Whether the token's nodes are approved at once. Otherwise they are pending. */
  approves: boolean;
  /** The node that the new device replaces. */
  replaces?: string;
  /** Labels that the token's nodes get, as if an admin had set them. */
  labels?: Labels;
}

export interface JoinTokenRequest extends Partial<Omit<JoinGrant, "uses">> {
  by: string;
  ttlMs?: number;
  /** The URL at which the device reaches the orchestrator, if not the advertised one. */
  url?: string;
}

/** The tokens with which devices enrol. */
export class JoinTokens extends TokenStore<JoinGrant> {
  readonly #fleet: () => Omit<JoinToken, "secret">;

  constructor(writer: Writer, fleet: () => Omit<JoinToken, "secret">) {
    super(writer, "join token", keys.joinToken);
    this.#fleet = fleet;
  }

  async create(
    request: JoinTokenRequest,
  ): Promise<{ text: string; token: TokenWithState<JoinGrant> }> {
    const { by, usesMax = 1, approves = usesMax === 1, replaces, ttlMs = DEFAULT_TTL_MS } = request;
    const labels = Object.keys(request.labels ?? {}).length > 0 ? request.labels : undefined;
    if (replaces !== undefined && (usesMax > 1 || !approves || labels))
      throw invalid(
        "A token that replaces a node is for one device, approves it, and hands over its labels",
        "Leave the other options out.",
      );
    const purpose =
      replaces === undefined ? `for ${plural(usesMax, "device")}` : `to replace ${replaces}`;
    const { secret, token } = await this.writer.write((transaction) => {
      if (replaces !== undefined) nodeNamed(transaction.state, replaces);
      const grant = { usesMax, uses: 0, approves, replaces, labels };
      return this.add(transaction, grant, { by, ttlMs, purpose });
    });
    const { url, caFingerprint } = this.#fleet();
    return { text: formatJoinToken({ url: request.url ?? url, caFingerprint, secret }), token };
  }

  /** @throws if this orchestrator did not issue the token. */
  async require(transaction: Transaction, secret: string): Promise<TokenWithState<JoinGrant>> {
    const token = await this.find(transaction, secret);
    if (!token) throw refuse("is not one of this orchestrator's");
    return token;
  }

  countUse(transaction: Transaction, secret: string, token: TokenWithState<JoinGrant>): void {
    this.update(transaction, secret, { ...token, uses: token.uses + 1 });
  }
}

export function admitsMore({ state, uses, usesMax }: TokenWithState<JoinGrant>): boolean {
  return state === "active" && uses < usesMax;
}

export function requireUsable(token: TokenWithState<JoinGrant>): void {
  if (admitsMore(token)) return;
  if (token.state === "revoked") throw refuse("has been revoked");
  throw refuse(
    token.uses < token.usesMax
      ? "has expired"
      : `has been used${token.usesMax > 1 ? ` ${token.uses} times` : ""}`,
  );
}

function refuse(why: string): DunlinError {
  return new DunlinError(
    "Unauthorized",
    `The join token ${why}`,
    "Get a new one with `dunlin join-token`.",
  );
}
