import { randomBytes } from "node:crypto";
import { DunlinError } from "../../core/base/errors.ts";
import { quote } from "../../core/base/messages.ts";
import { isClockPlausible } from "../../core/base/plausible-time.ts";
import { sha256 } from "../../core/platform/ids.ts";
import type { Store } from "../../core/platform/store.ts";
import type { Moment } from "../scheduler/plan/evaluation.ts";
import { audit, isRevoked, revoke } from "../state/audit.ts";
import type { Transaction } from "../state/transaction.ts";
import type { Writer } from "../state/writer.ts";

const TOKENS_MAX = 10_000;
/** An expired token is kept this long, so that its user learns why it fails and an admin can look it up. */
const KEPT_AFTER_EXPIRY_MS = 30 * 86_400_000;

/** A token is stored under the hash of its secret. The secret is shown once, and never stored. */
export interface Token {
  /** The start of the secret's hash. */
  id: string;
  createdBy: string;
  createdAtMs: number;
  /** Absent if the token never expires. */
  expiresSteadyMs?: number;
  /** Steady time omits most of a long downtime, so the token also expires by the wall clock. */
  expiresAtMs?: number;
}

export type TokenWithState<T> = T & Token & { state: "active" | "expired" | "revoked" };

export type Reader = Pick<Transaction, "get" | "now">;

const ID_PREFIX = "t-";
const NEVER = Number.POSITIVE_INFINITY;

/** The tokens of one kind, each with what it grants. */
export class TokenStore<Grant extends object> {
  protected readonly writer: Writer;
  readonly #noun: string;
  readonly #keyOf: (secretHash?: string) => string;

  constructor(writer: Writer, noun: string, keyOf: (secretHash?: string) => string) {
    this.writer = writer;
    this.#noun = noun;
    this.#keyOf = keyOf;
  }

  protected async add(
    transaction: Transaction,
    grant: Grant,
    { by, ttlMs, purpose }: { by: string; ttlMs: number | undefined; purpose: string },
  ): Promise<{ secret: string; token: TokenWithState<Grant> }> {
    await this.#pruneExpired(transaction);
    const secret = randomBytes(24).toString("base64url");
    const { wallMs, steadyMs } = transaction.now();
    const token: Grant & Token = {
      ...grant,
      id: ID_PREFIX + sha256(secret).slice(0, 10),
      createdBy: by,
      createdAtMs: wallMs,
      expiresSteadyMs: ttlMs === undefined ? undefined : steadyMs + ttlMs,
      expiresAtMs: ttlMs === undefined || !isClockPlausible(wallMs) ? undefined : wallMs + ttlMs,
    };
    transaction.put(this.#keyOf(sha256(secret)), token);
    await audit(transaction, by, `Made the ${this.#noun} ${token.id}, ${purpose}`);
    return { secret, token: { ...token, state: "active" } };
  }

  protected async find(reader: Reader, secret: string): Promise<TokenWithState<Grant> | undefined> {
    const hash = sha256(secret);
    const token = await reader.get<Grant & Token>(this.#keyOf(hash));
    return token && withState(reader, hash, token);
  }

  protected async findById(
    reader: Reader,
    store: Store,
    id: string,
  ): Promise<TokenWithState<Grant> | undefined> {
    const prefix = this.#keyOf(id.slice(ID_PREFIX.length));
    const [entry] = await store.list<Grant & Token>({ prefix, limit: 1 });
    if (entry?.value.id !== id) return undefined;
    return withState(reader, entry.key.slice(this.#keyOf().length), entry.value);
  }

  protected update(
    transaction: Transaction,
    secret: string,
    { state: _, ...token }: TokenWithState<Grant>,
  ): void {
    transaction.put(this.#keyOf(sha256(secret)), token);
  }

  /** Oldest first. */
  list(): Promise<TokenWithState<Grant>[]> {
    return this.writer.write(async (transaction) => {
      const entries = await this.#entries(transaction);
      const tokens = entries.map(({ hash, token }) => withState(transaction, hash, token));
      return (await Promise.all(tokens)).sort((a, b) => a.createdAtMs - b.createdAtMs);
    });
  }

  revoke(id: string, by: string): Promise<void> {
    return this.writer.write(async (transaction) => {
      const found = (await this.#entries(transaction)).find(({ token }) => token.id === id);
      if (!found) {
        // The error does not repeat other input, because it may be the token itself.
        const named = /^t-\w{1,10}$/.test(id) ? `the ID ${quote(id)}` : "that ID";
        throw new DunlinError(
          "NotFound",
          `No ${this.#noun} has ${named}`,
          "List them, and give an ID that starts with t-.",
        );
      }
      if (await isRevoked(transaction, found.hash)) return;
      const { hash, token } = found;
      transaction.put(this.#keyOf(hash), { ...token, expiresSteadyMs: transaction.now().steadyMs });
      await revoke(transaction, hash, by, `Revoked the ${this.#noun} ${id}`);
    });
  }

  async #entries(transaction: Transaction): Promise<{ hash: string; token: Grant & Token }[]> {
    const prefix = this.#keyOf();
    const entries = await transaction.list<Grant & Token>(prefix);
    return entries.map(({ key, value }) => ({ hash: key.slice(prefix.length), token: value }));
  }

  async #pruneExpired(transaction: Transaction): Promise<void> {
    const entries = await this.#entries(transaction);
    const keptMs = entries.length < TOKENS_MAX ? KEPT_AFTER_EXPIRY_MS : 0;
    const staleMs = transaction.now().steadyMs - keptMs;
    const stale = entries.filter(({ token }) => (token.expiresSteadyMs ?? NEVER) <= staleMs);
    if (entries.length - stale.length >= TOKENS_MAX) {
      throw new DunlinError(
        "ResourceInUse",
        `There are ${TOKENS_MAX} ${this.#noun}s already`,
        "Revoke some, or let one token serve many.",
      );
    }
    for (const { hash } of stale) transaction.put(this.#keyOf(hash), undefined);
  }
}

async function withState<T extends Token>(
  reader: Reader,
  hash: string,
  token: T,
): Promise<TokenWithState<T>> {
  if (await isRevoked(reader, hash)) return { ...token, state: "revoked" };
  return { ...token, state: msLeftOf(token, reader.now()) > 0 ? "active" : "expired" };
}

/** The time until the token expires, by whichever of its two clocks comes first. */
export function msLeftOf(token: Token, { wallMs, steadyMs }: Moment): number {
  const { expiresSteadyMs = NEVER, expiresAtMs = NEVER } = token;
  return Math.min(expiresSteadyMs - steadyMs, expiresAtMs - wallMs);
}
