/** The package's exports. */

export type { FleetEvent } from "../../core/api/fleet-event.ts";
export type * from "../../core/api/replies/index.ts";
export { DunlinError, type ErrorCode } from "../../core/base/errors.ts";
export { type Frame, STDERR, STDOUT } from "../../core/base/frames.ts";
export type { SqlValue } from "../../core/model/task/engines/sql.ts";
export { DunlinClient } from "./client.ts";
export type { ConnectionOptions } from "./connection.ts";
export type * from "./inputs.ts";
export type { StreamItem } from "./resuming-events.ts";
