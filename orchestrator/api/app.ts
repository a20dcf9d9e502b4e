import { Hono } from "hono";
import { VERSION } from "../../core/platform/package.ts";
import { answerErrors } from "../http/errors.ts";
import { bidRoutes } from "./bid-routes.ts";
import type { Env, Services } from "./context.ts";
import { jobNodeRoutes } from "./job-node-routes.ts";
import { jobRoutes } from "./job-routes.ts";
import { loopbackGuard } from "./loopback-guard.ts";
import { nodeRoutes } from "./node-routes.ts";
import { outputRoutes } from "./output-routes.ts";
import { planRoute } from "./plan-route.ts";
import { refuseMisspeltParams } from "./query.ts";
import { runRoute } from "./run-route.ts";

/** The HTTP API that users call. */
export function createApi(services: Services): Hono<Env> {
  const app = new Hono<Env>({ strict: false });
  answerErrors(app, services.logger);
  app.use(loopbackGuard, refuseMisspeltParams);

  app.get("/api/v1/agent/alive", (c) => c.json({ Status: "OK" }));
  app.get("/api/v1/agent/version", (c) => c.json({ GitVersion: `v${VERSION}` }));
  app.post("/api/v1/orchestrator/join-tokens", async (c) =>
    c.json({ Token: await services.enrolment.createToken() }),
  );
  app.route("/api/v1/orchestrator/jobs", jobRoutes(services));
  app.route("/api/v1/orchestrator/jobs", jobNodeRoutes(services));
  app.route("/api/v1/orchestrator/jobs", planRoute(services));
  app.route("/api/v1/orchestrator", bidRoutes(services));
  app.route("/api/v1/orchestrator/nodes", nodeRoutes(services));
  app.route("/api/v1/run", runRoute(services));
  app.route("/", outputRoutes(services));
  return app;
}
