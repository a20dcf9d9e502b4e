import { type Http, readBytes, textBody } from "../../../core/remote/http.ts";
import { loginFor } from "../../../core/remote/web.ts";
import { ANSWER_BYTES_MAX, oneLine, type Probe, parseAnswer } from "./contract.ts";

/** Posts the question to the owner's URL. An answer in JSON decides, and otherwise the status does. */
export function httpProbe(http: Http, url: URL): Probe {
  const headers = { "content-type": "application/json", ...loginFor(url) };
  return async (question, signal) => {
    const body = textBody(JSON.stringify(question));
    const reply = await http.send({ method: "POST", url, headers, body, signal });
    const text = (await readBytes(reply, ANSWER_BYTES_MAX)).toString();
    const answer = parseAnswer(text);
    const type = reply.headers["content-type"] ?? "";
    // A redirect is no yes either: it tends to lead to a login page.
    if (reply.status >= 300) {
      const said = answer?.reason ?? (type.includes("html") ? undefined : oneLine(text));
      return { shouldBid: false, reason: `status ${reply.status}${said ? `, ${said}` : ""}` };
    }
    if (/^application\/json\b/i.test(type)) {
      if (answer) return answer;
      throw new Error("its answer is not JSON");
    }
    // A no that came under the wrong Content-Type is still a no.
    return { ...answer, shouldBid: answer?.shouldBid ?? true };
  };
}
