import { once } from "node:events";
import { connect } from "node:tls";
import { type Clock, sleep } from "../../core/platform/clock.ts";
import { abortable } from "../../core/platform/promises.ts";
import { BROKER_NAME } from "../../core/protocol/enrolment.ts";
import type { TlsCredentials } from "../../core/protocol/keys.ts";
import { type Finding, ok, problem } from "./finding.ts";
import { dial, type Route, reach, type Server } from "./reach.ts";

const REFUSAL_WAIT_MS_MIN = 250;

/** Stops after the TLS handshake, because an MQTT session would take over the agent's client ID. */
export function checkBroker(
  url: string,
  tls: Pick<TlsCredentials, "ca"> | TlsCredentials,
  clock: Clock,
  route: Route,
): Promise<Finding> {
  const server: Server = { ...route, role: "broker", url };
  return reach(server, async (signal) => {
    const startMs = clock.monotonicMs();
    const socket = connect({ ...tls, socket: await dial(server, signal), servername: BROKER_NAME });
    const dropped = new Promise<true>((resolve) => {
      for (const event of ["error", "end", "close"]) socket.on(event, () => resolve(true));
    });
    try {
      await abortable(once(socket, "secureConnect"), signal);
      if (!("cert" in tls)) return ok(`${url} answers, and is this fleet's`);
      // Under TLS 1.3, a refusal of the client's certificate comes a round trip after the handshake.
      socket.resume();
      const waitMs = Math.max(REFUSAL_WAIT_MS_MIN, clock.monotonicMs() - startMs);
      if (!(await Promise.race([dropped, sleep(clock, waitMs)])))
        return ok(`${url} answers, and accepts the device's certificate`);
      return problem(
        `${url} is this fleet's, but refuses the device's certificate`,
        "Check the clock of the broker's machine, and see the broker's log.",
      );
    } finally {
      socket.destroy();
    }
  });
}
