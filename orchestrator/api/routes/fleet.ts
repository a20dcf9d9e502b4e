import { text } from "../../../core/jobfile/schema/fields.ts";
import type { Node } from "../../../core/model/node.ts";
import { matchesAll } from "../../../core/model/selectors.ts";
import { RecentRuns } from "../../fleet/recent-runs.ts";
import type { Services } from "../framework/context.ts";
import { nodeParam, ONE_NODE } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { PAGING, pageOf, pagingParams } from "../framework/paging.ts";
import {
  LABELS,
  NAMESPACE,
  namespaceFilter,
  parameter,
  SEARCH_TERMS,
} from "../framework/parameters.ts";
import { slicesOf, textResponse } from "../framework/slices.ts";
import { executionView } from "../views/jobs.ts";
import { nodeSummary } from "../views/nodes.ts";

const SEARCH = parameter("search", text(256), "A part of the name, or of a label's value");

/** The fleet's summary, and each node's recent vitals and executions. */
export function fleetRoutes(add: AddRoute, { writer, records, vitals }: Services): void {
  const recentRuns = new RecentRuns(writer);

  add("GET fleet", {
    id: "getFleet",
    summary: "A summary of every node, in one reply",
    parameters: [LABELS, SEARCH, SEARCH_TERMS],
    reply: "FleetReply",
    handle(c) {
      const [labels, search] = [LABELS.of(c), SEARCH.of(c)?.toLowerCase()];
      const matchesSearch = ({ id, info }: Node): boolean =>
        !search ||
        [id, ...Object.values(info.labels)].some((each) => each.toLowerCase().includes(search));
      const matchesTerms = SEARCH_TERMS.of(c);
      const isListed = (node: Node): boolean =>
        matchesAll(node.info.labels, labels) &&
        matchesSearch(node) &&
        matchesTerms({ name: node.id, labels: node.info.labels });
      return textResponse(fleetReply(writer, isListed), "application/json");
    },
  });

  add("GET nodes/:id/vitals", {
    id: "listVitals",
    summary: "A node's load and temperature over the last hours, the oldest first",
    parameters: ONE_NODE,
    reply: "VitalsReply",
    handle: async (c) => ({
      Items: vitals.of((await nodeParam(c, writer)).id).map(({ atMs, load, temperatureC }) => ({
        Time: new Date(atMs).toISOString(),
        Load: load,
        TemperatureC: temperatureC,
      })),
    }),
  });

  add("GET nodes/:id/executions", {
    id: "listNodeExecutions",
    summary: "What a node runs, and then the last few runs that ended there",
    parameters: [...ONE_NODE, NAMESPACE, ...PAGING],
    reply: "NodeExecutionListing",
    async handle(c) {
      const [{ id }, isListed] = [await nodeParam(c, writer), namespaceFilter(c)];
      const live = [...writer.state.executionsOn(id)];
      const ended = await Promise.all(recentRuns.on(id).map((ref) => records.execution(ref)));
      const all = [...live, ...ended.filter((each) => each !== undefined)];
      const { items, token } = pageOf(
        all.filter(({ namespace }) => isListed(namespace)),
        pagingParams(c),
      );
      const Items = await Promise.all(
        items.map(async (each) => ({
          ...executionView(writer.state, each),
          JobName: (await records.job(each.jobId))?.spec.Name ?? each.jobId,
        })),
      );
      const Unlisted = live.filter(({ namespace }) => !isListed(namespace)).length;
      return { Items, NextToken: token, Unlisted };
    },
  });
}

/** The JSON of a `FleetReply`, in pieces. */
async function* fleetReply(
  writer: Services["writer"],
  isListed: (node: Node) => boolean,
): AsyncGenerator<string> {
  const nodeIds = [...writer.state.sortedNodeIds()];
  yield `{"Total":${nodeIds.length},"Items":[`;
  let separator = "";
  for await (const slice of slicesOf(nodeIds)) {
    const { state } = writer;
    const nodes = slice.flatMap((id) => state.node(id) ?? []).filter(isListed);
    if (nodes.length === 0) continue;
    yield separator + JSON.stringify(nodes.map((node) => nodeSummary(state, node))).slice(1, -1);
    separator = ",";
  }
  yield "]}";
}
