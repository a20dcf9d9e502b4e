/** What `import … from "dunlin"` gives. */
export { DunlinError, type ErrorCode } from "../../core/model/errors.ts";
export { type Frame, STDERR, STDOUT } from "../../core/model/frames.ts";
export type * from "../../orchestrator/api/replies/index.ts";
export type { FleetEvent } from "../../orchestrator/feed/events.ts";
export { DunlinClient } from "./client.ts";
export type { ConnectionOptions } from "./connection.ts";
export type * from "./inputs.ts";
export type { StreamItem } from "./resuming-events.ts";
