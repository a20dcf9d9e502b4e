import { EVENT_KINDS, type FleetEvent } from "../../../core/api/fleet-event.ts";
import { DunlinError, invalid } from "../../../core/base/errors.ts";
import { oneOf, text } from "../../../core/jobfile/schema/fields.ts";
import type { FeedItem, Position } from "../../feed/feed.ts";
import { streamResponse } from "../../http/streams.ts";
import { disconnectSignal, type RouteContext, type Services } from "../framework/context.ts";
import type { AddRoute } from "../framework/operation.ts";
import { NAMESPACE, namespaceFilter, parameter, wordsParameter } from "../framework/parameters.ts";

/** An idle stream gets a message this often, so that proxies keep it open. */
const KEEPALIVE_MS = 15_000;
const STREAMS_MAX = 1000;

const GAP = {
  Message: "Some events are no longer stored, or a backup was restored",
  Hint: "Read the jobs and the nodes again.",
};
const HEADERS = {
  "Content-Type": "text/event-stream",
  "Cache-Control": "no-store",
  "X-Accel-Buffering": "no",
};

const AFTER = parameter(
  "after",
  text(64),
  "An event's ID, or start. By default it starts with the next one",
);
const LAST_EVENT_ID = parameter(
  "Last-Event-ID",
  text(64),
  "The same as `after`. A browser sends this header when it reconnects",
  "header",
);
const KINDS = wordsParameter("kind", oneOf(EVENT_KINDS), "Only these kinds");
const JOB = parameter("job", text(256), "A job's name, or the start of its ID");
const JOB_SET = parameter("job_set", text(256), "Only the jobs of this set");
const NODE = parameter("node", text(256), "A node's name");

/** Server-sent events for jobs, job sets and nodes. */
export function eventRoutes(add: AddRoute, services: Services): void {
  const { feed, clock } = services;
  let streams = 0;

  async function* render(
    items: AsyncIterable<FeedItem>,
    isWanted: (event: FleetEvent) => boolean,
  ): AsyncGenerator<Uint8Array> {
    streams++;
    try {
      let markedAtMs = clock.monotonicMs();
      for await (const { position, event } of items) {
        const isOverdue = clock.monotonicMs() - markedAtMs >= KEEPALIVE_MS;
        if (isOverdue) markedAtMs = clock.monotonicMs();
        const id = `id: ${position.number}-${position.tag}\n`;
        if (event === "gap") yield Buffer.from(`${id}event: gap\ndata: ${JSON.stringify(GAP)}\n\n`);
        else if (event !== "quiet" && isWanted(event))
          yield Buffer.from(`${id}event: ${event.Kind}\ndata: ${JSON.stringify(event)}\n\n`);
        // A message with only an ID advances the client's position past the events that were filtered out.
        else if (event === "quiet" || isOverdue) yield Buffer.from(`${id}\n`);
      }
    } finally {
      streams--;
    }
  }

  add("GET events", {
    id: "watchEvents",
    summary: "Server-sent events for jobs, executions and nodes",
    parameters: [AFTER, LAST_EVENT_ID, KINDS, NAMESPACE, JOB, JOB_SET, NODE],
    streams: ["text/event-stream"],
    handle(c) {
      if (streams >= STREAMS_MAX)
        throw new DunlinError(
          "ResourceExhausted",
          `${STREAMS_MAX} event streams are open already`,
          "Close some.",
        );
      const isWanted = filterOf(c);
      const items = feed.follow(positionOf(c), KEEPALIVE_MS, disconnectSignal(c));
      return streamResponse(render(items, isWanted), { headers: HEADERS });
    },
  });
}

function positionOf(c: RouteContext): Position | "start" | undefined {
  const id = LAST_EVENT_ID.of(c) ?? AFTER.of(c);
  if (!id || id === "start") return id ? "start" : undefined;
  const [, number, tag] = /^(\d{1,15})-([\w-]{1,16})$/.exec(id) ?? [];
  if (tag === undefined)
    throw invalid("after: is not an event's ID", "Pass an event's id unchanged, or `start`.");
  return { number: Number(number), tag };
}

/** The job is matched against each event, so a client can watch a job before it is submitted. */
function filterOf(c: RouteContext): (event: FleetEvent) => boolean {
  const isVisible = namespaceFilter(c);
  const kinds = KINDS.of(c);
  const [job, jobSet, node] = [JOB.of(c), JOB_SET.of(c), NODE.of(c)];
  const isTheJob = ({ JobID, JobName }: FleetEvent): boolean =>
    job === undefined ||
    JobName === job ||
    (job.startsWith("j-") && JobID?.startsWith(job) === true);
  return (event) =>
    (event.Namespace === undefined || isVisible(event.Namespace)) &&
    (kinds.length === 0 || kinds.includes(event.Kind)) &&
    isTheJob(event) &&
    (jobSet === undefined || event.JobSet === jobSet) &&
    (node === undefined || event.NodeID === node);
}
