import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import type * as z from "zod";
import type * as replies from "../../../core/api/replies/index.ts";
import type { Role } from "../../../core/api/roles.ts";
import { parseDocument } from "../../../core/jobfile/document.ts";
import { validate } from "../../../core/jobfile/schema/fields.ts";
import { requireRole } from "../../access/caller.ts";
import { readBody, SMALL_BODY_BYTES_MAX } from "../../http/request-body.ts";
import type { Parameter, RouteContext } from "./context.ts";

export type ReplyName = keyof typeof replies;
type Answer<Name extends ReplyName> = z.infer<(typeof replies)[Name]> | Response;

/** One API operation. The router and the OpenAPI document are both built from these. */
export interface Operation<Fields = unknown, Reply extends ReplyName = ReplyName> {
  id: string;
  summary: string;
  /** The required role. The default is `read` for a GET, and `submit` for other methods. */
  role?: Role | "anyone";
  /** The request completes even if its token is revoked or expires meanwhile. */
  outlastsToken?: boolean;
  parameters?: Parameter<unknown>[];
  /** The schema of a small JSON or YAML body. An empty body counts as `{}`. */
  fields?: z.ZodType<Fields>;
  /** The kind of body that the handler reads itself. */
  takes?: "job" | "jobs" | "module" | "text" | "archive" | "component" | "file";
  reply?: Reply;
  /** The media types of a response that is not JSON. */
  streams?: string[];
  /** Other statuses whose response has the same form as that of a 200. */
  also?: Record<number, string>;
  handle(c: RouteContext, fields: Fields): Answer<Reply> | Promise<Answer<Reply>>;
}

export interface Route extends Operation {
  /** The main method, followed by its aliases. */
  methods: string[];
  path: string;
  topic: string;
  role: Role | "anyone";
}

/** Takes a line such as `PUT|POST jobs/:id`. A path with no leading slash is under `/api/v1/orchestrator`. */
export type AddRoute = <Fields = undefined, Reply extends ReplyName = never>(
  line: string,
  operation: Operation<Fields, Reply>,
) => void;

export function routeOf(topic: string, line: string, operation: Operation): Route {
  const [methods = "", path = ""] = line.split(" ");
  return {
    role: methods === "GET" ? "read" : "submit",
    ...operation,
    topic,
    methods: methods.split("|"),
    path: path.startsWith("/") ? path : `/api/v1/orchestrator/${path}`,
  };
}

export async function serve(route: Route, c: RouteContext): Promise<object> {
  if (route.role !== "anyone") requireRole(c.var.caller, route.role);
  c.set("parameters", route.parameters ?? []);
  return route.handle(c, route.fields && (await readFields(c, route.fields)));
}

/** Writes a JSON reply itself, because a `Response` with its web stream costs a tenth of a small job. */
export function respond({ env: { outgoing } }: RouteContext, answer: object): Response {
  if (answer instanceof Response) return answer;
  const body = JSON.stringify(answer);
  const headers = { "content-type": "application/json", "content-length": Buffer.byteLength(body) };
  outgoing.writeHead(200, headers).end(body);
  return RESPONSE_ALREADY_SENT;
}

async function readFields<T>(c: RouteContext, schema: z.ZodType<T>): Promise<T> {
  const body = parseDocument(await readBody(c.env.incoming, SMALL_BODY_BYTES_MAX));
  return validate(schema, body ?? {}, "The request");
}
