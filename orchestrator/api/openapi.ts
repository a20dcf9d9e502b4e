import type * as z from "zod";
import * as replies from "../../core/api/replies/index.ts";
import { JOB_PARTS } from "../../core/jobfile/schema/job-file-schema.ts";
import { jobFields } from "../../core/jobfile/schema/job-schema.ts";
import { type JsonSchema, JsonSchemaWriter } from "../../core/jobfile/schema/json-schema.ts";
import { BATCH_JOBS_MAX } from "../../core/model/batch-limits.ts";
import { DIGESTS_FIELD } from "../../core/model/uploads.ts";
import { VERSION } from "../../core/platform/package.ts";
import type { Route } from "./framework/operation.ts";
import { runFormSchema } from "./submit/run-form.ts";

type Content = Record<string, { schema?: JsonSchema }>;

const DESCRIPTION = `Keys in a request may be in any case, and YAML may stand for JSON. Replies may gain fields.
A call from the orchestrator's own machine needs no token, unless it was started with --api-auth all.`;

const COMPONENTS = { Job: jobFields, ...JOB_PARTS, ...replies };
const NAMED: [string, z.ZodType][] = Object.entries(COMPONENTS);

const writer = new JsonSchemaWriter({
  references: new Map(NAMED.map(([name, schema]) => [schema, `#/components/schemas/${name}`])),
});

const FILE = { contentMediaType: "application/octet-stream" };
const JOB = writer.of(jobFields);
const WRAPPED_JOB = {
  type: "object",
  properties: {
    Job: JOB,
    Force: { type: "boolean", description: "Makes a version even if nothing changed" },
  },
  required: ["Job"],
};

const JOBS = { type: "array", items: { oneOf: [JOB, WRAPPED_JOB] }, maxItems: BATCH_JOBS_MAX };

/** A form with the files that one field's jobs name. */
function formWith(field: string, schema: JsonSchema): Content {
  const digests = {
    type: "string",
    description: "JSON that gives the SHA256 and Size of each uploaded file, by its name",
  };
  return {
    "multipart/form-data": {
      schema: {
        type: "object",
        properties: { [field]: schema, [DIGESTS_FIELD]: digests },
        required: [field],
        additionalProperties: FILE,
      },
    },
  };
}

const BODIES: Record<NonNullable<Route["takes"]>, Content> = {
  job: {
    "application/json": { schema: { oneOf: [JOB, WRAPPED_JOB] } },
    "application/yaml": { schema: JOB },
    ...formWith("job", JOB),
  },
  jobs: {
    "application/json": { schema: JOBS },
    "application/jsonl": { schema: { type: "string", description: "One job on each line" } },
    "application/yaml": { schema: { type: "string", description: "One job in each document" } },
    ...formWith("jobs", JOBS),
  },
  module: { "multipart/form-data": { schema: writer.of(runFormSchema) } },
  text: { "text/plain": { schema: { type: "string" } } },
  component: { "application/wasm": {} },
  file: { "application/octet-stream": {} },
  archive: { "application/gzip": {} },
};

export function openApiDocument(routes: readonly Route[]): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const route of routes) {
    const path = route.path.replace(/:(\w+)/g, "{$1}");
    paths[path] = { ...paths[path], [String(route.methods[0]).toLowerCase()]: operationOf(route) };
  }
  return {
    openapi: "3.1.0",
    info: { title: "Dunlin", version: VERSION, description: DESCRIPTION },
    servers: [{ url: "/" }],
    security: [{ token: [] }, {}],
    paths,
    components: {
      schemas: Object.fromEntries(NAMED.map(([name, schema]) => [name, writer.inFull(schema)])),
      securitySchemes: { token: { type: "http", scheme: "bearer" } },
    },
  };
}

function operationOf(route: Route): object {
  const { id, topic, summary, role, methods, fields, takes } = route;
  const notes = [
    role === "anyone" ? "It needs no token." : `It needs the role ${role}.`,
    ...methods.slice(1).map((method) => `${method} does the same.`),
  ];
  return {
    operationId: id,
    tags: [topic],
    summary,
    description: notes.join(" "),
    security: role === "anyone" ? [] : undefined,
    parameters: parametersOf(route),
    requestBody: takes
      ? { required: true, content: BODIES[takes] }
      : fields && { required: !fields.safeParse({}).success, content: json(fields) },
    responses: responsesOf(route),
  };
}

function parametersOf({ path, parameters = [] }: Route): object[] {
  const inPath = [...path.matchAll(/:(\w+)/g)];
  return [
    ...inPath.map(([, name]) => ({ name, in: "path", required: true, schema: { type: "string" } })),
    ...parameters.map((each) => ({
      name: each.name,
      in: each.in,
      description: each.help,
      schema: writer.of(each.schema),
    })),
  ];
}

function responsesOf({ reply, streams = [], also }: Route): object {
  const content: Content = reply
    ? json(COMPONENTS[reply])
    : Object.fromEntries(streams.map((type) => [type, {}]));
  const answers = Object.entries({ 200: "Done", ...also });
  return {
    ...Object.fromEntries(
      answers.map(([status, description]) => [status, { description, content }]),
    ),
    default: { description: "Refused", content: json(replies.ErrorBody) },
  };
}

function json(schema: z.ZodType): Content {
  return { "application/json": { schema: writer.of(schema) } };
}
