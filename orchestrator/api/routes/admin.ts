import { bodyChunks } from "../../http/request-body.ts";
import { streamResponse } from "../../http/streams.ts";
import type { Services } from "../framework/context.ts";
import type { AddRoute } from "../framework/operation.ts";
import { PAGING, pageToken, pagingParams } from "../framework/paging.ts";

/** The audit log, backups and restores. */
export function adminRoutes(add: AddRoute, { records, backups }: Services): void {
  add("GET audit", {
    id: "listAudit",
    summary: "Who changed what",
    role: "admin",
    parameters: PAGING,
    reply: "AuditListing",
    async handle(c) {
      const { items, cursor, hasMore } = await records.audit(pagingParams(c));
      const Items = items.map(({ atMs, by, message }) => ({
        Time: new Date(atMs).toISOString(),
        By: by,
        Message: message,
      }));
      return { Items, NextToken: hasMore ? pageToken(cursor) : "" };
    },
  });

  // A backup holds the fleet's keys, so it is a POST, which a link on a web page can't trigger.
  add("POST backup", {
    id: "makeBackup",
    summary: "A backup, with the fleet's keys",
    role: "admin",
    streams: ["application/gzip"],
    handle: (c) =>
      streamResponse(backups.make(c.var.caller.name), {
        headers: { "Content-Type": "application/gzip" },
      }),
  });

  add("POST restore", {
    id: "restoreBackup",
    summary: "Replaces all that is stored with a backup",
    role: "admin",
    takes: "archive",
    reply: "RestoreReply",
    async handle(c) {
      const { incoming, outgoing } = c.env;
      const answered = new Promise<void>((resolve) => outgoing.once("close", resolve));
      const archive = bodyChunks(incoming);
      const { madeAtMs, warnings } = await backups.restore(archive, c.var.caller.name, answered);
      return { MadeAt: new Date(madeAtMs).toISOString(), Warnings: warnings };
    },
  });
}
