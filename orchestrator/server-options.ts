import type { S3Location } from "../core/model/task/storage.ts";
import type { Platform } from "../core/platform/platform.ts";
import type { S3Account } from "../core/remote/s3/account.ts";
import type { ApiListener } from "./http/ports.ts";
import type { OrchestratorOptions } from "./orchestrator.ts";
import type { RetentionLimits } from "./retention/limits.ts";

export interface Ports {
  /** For each port, 0 takes any free one. */
  apiPort: number;
  mqttPort: number;
  httpsPort: number;
}

export interface ServerOptions
  extends Platform,
    Ports,
    ApiListener,
    Pick<OrchestratorOptions, "webhooks" | "offlineAfterMs" | "eventsKept"> {
  directory: string;
  /** Whose calls need a token: those from other machines, or all. */
  apiAuth?: "remote" | "all";
  /** The address by which devices reach this machine. Without one, their ports stay on loopback. */
  advertise?: string;
  /** The `mqtts://` URL of a broker to use instead of the embedded one. */
  broker?: string;
  /** A `postgres://` URL. With it, several orchestrators can share the fleet. */
  store?: string;
  /** Where blobs go with `store`. */
  blobs?: S3Location;
  certificateLifetimeMs?: number;
  /** Starts even though the store has lost commits. */
  acceptLoss?: boolean;
  retention?: Partial<RetentionLimits>;
  s3?: S3Account;
  /** For the publisher `s3managed`. */
  resultsBucket?: S3Location;
  /** API requests wait for this, so that a job can't arrive before a built-in agent does. */
  ready?: Promise<void>;
  /** It could not open again after a restore or a change of leader, and serves no more. */
  onFailure?(error: unknown): void;
}
