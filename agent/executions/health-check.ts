import { once } from "node:events";
import { get } from "node:http";
import { connect } from "node:net";
import { formatDuration, parseDuration } from "../../core/base/duration.ts";
import { messageOf } from "../../core/base/errors.ts";
import { RunError } from "../../core/base/failure.ts";
import { bareHost } from "../../core/base/hosts.ts";
import type { Endpoint } from "../../core/model/net/network.ts";
import { healthyAfterMs } from "../../core/model/rollout.ts";
import type { HealthCheck } from "../../core/model/task/task.ts";
import { type Clock, sleep, withDeadline } from "../../core/platform/clock.ts";
import { type Assignment, taskOf } from "../../core/protocol/messages.ts";

const INTERVAL_MS = { min: 500, max: 10_000 };
/** How many checks are spread over `HealthyAfter` and over `UnhealthyAfter`, if the interval allows. */
const CHECKS = { toPass: 30, toFail: 3 };
const DEFAULT_UNHEALTHY_AFTER = "30s";
const CHECK_MS_MAX = 5000;
/** Docker accepts a connection for a container, and only then finds that nothing listens. */
const TCP_STAYS_OPEN_MS = 200;

export interface HealthWatch {
  endpoints(): Endpoint[];
  clock: Clock;
  signal: AbortSignal;
  /** Called once, when the task has stayed up, or kept passing its check, for `HealthyAfter`. */
  onHealthy(): void;
}

/**
 * Watches a service that has just started. A task with a check is watched for as long as it runs.
 * @throws a `RunError` once the task is unhealthy, or the signal's reason.
 */
export async function watchHealth(assignment: Assignment, watch: HealthWatch): Promise<void> {
  const { HealthCheck } = taskOf(assignment);
  if (HealthCheck) return keepChecking(assignment, HealthCheck, watch);
  if (!assignment.update) return;
  await sleep(watch.clock, healthyAfterMs(assignment.spec), watch.signal);
  watch.onHealthy();
}

async function keepChecking(
  assignment: Assignment,
  healthCheck: HealthCheck,
  watch: HealthWatch,
): Promise<never> {
  const { clock, signal } = watch;
  const { Type, Deadline, UnhealthyAfter = DEFAULT_UNHEALTHY_AFTER } = healthCheck;
  const [toPassMs, toFailMs] = [healthyAfterMs(assignment.spec), parseDuration(UnhealthyAfter)];
  const deadlineMs = clock.monotonicMs() + parseDuration(Deadline);
  let stage: "starting" | "passed" | "healthy" = "starting";
  /** The result of the latest checks, and since when it has been the same. */
  let streak = { isPassing: false, sinceMs: clock.monotonicMs() };
  for (;;) {
    const problem = await problemWith(assignment, healthCheck, watch);
    signal.throwIfAborted();
    const [isPassing, nowMs] = [problem === undefined, clock.monotonicMs()];
    if (isPassing !== streak.isPassing) streak = { isPassing, sinceMs: nowMs };
    const unhealthy = (what: string, field: string): RunError =>
      new RunError(
        "Unhealthy",
        `The task ${what}: ${problem}`,
        `See its output with \`dunlin job logs\`, or raise HealthCheck.${field}.`,
      );

    if (isPassing) {
      if (stage !== "healthy") {
        stage = nowMs - streak.sinceMs >= toPassMs ? "healthy" : "passed";
        if (stage === "healthy") watch.onHealthy();
      }
    } else if (stage === "starting") {
      if (nowMs >= deadlineMs)
        throw unhealthy(`did not pass its ${Type} check within ${Deadline}`, "Deadline");
    } else if (nowMs - streak.sinceMs >= toFailMs)
      throw unhealthy(`failed its ${Type} check for ${UnhealthyAfter}`, "UnhealthyAfter");
    // A version whose check keeps flapping would otherwise block its rollout for ever.
    else if (stage === "passed" && assignment.update && nowMs >= deadlineMs + toPassMs)
      throw unhealthy(
        `never kept passing its ${Type} check for ${formatDuration(toPassMs)}`,
        "Deadline",
      );

    const wantedMs = Math.min(
      { starting: 0, passed: toPassMs / CHECKS.toPass, healthy: INTERVAL_MS.max }[stage],
      toFailMs / CHECKS.toFail,
      INTERVAL_MS.max,
    );
    await sleep(clock, Math.max(wantedMs, INTERVAL_MS.min), signal);
  }
}

/** Checks the task once. Returns undefined if the check passes. */
async function problemWith(
  assignment: Assignment,
  healthCheck: HealthCheck,
  { endpoints, clock, signal }: HealthWatch,
): Promise<string | undefined> {
  const { Port } = healthCheck;
  const { Ports } = taskOf(assignment).Network;
  const host = bareHost(Ports?.find(({ Name }) => Name === Port)?.HostNetwork ?? "127.0.0.1");
  const [address] = endpoints().find(({ name }) => name === Port)?.addresses ?? [];
  const port = Number(address?.split(":").at(-1));
  if (!port) return "it never opened its port";
  return withDeadline(clock, { afterMs: CHECK_MS_MAX, signal }, (timeout) =>
    check(healthCheck, { host, port }, clock, timeout).then(
      () => undefined,
      (error: unknown) =>
        timeout.aborted
          ? `it did not answer within ${formatDuration(CHECK_MS_MAX)}`
          : messageOf(error),
    ),
  );
}

async function check(
  { Type, Path = "/" }: HealthCheck,
  address: { host: string; port: number },
  clock: Clock,
  signal: AbortSignal,
): Promise<void> {
  const connection =
    Type === "HTTP" ? get({ ...address, path: Path, agent: false }) : connect(address);
  connection.on("error", () => {});
  try {
    if (Type === "HTTP") {
      const [{ statusCode }] = await once(connection, "response", { signal });
      if (statusCode >= 400) throw new Error(`it answered ${statusCode}`);
      return;
    }
    await once(connection, "connect", { signal });
    let hasSentData = false;
    connection.on("data", () => {
      hasSentData = true;
    });
    await sleep(clock, TCP_STAYS_OPEN_MS, signal);
    if (connection.destroyed && !hasSentData) throw new Error("it closed the connection at once");
  } finally {
    connection.destroy();
  }
}
