/** Every reply's shape. Routes import only the types, so the schemas load when the OpenAPI document is asked for. */

export { ErrorBody } from "../error-body.ts";
export * from "./admin.ts";
export * from "./apply.ts";
export { Empty, type Listing, type OutcomeGroup, Resources } from "./common.ts";
export * from "./diff.ts";
export * from "./executions.ts";
export * from "./interpreters.ts";
export * from "./jobs.ts";
export * from "./nodes.ts";
export * from "./progress.ts";
export * from "./query.ts";
export * from "./queues.ts";
export * from "./upgrades.ts";
export * from "./uploads.ts";
export * from "./watching.ts";
