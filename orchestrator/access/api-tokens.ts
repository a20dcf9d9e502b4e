import { join } from "node:path";
import { DunlinError, invalid } from "../../core/base/errors.ts";
import { Alarm, type Cancel, type Clock } from "../../core/platform/clock.ts";
import { writeFileDurably } from "../../core/platform/files.ts";
import type { Store } from "../../core/platform/store.ts";
import { keys } from "../state/layout.ts";
import type { Parts } from "../state/parts.ts";
import type { Caller } from "./caller.ts";
import {
  msLeftOf,
  type Reader,
  type Token,
  TokenStore,
  type TokenWithState,
} from "./token-store.ts";

/** The prefix lets people and secret scanners recognise a token. */
const PREFIX = "dunlin_";

/** The wall clock may jump past a token's expiry, which no timer would notice. */
const EXPIRY_CHECK_MS = 15_000;

const REFUSALS = {
  unknown: "is not one of this orchestrator's",
  expired: "has expired",
  revoked: "has been revoked",
};

export interface ApiTokenRequest extends Caller {
  by: string;
  ttlMs?: number;
}

/** The tokens with which users and programs call the API. */
export class ApiTokens extends TokenStore<Caller> {
  readonly #committed: Reader;
  readonly #store: Store;
  readonly #watches = new Set<() => void>();
  /** A token may be revoked between being read and being watched, so revocations are remembered. */
  readonly #revokedIds = new Set<string>();

  constructor({ writer, store, now }: Parts) {
    super(writer, "API token", keys.apiToken);
    this.#store = store;
    this.#committed = { get: (key) => store.get(key), now };
  }

  async create({
    by,
    ttlMs,
    ...caller
  }: ApiTokenRequest): Promise<{ text: string; token: TokenWithState<Caller> }> {
    const { name, role, namespaces } = caller;
    if (role === "admin" && namespaces.length > 0)
      throw invalid(
        "An admin's token can't be limited to namespaces",
        "Give it the role submit, or no namespaces.",
      );
    const purpose = `for ${name} to ${role} in ${namespaces.join(", ") || "every namespace"}`;
    const { secret, token } = await this.writer.write((transaction) =>
      this.add(transaction, caller, { by, ttlMs, purpose }),
    );
    return { text: PREFIX + secret, token };
  }

  /**
   * Creates an admin token if there is none, and returns the path of its file. The token is not
   * printed, because the terminal may be a log.
   */
  async ensureAdminToken(directory: string): Promise<string | undefined> {
    if ((await this.list()).some(({ role, state }) => role === "admin" && state === "active"))
      return undefined;
    const by = "the orchestrator";
    const { text } = await this.create({ name: "first-admin", role: "admin", namespaces: [], by });
    const path = join(directory, "first-token");
    await writeFileDurably(path, `${text}\n`);
    return path;
  }

  override async revoke(id: string, by: string): Promise<void> {
    await super.revoke(id, by);
    this.#revokedIds.add(id);
    for (const check of [...this.#watches]) check();
  }

  async callerWith(text: string): Promise<Caller> {
    if (!text.startsWith(PREFIX)) throw refusalOf("unknown");
    return callerOf(await this.find(this.#committed, text.slice(PREFIX.length)));
  }

  /** The ID must come from something that the orchestrator signed, because an ID is not a secret. */
  async callerWithId(id: string): Promise<Caller> {
    return callerOf(await this.findById(this.#committed, this.#store, id));
  }

  /** Calls `onEnd` once, as soon as the token is revoked or expires, unless the watch is cancelled first. */
  watch(token: Token, clock: Clock, onEnd: (refusal: DunlinError) => void): Cancel {
    const alarm = new Alarm(clock);
    const cancel = (): void => {
      alarm.clear();
      this.#watches.delete(check);
    };
    const check = (): void => {
      const leftMs = msLeftOf(token, this.#committed.now());
      const isRevoked = this.#revokedIds.has(token.id);
      if (isRevoked || leftMs <= 0) {
        cancel();
        onEnd(refusalOf(isRevoked ? "revoked" : "expired"));
      } else if (Number.isFinite(leftMs)) alarm.set(Math.min(leftMs, EXPIRY_CHECK_MS), check);
    };
    this.#watches.add(check);
    check();
    return cancel;
  }
}

function callerOf(token: TokenWithState<Caller> | undefined): Caller {
  if (token?.state !== "active") throw refusalOf(token?.state ?? "unknown");
  const { name, id, role, namespaces } = token;
  return { name: `${name} (${id})`, role, namespaces, token };
}

function refusalOf(state: keyof typeof REFUSALS): DunlinError {
  return new DunlinError(
    "Unauthorized",
    `The API token ${REFUSALS[state]}`,
    "An admin makes one with `dunlin token create`.",
  );
}
