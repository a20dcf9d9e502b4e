import { formatDuration } from "../../../core/base/duration.ts";
import { messageOf } from "../../../core/base/errors.ts";
import { type Clock, withDeadline } from "../../../core/platform/clock.ts";
import { Http, readBytes, textBody } from "../../../core/remote/http.ts";
import { loginFor } from "../../../core/remote/web.ts";
import { type BidStrategy, forEveryTask, type Hold } from "../strategies.ts";
import { ANSWER_BYTES_MAX, oneLine, type Probe, parseAnswer, questionFor } from "./contract.ts";
import { execProbe } from "./exec-probe.ts";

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

/** Asks the operator's probes about each task. Every refusal is temporary, so they are asked again later. */
export function probePolicy(settings: ProbeSettings, clock: Clock): BidStrategy {
  const { probeExec, probeHttp, probeTimeoutMs: afterMs = DEFAULT_TIMEOUT_MS } = settings;
  const probes = new Map<string, Probe>();
  if (probeExec) probes.set("exec", execProbe(probeExec));
  if (probeHttp)
    probes.set("HTTP", httpProbe(new Http({ stallMs: 2 * afterMs }), new URL(probeHttp)));
  const timedOut = (): Error => new Error(`it took more than ${formatDuration(afterMs)}`);

  return forEveryTask((request) =>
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
    }),
  );
}

/** Posts the question to the operator's URL. A JSON answer decides, or else the status does. */
function httpProbe(http: Http, url: URL): Probe {
  const headers = { "content-type": "application/json", ...loginFor(url) };
  return async (question, signal) => {
    const body = textBody(JSON.stringify(question));
    const reply = await http.send({ method: "POST", url, headers, body, signal });
    const text = (await readBytes(reply, ANSWER_BYTES_MAX)).toString();
    const answer = parseAnswer(text);
    const type = reply.headers["content-type"] ?? "";
    // A redirect counts as a refusal, because it often leads to a login page.
    if (reply.status >= 300) {
      const detail = answer?.reason ?? (type.includes("html") ? undefined : oneLine(text));
      return { shouldBid: false, reason: `status ${reply.status}${detail ? `, ${detail}` : ""}` };
    }
    if (/^application\/json\b/i.test(type)) {
      if (answer) return answer;
      throw new Error("its answer is not JSON");
    }
    // A refusal counts even if it has the wrong Content-Type.
    return { ...answer, shouldBid: answer?.shouldBid ?? true };
  };
}
