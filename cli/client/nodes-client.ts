import type { IncomingMessage } from "node:http";
import type { Duplex, Readable } from "node:stream";
import type {
  CheckUpReply,
  FileListing,
  FileWriteReply,
  FleetReply,
  ForwardReply,
  NodeChangeReply,
  NodeExecution,
  NodeListing,
  NodeLogReply,
  NodeStateView,
  VitalsReply,
} from "../../core/api/replies/index.ts";
import { formatMode } from "../../core/base/file-mode.ts";
import { itemPath, NO_TIMEOUT, NODE_QUERY } from "./base-client.ts";
import type { Query } from "./connection.ts";
import type * as input from "./inputs.ts";
import { QueuesClient } from "./queues-client.ts";

/** The calls about nodes, their files and their ports. */
export class NodesClient extends QueuesClient {
  fleet(query: input.NodesQuery & { search?: string } = {}): Promise<FleetReply> {
    return this.api.json("GET", "fleet", query);
  }

  nodes(query: input.NodesQuery = {}, limit = 0): Promise<NodeStateView[]> {
    return this.api.pages("nodes", query, limit, (page: NodeListing) => page.Nodes);
  }

  async node(name: string): Promise<NodeStateView> {
    return (await this.api.json<{ Node: NodeStateView }>("GET", itemPath("nodes", name))).Node;
  }

  async vitals(name: string): Promise<VitalsReply["Items"]> {
    return this.api.unpaged(`${itemPath("nodes", name)}/vitals`);
  }

  nodeExecutions(name: string): Promise<NodeExecution[]> {
    return this.api.items(`${itemPath("nodes", name)}/executions`);
  }

  changeNode(name: string, change: input.NodeChange): Promise<NodeChangeReply> {
    return this.api.submit("PUT", itemPath("nodes", name), change);
  }

  async arrangeNode<What extends keyof input.NodeOverrideFields>(
    name: string,
    what: What,
    fields?: input.NodeOverrideFields[What],
  ): Promise<NodeStateView> {
    const path = `${itemPath("nodes", name)}/${what}`;
    return (await this.api.submit<{ Node: NodeStateView }>("PUT", path, fields ?? {})).Node;
  }

  nodeLogs(name: string, query: { lines?: number; after?: string } = {}): Promise<NodeLogReply> {
    return this.api.json("GET", `${itemPath("nodes", name)}/logs`, query, NODE_QUERY);
  }

  async checkNode(name: string): Promise<CheckUpReply["Items"]> {
    return this.api.unpaged(`${itemPath("nodes", name)}/doctor`, {}, NODE_QUERY);
  }

  /** Lists a directory on a node, or without a path the paths that the node allows. */
  async nodeFiles(
    name: string,
    path?: string,
    { isFirstPageOnly = false } = {},
  ): Promise<Omit<FileListing, "NextToken">> {
    const route = `${itemPath("nodes", name)}/files`;
    const Items: FileListing["Items"] = [];
    for (let next_token: string | undefined; ; ) {
      const query: Query = { path, next_token };
      const { NextToken, ...page } = await this.api.json<FileListing>("GET", route, query);
      Items.push(...page.Items);
      if (!NextToken || isFirstPageOnly) return { ...page, Items };
      next_token = NextToken;
    }
  }

  /** With `resume`, the status is 206 if the file is unchanged and only its rest follows. */
  readNodeFile(
    name: string,
    path: string,
    resume?: input.FileResumption,
  ): Promise<IncomingMessage> {
    const url = this.api.url(`${itemPath("nodes", name)}/files/content`, { path });
    const headers = resume && { Range: `bytes=${resume.offset}-`, "If-Range": resume.tag };
    return this.api.send("GET", url, { headers, alsoStatus: 206 });
  }

  /** Replaces a file on a node, once all of it is there. `mode` applies to a new file. */
  writeNodeFile(
    name: string,
    path: string,
    body: Uint8Array | Readable,
    { bytes, mode }: { bytes?: number; mode?: number } = {},
  ): Promise<FileWriteReply> {
    const query = { path, mode: mode === undefined ? undefined : formatMode(mode) };
    const headers = bytes === undefined ? undefined : { "Content-Length": String(bytes) };
    const route = `${itemPath("nodes", name)}/files/content`;
    return this.api.json("PUT", route, query, { ...NO_TIMEOUT, headers, body });
  }

  /** Opens one TCP connection through a node. */
  forward(target: input.ForwardTarget): Promise<Duplex> {
    return this.api.dialTunnel(this.api.url(...forwardRoute(target)));
  }

  /** Says where `forward` would connect to, without connecting. */
  checkForward(target: input.ForwardTarget): Promise<ForwardReply> {
    return this.api.json("GET", ...forwardRoute(target));
  }
}

function forwardRoute(target: input.ForwardTarget): [path: string, query: Query] {
  return "job" in target
    ? [`${itemPath("jobs", target.job)}/forward`, { port: target.port, node: target.node }]
    : [`${itemPath("nodes", target.node)}/forward`, { to: target.to }];
}
