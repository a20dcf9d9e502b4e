import { jobFileSchema } from "../../../core/jobfile/schema/job-file-schema.ts";
import type { AddRoute, Route } from "../framework/operation.ts";

/** The schemas need no token, because they reveal nothing about the fleet and editors send none. */
export function schemaRoutes(add: AddRoute, routes: readonly Route[]): void {
  add("GET /api/v1/openapi.json", {
    id: "getOpenApi",
    summary: "This document",
    role: "anyone",
    streams: ["application/json"],
    handle: async (c) => c.json((await import("../openapi.ts")).openApiDocument(routes)),
  });

  add("GET /api/v1/job.schema.json", {
    id: "getJobSchema",
    summary: "A JSON Schema for job files",
    role: "anyone",
    streams: ["application/json"],
    handle: (c) => c.json(jobFileSchema()),
  });
}
