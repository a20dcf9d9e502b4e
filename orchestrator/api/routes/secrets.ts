import type { SecretView } from "../../../core/api/replies/index.ts";
import { invalid, messageOf } from "../../../core/base/errors.ts";
import { decodeText } from "../../../core/base/text.ts";
import { SECRET_NAME, SECRET_NAME_HINT } from "../../../core/model/task/secret-references.ts";
import { readBody } from "../../http/request-body.ts";
import { SECRET_BYTES_MAX, type Secret } from "../../secrets/secrets.ts";
import type { RouteContext, Services } from "../framework/context.ts";
import type { AddRoute } from "../framework/operation.ts";
import { listing, PAGING } from "../framework/paging.ts";
import { NAMESPACE, namespaceFilter, oneNamespace } from "../framework/parameters.ts";

/** The limit allows for UTF-16, a byte-order mark and a line ending. */
const BODY_BYTES_MAX = 2 * SECRET_BYTES_MAX + 6;

/** No route returns a secret's value. */
export function secretRoutes(add: AddRoute, { secrets }: Services): void {
  add("GET secrets", {
    id: "listSecrets",
    summary: "Secrets, without their values",
    parameters: [NAMESPACE, ...PAGING],
    reply: "SecretListing",
    async handle(c) {
      const isListed = namespaceFilter(c);
      const all = (await secrets.list()).filter(({ namespace }) => isListed(namespace));
      return listing(c, all.map(secretView));
    },
  });

  add("PUT|POST secrets/:name", {
    id: "setSecret",
    summary: "Sets a secret to the body",
    parameters: [NAMESPACE],
    takes: "text",
    reply: "SecretView",
    async handle(c) {
      const [namespace, name] = [oneNamespace(c), nameParam(c)];
      const value = valueIn(await readBody(c.env.incoming, BODY_BYTES_MAX));
      return secretView(await secrets.set(namespace, name, value, c.var.caller.name));
    },
  });

  add("DELETE secrets/:name", {
    id: "deleteSecret",
    summary: "Deletes a secret",
    parameters: [NAMESPACE],
    reply: "Empty",
    async handle(c) {
      await secrets.delete(oneNamespace(c), nameParam(c), c.var.caller.name);
      return {};
    },
  });
}

/** The error does not quote the name, because the user may have typed the secret's value there. */
function nameParam(c: RouteContext): string {
  const name = c.req.param("name") ?? "";
  if (SECRET_NAME.test(name)) return name;
  throw invalid("That is not a name for a secret", SECRET_NAME_HINT);
}

/** Drops the line ending that an editor adds after a single line. */
function valueIn(body: Uint8Array): string {
  try {
    return decodeText(body, "The secret").replace(/^([^\r\n]*)\r?\n$/, "$1");
  } catch (error) {
    throw invalid(messageOf(error), "Save it as UTF-8 text, or encode it, such as with base64.");
  }
}

function secretView({ name, namespace, version, setAtMs, setBy, exposedTo }: Secret): SecretView {
  return {
    Name: name,
    Namespace: namespace,
    Version: version,
    SetAt: new Date(setAtMs).toISOString(),
    SetBy: setBy,
    ExposedTo: exposedTo,
  };
}
