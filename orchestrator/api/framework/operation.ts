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

/** One thing that the API does. The router and the OpenAPI document are both made from these. */
export interface Operation<Fields = unknown, Reply extends ReplyName = ReplyName> {
  id: string;
  summary: string;
  /** By default read for a GET, and submit for the rest. */
  role?: Role | "anyone";
  /** It is answered even if its caller's token ends meanwhile. */
  outlastsToken?: boolean;
  parameters?: Parameter<unknown>[];
  /** For a small body of JSON or YAML. None at all counts as one without fields. */
  fields?: z.ZodType<Fields>;
  /** For a body that the handler reads itself. */
  takes?: "job" | "module" | "text" | "archive";
  reply?: Reply;
  /** The media types of an answer that is not JSON. */
  streams?: string[];
  /** Other statuses that come with the same kind of answer, rather than with an error. */
  also?: Record<number, string>;
  handle(c: RouteContext, fields: Fields): Answer<Reply> | Promise<Answer<Reply>>;
}

export interface Route extends Operation {
  /** Those after the first mean the same. */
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

export async function serve(route: Route, c: RouteContext): Promise<Response> {
  if (route.role !== "anyone") requireRole(c.var.caller, route.role);
  c.set("parameters", route.parameters ?? []);
  const answer = await route.handle(c, route.fields && (await readFields(c, route.fields)));
  return answer instanceof Response ? answer : c.json(answer as object);
}

async function readFields<T>(c: RouteContext, schema: z.ZodType<T>): Promise<T> {
  const body = parseDocument(await readBody(c.env.incoming, SMALL_BODY_BYTES_MAX));
  return validate(schema, body ?? {}, "The request");
}
