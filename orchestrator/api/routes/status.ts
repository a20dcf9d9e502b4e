import { VERSION } from "../../../core/platform/package.ts";
import type { Services } from "../framework/context.ts";
import type { AddRoute } from "../framework/operation.ts";

/** Whether the orchestrator is up, and what it is. */
export function statusRoutes(add: AddRoute, { writer, hasBroker }: Services): void {
  for (const [path, id] of [
    ["/healthz", "getHealth"],
    ["/api/v1/agent/alive", "getAlive"],
  ] as const) {
    add(`GET ${path}`, {
      id,
      summary: "Says that it is up",
      role: "anyone",
      reply: "Alive",
      handle: () => ({ Status: "OK" }),
    });
  }

  add("GET /readyz", {
    id: "getReadiness",
    summary: "Says whether it can take jobs",
    role: "anyone",
    reply: "Readiness",
    also: { 503: "It can't" },
    handle(c) {
      const Checks = { Store: writer.isWritable, Broker: hasBroker() };
      return Checks.Store && Checks.Broker
        ? { Status: "OK", Checks }
        : c.json({ Status: "NotReady", Checks }, 503);
    },
  });

  add("GET /api/v1/agent/version", {
    id: "getVersion",
    summary: "The orchestrator's version",
    // Bacalhau's CLI asks without its token, and the OpenAPI document tells as much.
    role: "anyone",
    reply: "VersionReply",
    handle: () => ({ GitVersion: `v${VERSION}` }),
  });
}
