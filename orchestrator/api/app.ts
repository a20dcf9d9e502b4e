import { Hono } from "hono";
import { answerErrors } from "../http/errors.ts";
import { authenticate, authenticateLink, whileTokenLasts } from "./authentication.ts";
import type { Env, Services } from "./framework/context.ts";
import {
  type AddRoute,
  type Operation,
  type Route,
  respond,
  routeOf,
  serve,
} from "./framework/operation.ts";
import { refuseMisspelt } from "./framework/parameters.ts";
import { RESULTS_PATH } from "./framework/result-links.ts";
import { adminRoutes } from "./routes/admin.ts";
import { applyRoutes } from "./routes/apply.ts";
import { bidRoutes } from "./routes/bids.ts";
import { bundleRoutes } from "./routes/bundles.ts";
import { eventRoutes } from "./routes/events.ts";
import { fleetRoutes } from "./routes/fleet.ts";
import { handlerStateRoutes } from "./routes/handler-state.ts";
import { interpreterRoutes } from "./routes/interpreters.ts";
import { jobBatchRoutes } from "./routes/job-batches.ts";
import { jobNodeRoutes } from "./routes/job-nodes.ts";
import { jobRoutes } from "./routes/jobs.ts";
import { loginRoutes } from "./routes/login.ts";
import { logRoutes } from "./routes/logs.ts";
import { metricsRoutes } from "./routes/metrics.ts";
import { nodeDebuggingRoutes } from "./routes/node-debugging.ts";
import { nodeFileRoutes } from "./routes/node-files.ts";
import { nodeOverrideRoutes } from "./routes/node-overrides.ts";
import { nodeRoutes } from "./routes/nodes.ts";
import { notificationRoutes } from "./routes/notifications.ts";
import { planRoutes } from "./routes/plan.ts";
import { portForwardingRoutes } from "./routes/port-forwarding.ts";
import { queryRoutes } from "./routes/query.ts";
import { queuedJobRoutes } from "./routes/queued-jobs.ts";
import { queueRoutes } from "./routes/queues.ts";
import { resultRoutes } from "./routes/results.ts";
import { rolloutRoutes } from "./routes/rollouts.ts";
import { runRoutes } from "./routes/run.ts";
import { schemaRoutes } from "./routes/schemas.ts";
import { secretRoutes } from "./routes/secrets.ts";
import { statusRoutes } from "./routes/status.ts";
import { tokenRoutes } from "./routes/tokens.ts";
import { triggerRoutes } from "./routes/triggers.ts";
import { upgradeRoutes } from "./routes/upgrades.ts";
import { uploadRoutes } from "./routes/uploads.ts";
import { serveDashboard } from "./serve-dashboard.ts";

const TOPICS: Record<string, ((add: AddRoute, services: Services) => void)[]> = {
  Jobs: [
    jobRoutes,
    jobBatchRoutes,
    planRoutes,
    applyRoutes,
    uploadRoutes,
    runRoutes,
    jobNodeRoutes,
    logRoutes,
    resultRoutes,
    bidRoutes,
    triggerRoutes,
    handlerStateRoutes,
  ],
  Queries: [queryRoutes],
  Rollouts: [rolloutRoutes],
  Nodes: [nodeRoutes, nodeOverrideRoutes, nodeDebuggingRoutes, fleetRoutes],
  Tunnels: [nodeFileRoutes, portForwardingRoutes],
  Upgrades: [bundleRoutes, upgradeRoutes],
  Queues: [queueRoutes, queuedJobRoutes],
  Secrets: [secretRoutes],
  Watching: [eventRoutes, notificationRoutes, metricsRoutes, statusRoutes],
  Administration: [tokenRoutes, loginRoutes, interpreterRoutes, adminRoutes],
};

/** The HTTP API that users call. */
export function createApi(services: Services): Hono<Env> {
  const routes: Route[] = [];
  const adderFor =
    (topic: string): AddRoute =>
    (line, operation) =>
      void routes.push(routeOf(topic, line, operation as Operation));
  for (const [topic, groups] of Object.entries(TOPICS))
    for (const addGroup of groups) addGroup(adderFor(topic), services);
  schemaRoutes(adderFor("Schemas"), routes);

  const app = new Hono<Env>({ strict: false });
  const mount = (route: Route): void =>
    void app.on(route.methods, route.path, async (c) => {
      const answer = (): Promise<object> => serve(route, c);
      return respond(
        c,
        await (route.outlastsToken ? answer() : whileTokenLasts(c, services, answer)),
      );
    });
  answerErrors(app, services.logger);
  serveDashboard(app);
  app.use(`${RESULTS_PATH}/*`, authenticateLink(services));
  routes.filter(({ role }) => role === "anyone").forEach(mount);
  app.use(
    authenticate(services),
    refuseMisspelt(routes.flatMap(({ parameters }) => parameters ?? [])),
  );
  routes.filter(({ role }) => role !== "anyone").forEach(mount);
  return app;
}
