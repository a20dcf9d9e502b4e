import type { S3Location } from "../core/model/task/storage.ts";
import type { Platform } from "../core/platform/platform.ts";
import type { S3Account } from "../core/remote/s3/account.ts";
import type { ApiListener } from "./http/ports.ts";
import type { OrchestratorOptions } from "./orchestrator.ts";
import type { OpenSqlSandbox } from "./query/sql-sandbox.ts";
import type { RetentionLimits } from "./retention/limits.ts";

export interface Ports {
  /** A port of 0 means any free port. */
  apiPort: number;
  mqttPort: number;
  httpsPort: number;
}

/** What a leader and a standby have in common. */
export interface Listening {
  apiUrl: string;
  ports: Ports;
  close(): Promise<void>;
}

export interface ServerOptions
  extends Platform,
    Ports,
    ApiListener,
    Pick<OrchestratorOptions, "webhooks" | "offlineAfterMs" | "eventsKept"> {
  directory: string;
  /** The address at which devices reach this machine. Without it, the agents' ports listen on loopback. */
  advertise?: string;
  /** The `mqtts://` URL of a broker to use instead of the embedded one. */
  broker?: string;
  /** A `postgres://` URL. With it, several orchestrators can share the fleet. */
  store?: string;
  /** The bucket for blobs, which `store` requires. */
  blobs?: S3Location;
  certificateLifetimeMs?: number;
  /** Starts even though the store has lost commits. */
  acceptLoss?: boolean;
  retention?: Partial<RetentionLimits>;
  s3?: S3Account;
  /** The bucket of the `s3managed` publisher. */
  resultsBucket?: S3Location;
  openSqlSandbox: OpenSqlSandbox;
  /** API requests wait for this, so that a job can't arrive before a built-in agent does. */
  ready?: Promise<void>;
  /** Called if the orchestrator can't restart after a restore or a change of leader, and has stopped serving. */
  onFailure?(error: unknown): void;
}
