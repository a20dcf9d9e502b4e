import * as z from "zod";
import { ROLES } from "../roles.ts";
import { listingOf, texts, textsByKey, time } from "./common.ts";

export const TokenView = z.object({
  ID: z.string(),
  State: z.enum(["active", "expired", "revoked", "used"]),
  CreatedBy: z.string(),
  CreatedAt: time,
  ExpiresAt: time.optional(),
});
export type TokenView = z.infer<typeof TokenView>;

const shownOnce = { Token: z.string().describe("The token. No other reply contains it") };

export const CallerView = z.object({
  Name: z.string(),
  Role: z.enum(ROLES),
  Namespaces: texts.describe("Empty if the caller may use every namespace"),
});
export type CallerView = z.infer<typeof CallerView>;

export const JoinTokenView = TokenView.extend({
  Uses: z.int(),
  UsesMax: z.int(),
  Approves: z.boolean(),
  Replaces: z.string().optional(),
  Labels: textsByKey.optional(),
});
export type JoinTokenView = z.infer<typeof JoinTokenView>;

export const NewJoinToken = JoinTokenView.extend(shownOnce);
export const JoinTokenListing = listingOf(JoinTokenView);

export const ApiTokenView = TokenView.extend(CallerView.shape);
export type ApiTokenView = z.infer<typeof ApiTokenView>;

export const NewApiToken = ApiTokenView.extend(shownOnce);
export const ApiTokenListing = listingOf(ApiTokenView);

export const LoginMethods = z.object({
  Methods: z.record(
    z.string(),
    z.object({ type: z.enum(["challenge", "ask"]), params: z.unknown() }),
  ),
});
export type LoginMethods = z.infer<typeof LoginMethods>;

export const LoginReply = z.object({
  Authentication: z.object({ success: z.boolean(), token: z.string() }),
});

export const SecretView = z.object({
  Name: z.string(),
  Namespace: z.string(),
  Version: z.int(),
  SetAt: time,
  SetBy: z.string(),
  ExposedTo: texts.describe("Revoked nodes that were given this value"),
});
export type SecretView = z.infer<typeof SecretView>;

export const SecretListing = listingOf(SecretView);

export const AuditView = z.object({ Time: time, By: z.string(), Message: z.string() });
export type AuditView = z.infer<typeof AuditView>;

export const AuditListing = listingOf(AuditView);

export const RestoreReply = z.object({
  MadeAt: time.describe("When the backup was made"),
  Warnings: texts,
});
export type RestoreReply = z.infer<typeof RestoreReply>;
