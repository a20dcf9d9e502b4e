import type { CallerView, NotificationView } from "../../core/api/replies/index.ts";
import type * as input from "./inputs.ts";
import { resumingEvents, type StreamItem } from "./resuming-events.ts";
import { UpgradesClient } from "./upgrades-client.ts";

/** The calls that watch or describe the orchestrator. */
export class WatchingClient extends UpgradesClient {
  /** Streams events, and resumes without loss whenever the connection is cut. */
  events(query: input.EventsQuery = {}): AsyncGenerator<StreamItem> {
    return resumingEvents((after) =>
      this.api.send("GET", this.api.url("events", { ...query, ...(after && { after }) })),
    );
  }

  async metrics(): Promise<string> {
    return this.api.textOf(await this.api.send("GET", new URL("/metrics", this.api.base)));
  }

  /** Lists notifications, newest first. */
  notifications(job?: string, limit = 0): Promise<NotificationView[]> {
    return this.api.items("notifications", { job, reverse: true }, limit);
  }

  async signingKey(request: { Fleet?: boolean; Rotate?: boolean } = {}): Promise<string> {
    return (await this.api.submit<{ Key: string }>("POST", "notifications/key", request)).Key;
  }

  caller(): Promise<CallerView> {
    return this.api.json("GET", "caller");
  }

  version(): Promise<{ GitVersion: string }> {
    return this.api.json("GET", "/api/v1/agent/version");
  }

  readiness(): Promise<{ Status: "OK" | "NotReady"; Checks: { Store: boolean; Broker: boolean } }> {
    return this.api.json("GET", "/readyz", {}, { alsoStatus: 503 });
  }

  async isAlive(): Promise<boolean> {
    const request = this.api.send("GET", new URL("/api/v1/agent/alive", this.api.base));
    return request.then(
      (response) => Boolean(response.resume()),
      () => false,
    );
  }

  openApi(): Promise<Record<string, unknown>> {
    return this.api.json("GET", "/api/v1/openapi.json");
  }

  jobSchema(): Promise<Record<string, unknown>> {
    return this.api.json("GET", "/api/v1/job.schema.json");
  }
}
