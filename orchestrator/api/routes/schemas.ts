import { jobFileSchema } from "../../../core/jobfile/schema/job-file-schema.ts";
import type { AddRoute, Route } from "../framework/operation.ts";

/** The schemas need no token, because they reveal nothing about the fleet and editors send none. */
export function schemaRoutes(add: AddRoute, routes: readonly Route[]): void {
  // Generating the document takes about 100 ms, and anyone may ask for it.
  let document: Promise<object> | undefined;
  add("GET /api/v1/openapi.json", {
    id: "getOpenApi",
    summary: "This document",
    role: "anyone",
    streams: ["application/json"],
    async handle(c) {
      document ??= import("../openapi.ts").then(({ openApiDocument }) => openApiDocument(routes));
      return c.json(await document);
    },
  });

  add("GET /api/v1/job.schema.json", {
    id: "getJobSchema",
    summary: "A JSON Schema for job files",
    role: "anyone",
    streams: ["application/json"],
    handle: (c) => c.json(jobFileSchema()),
  });
}
