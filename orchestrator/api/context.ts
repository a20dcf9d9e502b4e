import type { HttpBindings } from "@hono/node-server";
import type { Context } from "hono";
import type { Enrolment } from "../fleet/enrolment.ts";
import type { Orchestrator } from "../orchestrator.ts";
import type { ResultStorage } from "../result-storage.ts";
import type { BlobStore } from "../state/blob-store.ts";
import type { ResultLinks } from "./result-links.ts";

export type Env = { Bindings: HttpBindings };
export type RouteContext = Context<Env>;

/** What the routes work with. */
export interface Services extends Orchestrator {
  blobs: BlobStore;
  enrolment: Enrolment;
  links: ResultLinks;
  storage: ResultStorage;
}

/** Aborts when the client goes away before it has its whole answer. */
export function departureOf({ env }: RouteContext): AbortSignal {
  const controller = new AbortController();
  const { outgoing } = env;
  if (outgoing.destroyed) controller.abort();
  outgoing.once("close", () => {
    if (!outgoing.writableEnded) controller.abort();
  });
  return controller.signal;
}
