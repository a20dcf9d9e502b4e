import type { NotificationView } from "../../../core/api/replies/index.ts";
import { fields, flag, text } from "../../../core/jobfile/schema/fields.ts";
import { publicPartOf } from "../../../core/remote/web.ts";
import { requireRole } from "../../access/caller.ts";
import { FLEET, type Notification } from "../../notifications/notifier.ts";
import { formatSigningKey } from "../../notifications/webhook.ts";
import { keys } from "../../state/layout.ts";
import type { Services } from "../framework/context.ts";
import { jobNamedBy } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { PAGING, pageToken, pagingParams } from "../framework/paging.ts";
import { NAMESPACE, namespaceFilter, oneNamespace, parameter } from "../framework/parameters.ts";

const keyRequestSchema = fields({ Fleet: flag.default(false), Rotate: flag.default(false) });
const JOB = parameter("job", text(1024), "A job's ID or name");

export function notificationRoutes(add: AddRoute, { notifier, records }: Services): void {
  add("GET notifications", {
    id: "listNotifications",
    summary: "Webhooks, delivered or not",
    parameters: [NAMESPACE, JOB, ...PAGING],
    reply: "NotificationListing",
    async handle(c) {
      const isListed = namespaceFilter(c);
      const reference = JOB.of(c);
      const job = reference === undefined ? undefined : await jobNamedBy(c, records, reference);
      const { items, cursor, hasMore } = await records.page<Notification>(keys.notification(), {
        ...pagingParams(c),
        accept: ({ namespace, jobId }) =>
          isListed(namespace) &&
          (namespace !== FLEET || c.var.caller.role === "admin") &&
          (!job || job.id === jobId),
      });
      const NextToken = hasMore ? pageToken(cursor) : "";
      return { Items: items.map(notificationView), NextToken };
    },
  });

  add("POST notifications/key", {
    id: "getSigningKey",
    summary: "The key that signs webhooks, or a new one",
    parameters: [NAMESPACE],
    reply: "SigningKey",
    fields: keyRequestSchema,
    async handle(c, { Fleet, Rotate }) {
      if (Fleet) requireRole(c.var.caller, "admin");
      const namespace = Fleet ? FLEET : oneNamespace(c);
      if (Rotate) await notifier.changeSigningKey(namespace, c.var.caller.name);
      return { Key: formatSigningKey(await notifier.signingKey(namespace)) };
    },
  });
}

function notificationView(notification: Notification): NotificationView {
  const { id, type, namespace, jobId, url, state, attempts, problem, createdAtMs } = notification;
  return {
    ID: id,
    Type: type,
    Namespace: namespace,
    JobID: jobId,
    URL: publicPartOf(new URL(url)),
    State: state,
    Attempts: attempts,
    Problem: problem,
    CreatedAt: new Date(createdAtMs).toISOString(),
  };
}
