import { connect, createServer, type Server, type Socket } from "node:net";
import { bareHost } from "../../core/base/hosts.ts";
import type { Cleanup } from "../../core/platform/cleanup.ts";
import { splice } from "../../core/platform/splice.ts";
import { BROKER_NAME, type Endpoints } from "../../core/protocol/enrolment.ts";
import { listen } from "../http/listen.ts";
import { FLEET_PORT, PortBudget } from "../http/port-budget.ts";
import { bindingFor, portOf, urlOf } from "../http/ports.ts";
import type { Ports, ServerOptions } from "../server-options.ts";

const TLS_RECORD = { handshake: 0x16, headerBytes: 5, lengthAt: 3 };

type SocketHandler = (socket: Socket) => void;

/** The ports on which devices reach the orchestrator: one each for HTTPS and MQTT, or one for both. */
export class FleetPorts {
  readonly #options: ServerOptions;
  readonly #https: Server;
  /** Absent if devices use an external broker. */
  readonly #mqtt: Server | undefined;

  constructor(options: ServerOptions, https: Server, broker: Server | undefined) {
    const isShared = options.httpsPort !== 0 && options.httpsPort === options.mqttPort;
    const httpsBudget = new PortBudget(FLEET_PORT, options.clock);
    const mqttBudget = isShared ? httpsBudget : new PortBudget(FLEET_PORT, options.clock);
    const shared = isShared
      ? createSharedPort(
          handlerFor(https),
          broker ? handlerFor(broker) : relayTo(options, mqttBudget),
        )
      : undefined;
    this.#options = options;
    this.#https = shared ?? https;
    this.#mqtt = shared ?? broker;
    httpsBudget.limitConnections(this.#https);
    httpsBudget.limitRequests(https);
    if (broker && !shared) mqttBudget.limitConnections(broker);
    // The broker finishes a handshake only with a client that has a certificate of this fleet.
    broker?.on("secureConnection", (socket) => mqttBudget.handOver(socket));
  }

  async open(cleanup: Cleanup): Promise<void> {
    const { advertise, mqttPort, httpsPort } = this.#options;
    const host = bindingFor(advertise);
    if (this.#mqtt && this.#mqtt !== this.#https)
      cleanup.add(await listen(this.#mqtt, { host, port: mqttPort, flag: "--mqtt-port" }));
    cleanup.add(await listen(this.#https, { host, port: httpsPort, flag: "--https-port" }));
  }

  get numbers(): Omit<Ports, "apiPort"> {
    return {
      mqttPort: this.#mqtt ? portOf(this.#mqtt) : this.#options.mqttPort,
      httpsPort: portOf(this.#https),
    };
  }

  endpointsAt(host: string): Endpoints {
    return {
      httpsUrl: urlOf("https", host, this.#https),
      brokerUrl: this.#mqtt ? urlOf("mqtts", host, this.#mqtt) : String(this.#options.broker),
    };
  }
}

function handlerFor(server: Server): SocketHandler {
  return (socket) => void server.emit("connection", socket);
}

/** TLS is not terminated here, so the broker sees each node's own certificate. */
function relayTo({ broker }: ServerOptions, budget: PortBudget): SocketHandler {
  const { hostname, port } = new URL(String(broker));
  return (socket) => {
    budget.handOver(socket);
    splice(socket, connect({ host: bareHost(hostname), port: Number(port), noDelay: true }));
  };
}

/** Serves MQTT and HTTPS on one port. A client's first TLS record names the server that it wants. */
function createSharedPort(https: SocketHandler, broker: SocketHandler): Server {
  return createServer({ noDelay: true }, (socket) => {
    let head = Buffer.alloc(0);
    const onData = (chunk: Buffer): void => {
      head = Buffer.concat([head, chunk]);
      if (!hasFirstRecord(head)) return;
      socket.off("data", onData).pause().unshift(head);
      (head.includes(BROKER_NAME) ? broker : https)(socket);
    };
    socket.on("data", onData).on("error", () => socket.destroy());
  });
}

/** Data that is not TLS counts as complete, so that the HTTPS server refuses it at once. */
function hasFirstRecord(head: Buffer): boolean {
  const { handshake, headerBytes, lengthAt } = TLS_RECORD;
  if (head[0] !== handshake) return true;
  return head.length >= headerBytes && head.length >= headerBytes + head.readUInt16BE(lengthAt);
}
