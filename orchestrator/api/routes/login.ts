import type { LoginMethods } from "../../../core/api/replies/index.ts";
import { DunlinError } from "../../../core/base/errors.ts";
import { quote } from "../../../core/base/messages.ts";
import { fields, text, validate } from "../../../core/jobfile/schema/fields.ts";
import { readJson } from "../../http/request-body.ts";
import { localCaller, NO_TOKEN } from "../authentication.ts";
import type { RouteContext, Services } from "../framework/context.ts";
import { idOf } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";

/** Anyone can make a key, so a signature would prove nothing, and none is checked. */
const CHALLENGE: LoginMethods["Methods"] = {
  ClientKey: { type: "challenge", params: { InputPhrase: btoa("dunlin") } },
};

/** The client prompts with the field's name, and hides what is typed. */
const PROMPT = "API token";
const ASK: LoginMethods["Methods"] = {
  Token: {
    type: "ask",
    params: {
      type: "object",
      properties: { [PROMPT]: { type: "string", writeOnly: true } },
      required: [PROMPT],
    },
  },
};

// The ignored fields are those that Bacalhau's clients add.
const loginSchema = fields({ MethodData: text(16_384).default("") }, [
  "Name",
  "Namespace",
  "Credential",
  "Headers",
]);
const answerSchema = fields({ [PROMPT]: text(1024).default("") });

/** Bacalhau's CLI logs in before any other call. Logging in grants no new rights. */
export function loginRoutes(add: AddRoute, services: Services): void {
  const needsToken = (c: RouteContext): Promise<boolean> =>
    localCaller(c.env.incoming, services).then(
      () => false,
      () => true,
    );

  add("GET /api/v1/auth", {
    id: "listLoginMethods",
    summary: "How Bacalhau's CLI is to log in",
    role: "anyone",
    reply: "LoginMethods",
    // Only one method is offered, because the client would prompt for a choice between two.
    handle: async (c) => ({ Methods: (await needsToken(c)) ? ASK : CHALLENGE }),
  });

  async function tokenFor(c: RouteContext, methodData: string): Promise<string> {
    const method = idOf(c);
    if (method === "ClientKey") {
      await localCaller(c.env.incoming, services);
      return NO_TOKEN;
    }
    if (method !== "Token")
      throw new DunlinError("NotFound", `There is no login ${quote(method)}`, "See /api/v1/auth.");
    const answer = readJson(Buffer.from(methodData, "base64"));
    const token = validate(answerSchema, answer, "MethodData")[PROMPT].trim();
    await services.apiTokens.callerWith(token);
    return token;
  }

  add("POST /api/v1/auth/:id", {
    id: "logIn",
    summary: "Gives Bacalhau's CLI the token to keep",
    role: "anyone",
    reply: "LoginReply",
    fields: loginSchema,
    // A refusal must be an error: on `success: false` the client tries again for ever.
    handle: async (c, { MethodData }) => ({
      Authentication: { success: true, token: await tokenFor(c, MethodData) },
    }),
  });
}
