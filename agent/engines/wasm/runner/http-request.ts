import { KiB } from "../../../../core/base/units.ts";
import { type Problem, REQUEST_BODY_BYTES_MAX } from "../runner-protocol.ts";
import { Pipe, PipeError } from "../to-host/pipe.ts";
import { WasiError } from "../wasip1/abi.ts";
import { GuestMemory } from "../wasip1/guest-memory.ts";

/** Bacalhau's import for core modules. */
export const HTTP_IMPORT = { module: "wasi:http/requests", name: "http_request" };

const METHODS = ["GET", "POST", "PUT", "DELETE", "HEAD", "OPTIONS", "PATCH"];
const RESULTS = { ok: 0, invalidUrl: 1, network: 2, tooLarge: 5, badInput: 6, memory: 7 };
const RESULT_OF: Partial<Record<Problem, number>> = {
  timeout: 3,
  denied: 4,
  invalid: RESULTS.badInput,
};
const HEAD_BYTES_MAX = 64 * KiB;

export function bindHttpRequest(
  memoryOf: () => WebAssembly.Memory | undefined,
): (...args: number[]) => number {
  return (...args) => {
    try {
      return request(
        new GuestMemory(memoryOf()?.buffer),
        args.map((arg) => arg >>> 0),
      );
    } catch (error) {
      if (error instanceof PipeError) return RESULT_OF[error.problem] ?? RESULTS.network;
      if (error instanceof WasiError) return RESULTS.memory;
      throw error;
    }
  };
}

function request(memory: GuestMemory, args: number[]): number {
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
  // Each length holds its buffer's capacity on entry.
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
  const pipe = Pipe.open(
    { kind: "request", method: METHODS[method] ?? "GET", url, headers, followsRedirects: true },
    memory.bytes(bodyAt, bodyLength),
  );
  try {
    const { status = 0, headers: replied = [] } = pipe.take(true).head;
    let [filled, received] = [0, 0];
    // A guest that passes an empty body buffer does not want the body.
    while (bodyBuffer.length > 0 && received === filled) {
      const { bytes } = pipe.take(true);
      if (!bytes) break;
      received += bytes.length;
      filled += fill(bodyBuffer.subarray(filled), bytes);
    }
    const lines = replied.map(([name, value]) => `${name}: ${value}`).join("\n");
    memory.setU32(headersLengthAt, fill(headerBuffer, Buffer.from(lines, "latin1")));
    memory.setU32(bodyLengthAt, filled);
    if (statusAt) memory.setU32(statusAt, status);
    const isCut =
      received > filled || (headerBuffer.length > 0 && lines.length > headerBuffer.length);
    return isCut ? RESULTS.tooLarge : RESULTS.ok;
  } finally {
    pipe.close();
  }
}

function fill(buffer: Uint8Array, bytes: Uint8Array): number {
  const fitting = bytes.subarray(0, buffer.length);
  buffer.set(fitting);
  return fitting.length;
}
