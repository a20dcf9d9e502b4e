import { type HttpRequest, REQUEST_BODY_BYTES_MAX } from "../runner-protocol.ts";
import { Pipe, PipeError } from "./pipe.ts";

/** The agent reads a head outside the task's memory limit. */
const HEAD_CHARACTERS_MAX = 65_536;

/** Starts a script's HTTP request. */
export function openRequest(request: Omit<HttpRequest, "kind">, body: Uint8Array): Pipe {
  if (body.length > REQUEST_BODY_BYTES_MAX)
    throw new PipeError("limit", `a request's body may have ${REQUEST_BODY_BYTES_MAX} bytes`);
  checkHeadSize(request);
  return Pipe.open({ kind: "request", ...request }, body);
}

export function checkHeadSize(head: object): void {
  if (JSON.stringify(head).length > HEAD_CHARACTERS_MAX)
    throw new PipeError(
      "limit",
      `a URL and its headers may have ${HEAD_CHARACTERS_MAX} characters`,
    );
}
