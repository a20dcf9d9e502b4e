import type { IncomingMessage } from "node:http";
import type { Readable } from "node:stream";
import type {
  ApiTokenView,
  AuditView,
  JoinTokenView,
  RestoreReply,
  SecretView,
} from "../../core/api/replies/index.ts";
import { itemPath, NO_TIMEOUT } from "./base-client.ts";
import type * as input from "./inputs.ts";
import { WatchingClient } from "./watching-client.ts";

interface TokenViews {
  "join-tokens": JoinTokenView;
  tokens: ApiTokenView;
}

export type TokenKind = keyof TokenViews;

/** The calls about secrets, tokens and backups. */
export class AdministrationClient extends WatchingClient {
  setSecret(name: string, value: Uint8Array): Promise<SecretView> {
    return this.api.json("PUT", itemPath("secrets", name), {}, { body: value });
  }

  secrets(): Promise<SecretView[]> {
    return this.api.items("secrets");
  }

  async deleteSecret(name: string): Promise<void> {
    await this.api.json("DELETE", itemPath("secrets", name));
  }

  createToken<Kind extends TokenKind>(
    kind: Kind,
    fields: input.TokenFields[Kind],
  ): Promise<TokenViews[Kind] & { Token: string }> {
    return this.api.submit("POST", kind, fields);
  }

  tokens<Kind extends TokenKind>(kind: Kind): Promise<TokenViews[Kind][]> {
    return this.api.items(kind);
  }

  async revokeToken(kind: TokenKind, id: string): Promise<void> {
    await this.api.json("DELETE", itemPath(kind, id));
  }

  /** Lists the audit log, newest first. */
  audit(limit = 0): Promise<AuditView[]> {
    return this.api.items("audit", { reverse: true }, limit);
  }

  backup(): Promise<IncomingMessage> {
    return this.api.send("POST", this.api.url("backup"), NO_TIMEOUT);
  }

  restore(archive: Readable): Promise<RestoreReply> {
    return this.api.json("POST", "restore", {}, { ...NO_TIMEOUT, body: archive });
  }
}
