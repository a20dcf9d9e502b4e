import type { Platform } from "../../core/platform/platform.ts";
import type { Store } from "../../core/platform/store.ts";
import type { Moment } from "../scheduler/plan/evaluation.ts";
import type { Records } from "./records.ts";
import type { Writer } from "./writer.ts";

/** The dependencies that the orchestrator's components share. */
export interface Parts extends Platform {
  now(): Moment;
  store: Store;
  records: Records;
  writer: Writer;
}
