import type { ApiTokenView, JoinTokenView, TokenView } from "../../../core/api/replies/index.ts";
import { ROLES } from "../../../core/api/roles.ts";
import { isoTime } from "../../../core/base/iso-time.ts";
import {
  fields,
  flag,
  integer,
  list,
  matching,
  oneOf,
} from "../../../core/jobfile/schema/fields.ts";
import { labelsSchema, namespaceSchema } from "../../../core/jobfile/schema/job-schema.ts";
import { NODE_NAME, NODE_NAME_HINT, OVERRIDES_MAX } from "../../../core/model/node.ts";
import type { Caller } from "../../access/caller.ts";
import type { TokenWithState } from "../../access/token-store.ts";
import type { JoinGrant } from "../../gateway/join-tokens.ts";
import type { Services } from "../framework/context.ts";
import { idOf } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { listing, PAGING } from "../framework/paging.ts";
import { durationSchema } from "../framework/parameters.ts";

const ttl = durationSchema
  .refine((ms) => ms > 0, {
    message: "must be longer than 0s",
    params: { hint: "Write it like 24h." },
  })
  .optional();

const joinTokenSchema = fields({
  TTL: ttl,
  Uses: integer(1, 100_000).optional(),
  Approve: flag.optional(),
  Replace: matching(NODE_NAME, "a node's name", NODE_NAME_HINT).optional(),
  Labels: labelsSchema.refine((labels) => Object.keys(labels).length <= OVERRIDES_MAX, {
    message: `has more than ${OVERRIDES_MAX} entries`,
    params: { hint: "Use fewer." },
  }),
});

const apiTokenSchema = fields({
  Name: matching(
    /^\w[\w.@+-]{0,62}$/,
    "a name for a token",
    "Use up to 63 letters, digits and . _ - + @.",
  ),
  Role: oneOf(ROLES),
  Namespaces: list(namespaceSchema, 64),
  TTL: ttl,
});

/** Join tokens for devices, and API tokens for users. A token's text is returned only when it is created. */
export function tokenRoutes(add: AddRoute, { joinTokens, apiTokens, now }: Services): void {
  function tokenView(token: TokenWithState<object>): TokenView {
    const { expiresSteadyMs, expiresAtMs = Number.POSITIVE_INFINITY } = token;
    const { wallMs, steadyMs } = now();
    return {
      ID: token.id,
      State: token.state,
      CreatedBy: token.createdBy,
      CreatedAt: new Date(token.createdAtMs).toISOString(),
      ExpiresAt:
        expiresSteadyMs === undefined
          ? undefined
          : isoTime(Math.min(expiresAtMs, wallMs + expiresSteadyMs - steadyMs)),
    };
  }
  const joinTokenView = (token: TokenWithState<JoinGrant>): JoinTokenView => ({
    ...tokenView(token),
    ...(token.uses >= token.usesMax && { State: "used" }),
    Uses: token.uses,
    UsesMax: token.usesMax,
    Approves: token.approves,
    Replaces: token.replaces,
    Labels: token.labels,
  });
  const apiTokenView = (token: TokenWithState<Caller>): ApiTokenView => ({
    ...tokenView(token),
    Name: token.name,
    Role: token.role,
    Namespaces: token.namespaces,
  });

  add("POST join-tokens", {
    id: "createJoinToken",
    summary: "Makes a token with which devices join",
    role: "admin",
    reply: "NewJoinToken",
    fields: joinTokenSchema,
    async handle(c, { TTL, Uses, Approve, Replace, Labels }) {
      const { text, token } = await joinTokens.create({
        by: c.var.caller.name,
        ttlMs: TTL,
        usesMax: Uses,
        approves: Approve,
        replaces: Replace,
        labels: Labels,
      });
      return { Token: text, ...joinTokenView(token) };
    },
  });

  add("GET join-tokens", {
    id: "listJoinTokens",
    summary: "Join tokens",
    role: "admin",
    parameters: PAGING,
    reply: "JoinTokenListing",
    handle: async (c) => listing(c, (await joinTokens.list()).map(joinTokenView)),
  });

  add("POST tokens", {
    id: "createToken",
    summary: "Makes an API token",
    role: "admin",
    reply: "NewApiToken",
    fields: apiTokenSchema,
    async handle(c, { Name, Role, Namespaces, TTL }) {
      const grant = { name: Name, role: Role, namespaces: Namespaces };
      const { text, token } = await apiTokens.create({
        ...grant,
        by: c.var.caller.name,
        ttlMs: TTL,
      });
      return { Token: text, ...apiTokenView(token) };
    },
  });

  add("GET tokens", {
    id: "listTokens",
    summary: "API tokens",
    role: "admin",
    parameters: PAGING,
    reply: "ApiTokenListing",
    handle: async (c) => listing(c, (await apiTokens.list()).map(apiTokenView)),
  });

  for (const [path, id, tokens] of [
    ["join-tokens", "revokeJoinToken", joinTokens],
    ["tokens", "revokeToken", apiTokens],
  ] as const) {
    add(`DELETE ${path}/:id`, {
      id,
      summary: "Revokes a token",
      role: "admin",
      // An admin may revoke the token that makes this very request.
      outlastsToken: true,
      reply: "Empty",
      handle: (c) => tokens.revoke(idOf(c), c.var.caller.name).then(() => ({})),
    });
  }

  add("GET caller", {
    id: "getCaller",
    summary: "The caller's name, role and namespaces",
    reply: "CallerView",
    handle: ({ var: { caller } }) => ({
      Name: caller.name,
      Role: caller.role,
      Namespaces: caller.namespaces,
    }),
  });
}
