import { type Http, readBytes, textBody } from "../../../core/remote/http.ts";
import { loginFor } from "../../../core/remote/web.ts";
import { ANSWER_BYTES_MAX, oneLine, type Probe, parseAnswer } from "./contract.ts";

/** Posts the question to the operator's URL. A JSON answer decides, or else the status does. */
export function httpProbe(http: Http, url: URL): Probe {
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
