import type { HttpBindings } from "@hono/node-server";
import type { Context } from "hono";
import type * as z from "zod";
import type { ApiTokens } from "../../access/api-tokens.ts";
import type { Caller } from "../../access/caller.ts";
import type { NetworkedNodes } from "../../access/networked-nodes.ts";
import type { Backups } from "../../backup/backups.ts";
import type { BlobStore } from "../../blobs/blob-store.ts";
import type { FileUploads } from "../../blobs/file-uploads.ts";
import type { JoinTokens } from "../../gateway/join-tokens.ts";
import type { Tunnels } from "../../gateway/tunnels.ts";
import type { Interpreters } from "../../interpreters/interpreters.ts";
import type { ResultStorage } from "../../jobs/result-storage.ts";
import type { Orchestrator } from "../../orchestrator.ts";
import type { Merger } from "../../query/merger.ts";
import type { Retention } from "../../retention/retention.ts";
import type { UndownloadedResults } from "../../retention/undownloaded-results.ts";
import type { Bundles } from "../../upgrades/bundles.ts";
import type { InstallerSource } from "../../upgrades/installer.ts";
import type { ResultLinks } from "./result-links.ts";

/** A query parameter or a request header. */
export interface Parameter<T> {
  name: string;
  in: "query" | "header";
  help: string;
  schema: z.ZodType;
  of(c: RouteContext): T;
}

export type Env = {
  Bindings: HttpBindings;
  Variables: { caller: Caller; parameters: Parameter<unknown>[] };
};
export type RouteContext = Context<Env>;

export interface Services extends Orchestrator {
  blobs: BlobStore;
  fileUploads: FileUploads;
  /** @throws if the disk that holds the store is too full for another job. */
  requireSpace(): Promise<void>;
  retention: Retention;
  undownloaded: UndownloadedResults;
  joinTokens: JoinTokens;
  apiTokens: ApiTokens;
  /** Whether a call from this machine needs no token. */
  trustsLoopback: boolean;
  networkedNodes: NetworkedNodes;
  backups: Backups;
  bundles: Bundles;
  interpreters: Interpreters;
  installerSource(): InstallerSource;
  merger: Merger;
  links: ResultLinks;
  storage: ResultStorage;
  tunnels: Tunnels;
}

/** Without a reason, each abort would build an error and its stack. */
const CLOSED = new DOMException("The connection is closed", "AbortError");

/** A signal that aborts when the client disconnects or the response has been sent. */
export function disconnectSignal({ env }: RouteContext): AbortSignal {
  const controller = new AbortController();
  const { outgoing } = env;
  if (outgoing.destroyed) controller.abort(CLOSED);
  outgoing.once("close", () => controller.abort(CLOSED));
  return controller.signal;
}
