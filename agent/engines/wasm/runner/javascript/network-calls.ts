import type { HeaderList, ItemMeta } from "../../runner-protocol.ts";
import { Pipe } from "../../to-host/pipe.ts";
import { checkHeadSize, openRequest } from "../../to-host/request.ts";
import { callHost, notifyHost } from "../../to-host/stdio.ts";
import { sleepSync } from "../../wasip1/poll.ts";
import { bytesOf } from "./file-calls.ts";
import { type NetworkCalls, PUT_BYTES_MAX } from "./host-interface.ts";

/** The agent reads these messages outside the task's memory limit. */
const WAITS_MAX = 1024;

export const networkCalls: NetworkCalls = {
  request(method, url, headers, follows, given) {
    const head = { method: String(method), url: String(url), headers: headerListOf(headers) };
    const handling = { followsRedirects: follows === true, decompresses: true };
    return openRequest({ ...head, ...handling }, bytesOf(given)).readable.handle;
  },
  serve: () => Pipe.open({ kind: "serve" }).readable.handle,
  take(handle, blocks) {
    const { head, bytes } = new Pipe(Number(handle)).take(blocks === true);
    return [head, bytes];
  },
  put: (handle, meta, data) =>
    new Pipe(Number(handle)).put({ meta: headOf(meta), bytes: partOf(data) }),
  finish: (handle, meta, data) =>
    notifyHost({ op: "finish", handle: Number(handle), meta: headOf(meta) }, data && partOf(data)),
  closeChannel: (handle) => new Pipe(Number(handle)).close(),
  wait(given, givenMs) {
    const ms = givenMs === undefined ? undefined : Math.max(0, Number(givenMs) || 0);
    const waits = given.slice(0, WAITS_MAX).map(({ handle, op }) => ({
      handle: Number(handle),
      op: op === "put" || op === "hangUp" ? op : ("take" as const),
    }));
    if (waits.length > 0) return callHost({ op: "wait", waits, ms }).head.ready ?? [];
    sleepSync(ms ?? 0);
    return [];
  },
};

function headOf(given: ItemMeta | undefined): ItemMeta | undefined {
  const meta = given && { status: Number(given.status), headers: headerListOf(given.headers) };
  checkHeadSize(meta ?? {});
  return meta;
}

function partOf(data: Uint8Array): Uint8Array {
  const bytes = bytesOf(data);
  if (bytes.length > PUT_BYTES_MAX) throw new RangeError("The part is too large");
  return bytes;
}

function headerListOf(headers: HeaderList = []): HeaderList {
  return headers.map(([name, value]) => [String(name), String(value)]);
}
