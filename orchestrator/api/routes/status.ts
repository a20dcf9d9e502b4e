import { VERSION } from "../../../core/platform/package.ts";
import type { Services } from "../framework/context.ts";
import type { AddRoute } from "../framework/operation.ts";

/** The orchestrator's health, readiness and version. */
export function statusRoutes(add: AddRoute, { writer, hasBroker }: Services): void {
  for (const [path, id] of [
    ["/healthz", "getHealth"],
    ["/api/v1/agent/alive", "getAlive"],
  ] as const) {
    add(`GET ${path}`, {
      id,
      summary: "Says that the orchestrator is up",
      role: "anyone",
      reply: "Alive",
      handle: () => ({ Status: "OK" }),
    });
  }

  add("GET /readyz", {
    id: "getReadiness",
    summary: "Says whether the orchestrator can accept jobs",
    role: "anyone",
    reply: "Readiness",
    also: { 503: "The orchestrator is not ready" },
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
    // Bacalhau's CLI sends no token here, and the public OpenAPI document shows the version anyway.
    role: "anyone",
    reply: "VersionReply",
    handle: () => ({ GitVersion: `v${VERSION}` }),
  });
}
