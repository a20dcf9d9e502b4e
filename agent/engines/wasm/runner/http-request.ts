import { KiB } from "../../../../core/model/resources.ts";
import { type HttpProblem, REQUEST_BODY_BYTES_MAX } from "../runner-protocol.ts";
import { WasiError } from "../wasi/abi.ts";
import { GuestMemory } from "../wasi/guest-memory.ts";
import type { CallHost } from "./channel.ts";

/** Bacalhau's import for core modules. */
export const HTTP_IMPORT = { module: "wasi:http/requests", name: "http_request" };

const METHODS = ["GET", "POST", "PUT", "DELETE", "HEAD", "OPTIONS", "PATCH"];
const RESULTS = { ok: 0, invalidUrl: 1, tooLarge: 5, badInput: 6, memory: 7 };
const RESULT_OF: Record<HttpProblem, number> = {
  network: 2,
  timeout: 3,
  denied: 4,
  invalid: RESULTS.badInput,
};
const HEAD_BYTES_MAX = 64 * KiB;

export function bindHttpRequest(
  callHost: CallHost,
  memoryOf: () => WebAssembly.Memory | undefined,
): (...args: number[]) => number {
  return (...args) => {
    try {
      return request(
        callHost,
        new GuestMemory(memoryOf()),
        args.map((arg) => arg >>> 0),
      );
    } catch (error) {
      if (error instanceof WasiError) return RESULTS.memory;
      throw error;
    }
  };
}

function request(callHost: CallHost, memory: GuestMemory, args: number[]): number {
  const [
    method = 0,
    urlAt = 0,
    urlLength = 0,
    headersAt = 0,
    headersLength = 0,
    bodyAt = 0,
    bodyLength = 0,
    ...outputs
  ] = args;
  const [headersOut, headersLengthAt, bodyOut, bodyLengthAt, statusAt] = outputs;
  if (!headersOut || !headersLengthAt || !bodyOut || !bodyLengthAt) return RESULTS.badInput;
  if (urlLength + headersLength > HEAD_BYTES_MAX || bodyLength > REQUEST_BODY_BYTES_MAX)
    return RESULTS.tooLarge;
  // Each length holds its buffer's capacity on entry. What does not fit is cut, as in Bacalhau.
  const bufferAt = (at: number, lengthAt: number): Uint8Array =>
    memory.bytes(at, memory.view(lengthAt, 4).getUint32(0, true));
  const [headerBuffer, bodyBuffer] = [
    bufferAt(headersOut, headersLengthAt),
    bufferAt(bodyOut, bodyLengthAt),
  ];

  const url = Buffer.from(memory.bytes(urlAt, urlLength)).toString();
  if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) return RESULTS.invalidUrl;
  const headers = [
    ...Buffer.from(memory.bytes(headersAt, headersLength))
      .toString("latin1")
      .matchAll(/^([^:\r\n]+):(.*)$/gm),
  ].map(([, name = "", value = ""]): [string, string] => [name.trim(), value.trim()]);
  const call = {
    op: "send",
    method: METHODS[method] ?? "GET",
    url,
    headers,
    followsRedirects: true,
  } as const;
  const { http, problem } = callHost(call, memory.bytes(bodyAt, bodyLength)).head;
  if (!http) return RESULT_OF[problem ?? "network"];

  let filled = 0;
  try {
    while (filled < bodyBuffer.length) {
      const { head, bytes } = callHost({ op: "read", handle: http.handle });
      if (head.problem) return RESULT_OF[head.problem];
      if (!bytes) break;
      filled += fill(bodyBuffer.subarray(filled), bytes);
    }
  } finally {
    callHost({ op: "close", handle: http.handle });
  }
  const lines = http.headers.map(([name, value]) => `${name}: ${value}`).join("\n");
  memory.setU32(headersLengthAt, fill(headerBuffer, Buffer.from(lines, "latin1")));
  memory.setU32(bodyLengthAt, filled);
  if (statusAt) memory.setU32(statusAt, http.status);
  return RESULTS.ok;
}

function fill(buffer: Uint8Array, bytes: Uint8Array): number {
  const fitting = bytes.subarray(0, buffer.length);
  buffer.set(fitting);
  return fitting.length;
}
