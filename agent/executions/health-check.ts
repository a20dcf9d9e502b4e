import { once } from "node:events";
import { get } from "node:http";
import { connect } from "node:net";
import { parseDuration } from "../../core/model/duration.ts";
import { messageOf } from "../../core/model/errors.ts";
import { RunError } from "../../core/model/failure.ts";
import { bareHost } from "../../core/model/hosts.ts";
import type { Endpoint } from "../../core/model/network.ts";
import { updatePolicyOf } from "../../core/model/rollout.ts";
import type { HealthCheck } from "../../core/model/task.ts";
import { type Clock, sleep, withDeadline } from "../../core/platform/clock.ts";
import { type Assignment, taskOf } from "../../core/protocol/messages.ts";

const CHECK_INTERVAL_MS = 500;
const CHECK_MS_MAX = 5000;
/** Docker accepts a connection on a container's behalf, and only then finds that nothing listens. */
const TCP_STAYS_OPEN_MS = 200;

/**
 * Resolves once a service that has just started is healthy: when it passes its check, or without one,
 * when it has been up for `HealthyAfter`.
 * @throws a `RunError` at the check's deadline, or the signal's reason.
 */
export async function whenHealthy(
  assignment: Assignment,
  endpoints: () => Endpoint[],
  clock: Clock,
  signal: AbortSignal,
): Promise<void> {
  const { HealthCheck, Network } = taskOf(assignment);
  if (!HealthCheck)
    return sleep(clock, parseDuration(updatePolicyOf(assignment.spec).HealthyAfter), signal);

  const host =
    Network.Ports?.find(({ Name }) => Name === HealthCheck.Port)?.HostNetwork ?? "127.0.0.1";
  const endsAtMs = clock.monotonicMs() + parseDuration(HealthCheck.Deadline);
  let problem = "it never opened its port";
  while (clock.monotonicMs() < endsAtMs) {
    const port = Number(
      endpoints()
        .find(({ name }) => name === HealthCheck.Port)
        ?.addresses[0]?.split(":")
        .at(-1),
    );
    try {
      const checking = (patience: AbortSignal): Promise<void> =>
        check(HealthCheck, { host: bareHost(host), port }, clock, patience);
      if (port) return await withDeadline(clock, { afterMs: CHECK_MS_MAX, signal }, checking);
    } catch (error) {
      problem = messageOf(error);
    }
    await sleep(clock, CHECK_INTERVAL_MS, signal);
  }
  throw new RunError(
    "Unhealthy",
    `The task did not pass its ${HealthCheck.Type} check within ${HealthCheck.Deadline}: ${problem}`,
    "See its output with `dunlin job logs`, or raise HealthCheck.Deadline.",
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
    let hasSpoken = false;
    connection.on("data", () => {
      hasSpoken = true;
    });
    await sleep(clock, TCP_STAYS_OPEN_MS, signal);
    if (connection.destroyed && !hasSpoken) throw new Error("it closed the connection at once");
  } finally {
    connection.destroy();
  }
}
