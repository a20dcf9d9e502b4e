import { DunlinError, invalid } from "../../../core/base/errors.ts";
import { quote, suggest } from "../../../core/base/messages.ts";
import { reading, text } from "../../../core/jobfile/schema/fields.ts";
import { hasEnded, type Job } from "../../../core/model/job.ts";
import { normalForwardAddress } from "../../../core/model/net/forward-address.ts";
import type { Port } from "../../../core/model/net/network.ts";
import { splice } from "../../../core/platform/splice.ts";
import { tunnelResponse } from "../../http/websocket.ts";
import { wantsWebSocket } from "../../http/websocket-upgrade.ts";
import { disconnectSignal, type RouteContext, type Services } from "../framework/context.ts";
import { latestJobParam, nodeParam, ONE_NODE } from "../framework/lookups.ts";
import type { AddRoute } from "../framework/operation.ts";
import { NAMESPACE, parameter } from "../framework/parameters.ts";

const TO = parameter(
  "to",
  text(300).transform(reading(normalForwardAddress)),
  "HOST:PORT, as the node reaches it. Required",
);
const PORT = parameter("port", text(256), "The name of one of the job's ports, if it has several");
const ON_NODE = parameter("node", text(256), "Only the copy on this node");

interface Target {
  nodeId: string;
  address: string;
}

/** As a websocket, each route carries one TCP connection. A plain GET says whether it would. */
export function portForwardingRoutes(add: AddRoute, services: Services): void {
  const { writer, records, tunnels, clock } = services;

  async function forward(
    c: RouteContext,
    kind: "forward" | "task-port",
    { nodeId, address }: Target,
    message: string,
  ): Promise<Response | { NodeID: string; Address: string }> {
    const isCheck = !wantsWebSocket(c.env.incoming);
    const signal = disconnectSignal(c);
    const audit = isCheck ? undefined : { by: c.var.caller.name, message };
    const toNode = await tunnels.open({
      nodeId,
      request: { kind, address, isCheck },
      audit,
      signal,
    });
    if (isCheck) {
      toNode.resume().end();
      return { NodeID: nodeId, Address: address };
    }
    // A handshake that fails leaves the node's end with nobody to close it.
    const abandon = (): void => void toNode.destroy();
    signal.addEventListener("abort", abandon);
    if (signal.aborted) abandon();
    return tunnelResponse(c.env.incoming, clock, (toUser) => {
      signal.removeEventListener("abort", abandon);
      splice(toUser, toNode);
    });
  }

  /** The longest-running copy comes first, so that a user's connections all reach the same one. */
  function copyOf(job: Job, { Name }: Port, only: string | undefined): Target {
    const { state } = writer;
    const copies = [...state.executionsOf(job.id)]
      .filter(({ state }) => state === "Running")
      .filter(({ nodeId }) => nodeId === (only ?? nodeId) && state.presence(nodeId).connected)
      .sort((a, b) => a.sequence - b.sequence);
    for (const { nodeId, endpoints } of copies) {
      const [address] = endpoints?.find(({ name }) => name === Name)?.addresses ?? [];
      if (address) return { nodeId, address };
    }
    throw new DunlinError(
      hasEnded(job.state) ? "BadRequest" : "ServiceUnavailable",
      `No copy of the job listens on ${only ?? "a connected node"}`,
      "`dunlin job describe` shows its state.",
    );
  }

  add("GET nodes/:id/forward", {
    id: "forwardToNode",
    summary: "As a websocket, carries TCP to an address that the node's owner allows",
    role: "admin",
    parameters: [...ONE_NODE, TO],
    reply: "ForwardReply",
    async handle(c) {
      const { id: nodeId } = await nodeParam(c, writer);
      const address = TO.of(c);
      if (!address) throw invalid("to: is missing", "Add ?to=127.0.0.1:80.");
      return forward(
        c,
        "forward",
        { nodeId, address },
        `Asked to forward to ${address} on ${nodeId}`,
      );
    },
  });

  add("GET jobs/:id/forward", {
    id: "forwardToJob",
    summary: "As a websocket, carries TCP to a port of a running copy of the job",
    role: "submit",
    parameters: [NAMESPACE, PORT, ON_NODE],
    reply: "ForwardReply",
    async handle(c) {
      const job = await latestJobParam(c, records);
      const port = portOf(job, PORT.of(c));
      const copy = copyOf(job, port, ON_NODE.of(c));
      const message = `Asked to forward to the port ${port.Name} of the job ${job.id} on ${copy.nodeId}`;
      return forward(c, "task-port", copy, message);
    },
  });
}

function portOf({ spec }: Job, name: string | undefined): Port {
  const ports = spec.Tasks.flatMap(({ Network }) => Network.Ports ?? []);
  const names = [...new Set(ports.map(({ Name }) => Name))];
  const wanted = name ?? (names.length === 1 ? names[0] : undefined);
  const port = ports.find(({ Name }) => Name === wanted);
  if (port) return port;
  if (names.length === 0)
    throw invalid("The job has no port", "Give its task `Network: {Ports: [{Name: web}]}`.");
  const message = name ? `The job has no port ${quote(name)}` : "The job has several ports";
  throw invalid(message, suggest(name ?? "", names));
}
