import { finished, pipeline } from "node:stream/promises";
import * as z from "zod";
import { FileListing } from "../../../core/api/replies/index.ts";
import { DunlinError, invalid } from "../../../core/base/errors.ts";
import { FILE_MODE, formatMode } from "../../../core/base/file-mode.ts";
import { MiB } from "../../../core/base/units.ts";
import { matching, text, validate } from "../../../core/jobfile/schema/fields.ts";
import type { TunnelRequest } from "../../../core/model/tunnel.ts";
import { whenAborted } from "../../../core/platform/promises.ts";
import type { TunnelStream } from "../../../core/remote/tunnel-stream.ts";
import { bodyChunks, readJson } from "../../http/request-body.ts";
import { offsetOfRange, streamResponse } from "../../http/streams.ts";
import { disconnectSignal, type RouteContext, type Services } from "../framework/context.ts";
import { nodeParam, ONE_NODE } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { parameter } from "../framework/parameters.ts";

const LISTING_BYTES_MAX = 8 * MiB;

const PATH = parameter("path", text(4096), "A full path on the node, under an --allow-path");
const AFTER = parameter("next_token", text(1024), "The NextToken of the page before");
const MODE = parameter(
  "mode",
  matching(FILE_MODE, "a mode", "Write it like 0644."),
  "The permissions, if the file is new; 0644 by default",
);

/** A node's words go into headers, so they are checked. */
const openedFileSchema = z.object({
  bytes: z.int().nonnegative(),
  offset: z.int().nonnegative(),
  mode: z.int().min(0).max(0o777),
  tag: z.string().regex(/^[\w-]{1,128}$/),
});

/** The files under a node's allowed paths. */
export function nodeFileRoutes(add: AddRoute, { writer, tunnels }: Services): void {
  /** `action` is the start of the entry in the audit log. */
  async function open(
    c: RouteContext,
    request: TunnelRequest,
    action?: string,
  ): Promise<TunnelStream> {
    const { id: nodeId } = await nodeParam(c, writer);
    const audit = action ? { by: c.var.caller.name, message: `${action} ${nodeId}` } : undefined;
    const signal = disconnectSignal(c);
    const tunnel = await tunnels.open({ nodeId, request, audit, signal });
    whenAborted(signal, () => tunnel.destroy());
    return tunnel;
  }

  add("GET nodes/:id/files", {
    id: "listNodeFiles",
    summary: "A directory on a node, or without a path the paths that it allows",
    role: "admin",
    parameters: [...ONE_NODE, PATH, AFTER],
    reply: "FileListing",
    async handle(c) {
      const tunnel = await open(c, { kind: "list", path: PATH.of(c), after: AFTER.of(c) });
      const chunks: Buffer[] = [];
      let bytes = 0;
      for await (const chunk of tunnel.end()) {
        bytes += chunk.length;
        if (bytes > LISTING_BYTES_MAX) throw invalid("The node's listing is too large", "");
        chunks.push(chunk);
      }
      return validate(FileListing, readJson(Buffer.concat(chunks)), "The node's listing");
    },
  });

  add("GET nodes/:id/files/content", {
    id: "readNodeFile",
    summary: "Downloads a file from a node. Range with If-Range resumes a download",
    role: "admin",
    parameters: [...ONE_NODE, PATH],
    streams: ["application/octet-stream"],
    also: { 206: "The rest of the file" },
    async handle(c) {
      const path = pathOf(c);
      const wanted = offsetOfRange(c.req.header("Range"));
      const resume = { offset: wanted, tag: c.req.header("If-Range")?.replaceAll('"', "") ?? "" };
      const tunnel = await open(c, { kind: "read", path, resume }, `Asked to copy ${path} from`);
      const opened = validate(openedFileSchema, await tunnel.opened, "The node's answer");
      const { bytes, offset, mode, tag } = opened;
      return streamResponse(exactly(bytes - offset, tunnel.end()), {
        status: offset > 0 ? 206 : 200,
        headers: {
          "Content-Type": "application/octet-stream",
          "X-Content-Type-Options": "nosniff",
          "Content-Length": String(bytes - offset),
          ETag: `"${tag}"`,
          "Dunlin-Mode": formatMode(mode),
          ...(offset > 0 && { "Content-Range": `bytes ${offset}-${bytes - 1}/${bytes}` }),
        },
      });
    },
  });

  add("PUT nodes/:id/files/content", {
    id: "writeNodeFile",
    summary: "Replaces a file on a node, once all of the body has arrived there",
    role: "admin",
    parameters: [...ONE_NODE, PATH, MODE],
    takes: "file",
    reply: "FileWriteReply",
    async handle(c) {
      const [path, mode, length] = [pathOf(c), MODE.of(c), c.req.header("Content-Length")];
      const request = {
        kind: "write",
        path,
        mode: mode === undefined ? undefined : Number.parseInt(mode, 8),
        bytes: length === undefined ? undefined : Number(length),
      } as const;
      const tunnel = await open(c, request, `Asked to copy ${path} to`);
      // The node ends its side once the file is in place.
      await Promise.all([pipeline(bodyChunks(c.env.incoming), tunnel), finished(tunnel.resume())]);
      return { Path: path };
    },
  });
}

function pathOf(c: RouteContext): string {
  const path = PATH.of(c);
  if (path === undefined) throw invalid("path: is missing", "Add ?path=/var/log/app/app.log.");
  return path;
}

/** A body must match its `Content-Length`, whatever the node sends. */
async function* exactly(bytes: number, chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let left = bytes;
  for await (const chunk of chunks) {
    left -= chunk.length;
    if (left < 0) break;
    yield chunk;
  }
  if (left !== 0)
    throw new DunlinError("ServiceUnavailable", "The file changed while it was read", "Try again.");
}
