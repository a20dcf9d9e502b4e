import { formatDuration } from "../../../core/base/duration.ts";
import { messageOf } from "../../../core/base/errors.ts";
import { type Clock, withDeadline } from "../../../core/platform/clock.ts";
import { Http } from "../../../core/remote/http.ts";
import type { BidStrategy, Hold } from "../strategies.ts";
import { type Probe, questionFor } from "./contract.ts";
import { execProbe } from "./exec-probe.ts";
import { httpProbe } from "./http-probe.ts";

const DEFAULT_TIMEOUT_MS = 10_000;

export interface ProbeSettings {
  probeExec?: string;
  probeHttp?: string;
  /** The timeout for both probes together. */
  probeTimeoutMs?: number;
}

export function hasProbes({ probeExec, probeHttp }: ProbeSettings): boolean {
  return Boolean(probeExec || probeHttp);
}

/** Asks the operator's probes in turn. Every refusal is temporary, so they are asked again later. */
export function probePolicy(settings: ProbeSettings, clock: Clock): BidStrategy {
  const { probeExec, probeHttp, probeTimeoutMs: afterMs = DEFAULT_TIMEOUT_MS } = settings;
  const probes = new Map<string, Probe>();
  if (probeExec) probes.set("exec", execProbe(probeExec));
  if (probeHttp)
    probes.set("HTTP", httpProbe(new Http({ stallMs: 2 * afterMs }), new URL(probeHttp)));
  const timedOut = (): Error => new Error(`it took more than ${formatDuration(afterMs)}`);

  return (request) =>
    withDeadline(clock, { afterMs, signal: request.signal, reason: timedOut }, async (signal) => {
      let hold: Hold | undefined;
      for (const [kind, probe] of probes) {
        try {
          const { shouldBid, shouldWait, reason } = await probe(questionFor(request), signal);
          if (shouldWait) hold = { waitsBecause: reason ?? `its ${kind} probe said to wait` };
          else if (!shouldBid) {
            const why = reason ? `: ${reason}` : "";
            return { reason: `was told not to bid by its ${kind} probe${why}`, temporary: true };
          }
        } catch (error) {
          const reason = `got no answer from its ${kind} probe: ${messageOf(error)}`;
          return { reason, temporary: true };
        }
      }
      return hold;
    });
}
