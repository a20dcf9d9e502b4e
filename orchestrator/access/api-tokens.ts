import { DunlinError, invalid } from "../../core/model/errors.ts";
import type { Moment } from "../../core/model/evaluation.ts";
import type { Store } from "../../core/platform/store.ts";
import { keys } from "../state/layout.ts";
import { type Held, TokenShelf } from "../state/token-shelf.ts";
import type { Writer } from "../state/writer.ts";
import type { Caller } from "./caller.ts";

/** Lets people and secret scanners tell what it is. */
const PREFIX = "dunlin_";

export interface ApiTokenRequest extends Caller {
  by: string;
  ttlMs?: number;
}

/** What users and programs show to the API. */
export class ApiTokens {
  readonly #writer: Writer;
  readonly #shelf: TokenShelf<Caller>;
  readonly #committed: { get: Store["get"]; now(): Moment };

  constructor(writer: Writer, store: Store, now: () => Moment) {
    this.#writer = writer;
    this.#shelf = new TokenShelf(writer, "API token", keys.apiToken);
    this.#committed = { get: (key) => store.get(key), now };
  }

  async create({
    by,
    ttlMs,
    ...caller
  }: ApiTokenRequest): Promise<{ text: string; token: Held<Caller> }> {
    const { name, role, namespaces } = caller;
    if (role === "admin" && namespaces.length > 0)
      throw invalid(
        "An admin's token can't be limited to namespaces",
        "Give it the role submit, or no namespaces.",
      );
    const purpose = `for ${name} to ${role} in ${namespaces.join(", ") || "every namespace"}`;
    const { secret, token } = await this.#writer.write((transaction) =>
      this.#shelf.add(transaction, caller, { by, ttlMs, purpose }),
    );
    return { text: PREFIX + secret, token };
  }

  list(): Promise<Held<Caller>[]> {
    return this.#writer.write((transaction) => this.#shelf.list(transaction));
  }

  revoke(id: string, by: string): Promise<void> {
    return this.#shelf.revoke(id, by);
  }

  async callerWith(text: string): Promise<Caller> {
    const token = text.startsWith(PREFIX)
      ? await this.#shelf.find(this.#committed, text.slice(PREFIX.length))
      : undefined;
    if (token?.state === "active") return { ...token, name: `${token.name} (${token.id})` };
    const why = !token
      ? "is not one of this orchestrator's"
      : token.state === "expired"
        ? "has expired"
        : "has been revoked";
    throw new DunlinError(
      "Unauthorized",
      `The API token ${why}`,
      "An admin makes one with `dunlin token create`.",
    );
  }
}
